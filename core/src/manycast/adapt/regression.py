"""A regression on known covariates, per series, for models that cannot take them."""

from dataclasses import replace
from itertools import compress

import numpy as np

from manycast.adapt.impute import interpolated
from manycast.calendar import Ints
from manycast.contracts import Task
from manycast.panel import Floats, Future, Panel

_PENALTIES = np.logspace(-6, 2, 17)
_FEWEST_ROWS = 5


def unexplained(history: Panel, future: Future, task: Task) -> tuple[Panel, Floats]:
    """The history less its known covariates' effect, and that effect as (series, horizon)."""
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
        design, _ = _design(history, future, index)
        if design.shape[1]:
            fitted = design @ _coefficients(values[span], design[:length], int(seasons[index]))
            values[span] -= fitted[:length]
            effect[index] = fitted[length:]
    return replace(history, values=values), effect


def terms_of(history: Panel, future: Future, index: int, season: int) -> dict[str, Floats]:
    """Each covariate's effect on one series' horizon, against its median in the history.

    Against the mean, a promotion would count against every ordinary day.
    """
    design, names = _design(history, future, index)
    if not len(names):
        return {}
    past, ahead = np.split(design, [history.lengths[index]])
    effects = (ahead - np.median(past, axis=0)) * _coefficients(history.series(index), past, season)
    return {name: effects[:, np.equal(names, name)].sum(axis=1) for name in dict.fromkeys(names)}


def _design(history: Panel, future: Future, index: int) -> tuple[Floats, list[str]]:
    """One series' covariates over history and horizon, standardised, and whose each column is.

    Constant ones are left out.
    """
    length = history.lengths[index]
    columns, names = [np.zeros(length + future.horizon)], [""]
    for name in sorted(history.known):
        column = np.concatenate(
            [history.known[name][history.span(index)], future.known[name][index]]
        )
        if name in history.categories:
            seen = column[:length][~np.isnan(column[:length])].astype(np.int64)
            counts = np.bincount(seen, minlength=1)
            # The commonest label is the reference, so that an unseen one is an ordinary day.
            counts[counts.argmax()] = 0
            columns += [(column == code).astype(np.float64) for code in np.flatnonzero(counts)]
        else:
            # The history is filled alone, so that a plan cannot change what is learned from it.
            columns.append(np.append(interpolated(column[:length]), interpolated(column)[length:]))
        names += [name] * (len(columns) - len(names))
    design = np.column_stack(columns)
    varies = np.ptp(design[:length], axis=0) > 0
    design = design[:, varies]
    standard: Floats = (design - design[:length].mean(axis=0)) / design[:length].std(axis=0)
    return standard, list(compress(names, varies))


def _coefficients(target: Floats, design: Floats, season: int) -> Floats:
    """Ridge coefficients, after whichever differencing leaves the least error.

    On raw values, a covariate would take the credit for any trend or season that it moves with.
    """
    table = np.column_stack([target, design])
    candidates = [table, table[1:] - table[:-1]]
    if season > 1:
        candidates += [rows[season:] - rows[:-season] for rows in candidates]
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
