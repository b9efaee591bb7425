"""A regression on known covariates, per series, for models that cannot take them."""

from dataclasses import replace
from itertools import compress

import numpy as np

from manycast.contract.forecast import Future
from manycast.contract.models import Task
from manycast.contract.panel import Floats, Ints, Panel
from manycast.models.adapt.events import Week, event_weights, weighted
from manycast.models.adapt.imputation import interpolated

_PENALTIES = np.logspace(-6, 2, 17)
_FEWEST_ROWS = 5
# A flag that is on with any of a column's labels takes what they have in common, by being this much
# larger. A label that is new, or has shown nothing yet, then has the others' usual effect.
_COMMON = 10.0


def unexplained(history: Panel, future: Future, task: Task) -> tuple[Panel, Floats]:
    """Regress the target on the known covariates, series by series.

    Return the history less their effect, and their effect ahead as (series, horizon).
    """
    rows = np.flatnonzero(history.observed if history.known else [])
    return without_known(history, future, task.season(history.lengths), rows)


def without_known(
    history: Panel, future: Future, seasons: Ints, rows: Ints
) -> tuple[Panel, Floats]:
    """The history less its covariates' effect on the series `rows`, and that effect ahead."""
    values = history.values.copy()
    effect = np.zeros((len(history), future.horizon))
    for index in rows.tolist():
        span, length = history.span(index), history.lengths[index]
        design, _, week = _design(history, future, index)
        if design.shape[1]:
            lags = int(seasons[index]), week
            fitted = design @ _coefficients(values[span], design[:length], *lags)
            values[span] -= fitted[:length]
            effect[index] = fitted[length:]
    return replace(history, values=values), effect


def terms_of(history: Panel, future: Future, index: int, season: int) -> dict[str, Floats]:
    """Each covariate's effect on one series' horizon, against its median in the history.

    Against the mean, a promotion would count against every ordinary day.
    """
    design, names, week = _design(history, future, index)
    if not len(names):
        return {}
    past, ahead = np.split(design, [history.lengths[index]])
    coefficients = _coefficients(history.series(index), past, season, week)
    effects = (ahead - np.median(past, axis=0)) * coefficients
    return {name: effects[:, np.equal(names, name)].sum(axis=1) for name in dict.fromkeys(names)}


def varies_by_weekday(history: Panel, index: int) -> bool:
    """Whether the effect of one of this series' flags or labels depends on the time of the week."""
    length = history.lengths[index]
    if not (week := Week.of(history.calendar, history.origins[index], length, 0)):
        return False
    for name, column in history.known.items():
        _, events = _columns(column[history.span(index)], length, name in history.categories)
        if events.any() and np.ptp(event_weights(history.series(index), events, week)) > 0:
            return True
    return False


def _design(history: Panel, future: Future, index: int) -> tuple[Floats, list[str], int]:
    """One series' covariates over history and horizon, standardised, and whose each column is.

    Constant ones are left out. Flags and labels are weighted by the time of the week, whose
    length in steps comes third; it is 0 if none was weighted.
    """
    target, length, week = history.series(index), history.lengths[index], None
    columns, names, sizes = [np.zeros(length + future.horizon)], [""], [1.0]
    of_labels: dict[bytes, Floats] = {}
    for name in sorted(history.known, key=lambda name: (name not in history.categories, name)):
        column = np.concatenate(
            [history.known[name][history.span(index)], future.known[name][index]]
        )
        is_label = name in history.categories
        own, events = _columns(column, length, is_label)
        when = (events > 0).tobytes()
        is_common = not is_label and when in of_labels
        if events.any():
            week = week or Week.of(history.calendar, history.origins[index], length, future.horizon)
        if week and events.any():
            weights = of_labels[when] if is_common else event_weights(target, events, week)
            of_labels |= {when: weights} if is_label else {}
            own = [weighted(one, weights, length) for one in own]
        columns += own
        names += [name] * len(own)
        sizes += [_COMMON if is_common else 1.0] * len(own)
    design = np.column_stack(columns)
    varies = np.ptp(design[:length], axis=0) > 0
    design = design[:, varies]
    units = design[:length].std(axis=0) / np.array(sizes)[varies]
    standard: Floats = (design - design[:length].mean(axis=0)) / units
    return standard, list(compress(names, varies)), week.steps if week else 0


def _columns(column: Floats, length: int, is_label: bool) -> tuple[list[Floats], Ints]:
    """One covariate's columns, and which of them is on at each point of the history, from 1.

    None is ever on unless the covariate is a label or a 0/1 flag.
    """
    past = column[:length]
    if is_label:
        counts = np.bincount(past[~np.isnan(past)].astype(np.int64), minlength=1)
        # The commonest label is the reference, so that an unseen one is an ordinary day.
        counts[counts.argmax()] = 0
        codes = np.flatnonzero(counts)
        events = np.where(np.isin(past, codes), np.searchsorted(codes, past) + 1, 0)
        return [(column == code).astype(np.float64) for code in codes], events
    # The history is filled alone, so that a plan cannot change what is learned from it.
    filled = np.append(interpolated(past), interpolated(column)[length:])
    if not ((past == 0) | (past == 1) | np.isnan(past)).all():
        return [filled], np.zeros(length, np.int64)
    # In a column such as `open`, the event is the 0.
    flag = filled if filled[:length].mean() <= 0.5 else 1 - filled
    return [flag], (flag[:length] > 0.5).astype(np.int64)


def _coefficients(target: Floats, design: Floats, season: int, week: int) -> Floats:
    """Ridge coefficients, after whichever differencing leaves the least error.

    On raw values, a covariate would take the credit for any trend or season that it moves with.
    """
    table = np.column_stack([target, design])
    candidates = [table, table[1:] - table[:-1]]
    if season > 1:
        candidates += [rows[season:] - rows[:-season] for rows in candidates]
    if week not in (0, season):
        candidates.append(table[week:] - table[:-week])
    fits = [_ridge(rows[~np.isnan(rows[:, 0])]) for rows in candidates]
    return min(fits, key=lambda fit: fit[0])[1]


def _ridge(rows: Floats) -> tuple[float, Floats]:
    """The first column on the rest: the generalised cross-validation error, and coefficients."""
    count = len(rows)
    if count < _FEWEST_ROWS:
        return np.inf, np.zeros(rows.shape[1] - 1)
    centred = rows - rows.mean(axis=0)
    target, design = centred[:, 0], centred[:, 1:]
    strengths, directions = np.linalg.eigh(design.T @ design)
    strengths = np.maximum(strengths, 0)
    projected = directions.T @ (design.T @ target)
    inverse = 1 / (strengths + count * _PENALTIES[:, None])
    explained = (projected**2 * inverse * (2 - strengths * inverse)).sum(axis=1)
    # Counting each parameter 1.4 times corrects this criterion's known tendency to overfit.
    free = count - 1 - 1.4 * (strengths * inverse).sum(axis=1)
    left = np.maximum(target @ target - explained, 0)
    errors = np.where(free > 1, count * left / np.maximum(free, 1) ** 2, np.inf)
    best = errors.argmin()
    return float(errors[best]), directions @ (projected * inverse[best])
