"""From a user's question and data to a `Study`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manycast import Floats, InputError, Ints, Panel, Workbench, listing, pluralize, suggest
from manycast_analysis.values import Where
from manycast_files.lookup import Catalogue, Clock
from manycast_impact.study import FEWEST_BEFORE, Study
from manycast_impact.treated import Treated, name_of

LONGEST_BEFORE = 1500
LONGEST_AFTER = 5000
MOST_CANDIDATES = 2000
MOST_LABELS = 12
LEAST_OVERLAP = 0.9


def treated_rows(bench: Workbench, treated: Where | None) -> Ints:
    """Return the rows of the treated series, or raise if it is unclear which they are."""
    if treated is None and len(bench.history) > 1:
        example = ",".join(f"{key}={one}" for key, one in bench.history.keys.iloc[0].items())
        raise InputError(
            f"treated: there are {len(bench.history):,} series. Say which one the intervention "
            f"touched, as in --treated {example}."
        )
    return (
        np.zeros(1, np.int64)
        if treated is None
        else Catalogue(bench.history).rows(treated, "treated")
    )


def gather(
    bench: Workbench,
    rows: Ints,
    start: object,
    end: object,
    controls: Sequence[Where] | None,
    ignore: Sequence[str],
    notes: list[str],
) -> tuple[Ints, Study]:
    """Return the treated rows that are summed, and their sum with its controls and covariates."""
    ticks = np.unique(bench.history.take(rows).ticks())
    values = _on_ticks(bench.history, bench.history.values, rows, ticks)
    first = Clock.of(bench).first_tick(start, "start")
    last = None if end is None else Clock.of(bench).last_tick(end, "end")
    if last is not None and last < first:
        label = bench.history.calendar.label
        raise InputError(f"end: {label(last)} is before the start, {label(first)}. Swap them.")
    treated = Treated(bench, rows, ticks, values, first, last).summable(notes)
    study = _summed(treated, notes)
    return treated.rows, replace(
        study,
        # A series that was left out of the sum was still treated, so it is no control.
        controls=_controls(bench, rows, study, controls, notes),
        covariates=_covariates(bench.history, treated.rows, study, ignore, notes),
    )


def _on_ticks(history: Panel, column: Floats, rows: Ints, ticks: Ints) -> Floats:
    """A column as (rows, ticks), with NaN wherever a series has no such step."""
    back, apart = np.divmod(history.origins[rows, None] - ticks, history.calendar.step)
    inside = (apart == 0) & (back >= 0) & (back < history.lengths[rows, None])
    values = np.full(back.shape, np.nan)
    values[inside] = column[(history.offsets[rows + 1, None] - 1 - back)[inside]]
    return values


def _summed(treated: Treated, notes: list[str]) -> Study:
    bench, ticks, first = treated.bench, treated.ticks, treated.first
    actual, label = treated.values.sum(axis=0), bench.history.calendar.label
    observed = ticks[~np.isnan(actual)]
    if not len(observed):
        raise InputError(
            "treated: there is no step at which every treated series has a value."
            f"{treated.lacking(np.isnan(actual))}"
        )
    span = f"The treated series runs from {label(observed[0])} to {label(observed[-1])}."
    last = observed[-1] if treated.last is None else treated.last
    earlier, later = observed[observed < first], observed[(observed >= first) & (observed <= last)]
    if not len(later):
        raise InputError(
            f"start: nothing was observed in the period from {label(first)}. {span}"
            f"{treated.lacking(ticks >= first)}"
        )
    if len(earlier) < FEWEST_BEFORE:
        raise InputError(
            f"start: {label(first)} leaves {pluralize(len(earlier), 'value')} to learn from, and "
            f"{FEWEST_BEFORE} are needed. {span}{treated.lacking(ticks < first)}"
        )
    if len(earlier) > LONGEST_BEFORE:
        notes.append(f"Only the last {LONGEST_BEFORE:,} values before the start were learned from.")
    if last > observed[-1]:
        notes.append(
            f"The data ends on {label(observed[-1])}, before the end that was asked for."
            f"{treated.lacking((ticks > observed[-1]) & (ticks <= last))}"
        )
    elif treated.last is None and last < ticks[-1]:
        notes.append(f"The period ends on {label(last)}.{treated.lacking(ticks > last)}")
    if earlier[0] > ticks[0] and len(earlier) < LONGEST_BEFORE and len(treated.rows) > 1:
        late = treated.lacking(ticks < earlier[0])
        notes.append(f"Only the values from {label(earlier[0])} were learned from.{late}")
    kept = (ticks >= earlier[-LONGEST_BEFORE:][0]) & (ticks <= later[-1])
    before = int((ticks[kept] < first).sum())
    data = bench.spec.data
    study = Study(
        ticks[kept],
        actual[kept],
        before,
        data.seasons or (),
        stated_bounds=data.bounds,
        summed=len(treated.rows),
    )
    if study.after > LONGEST_AFTER:
        raise InputError(
            f"end: the period has {study.after:,} steps, and the most is {LONGEST_AFTER:,}. Give "
            "an earlier end, or a coarser `data.frequency`."
        )
    if not study.is_answerable:
        raise InputError(
            f"treated: every value before {label(first)} is {study.actual[0]:g}, so nothing shows "
            "how it usually varies. Choose a series with a history."
        )
    if missing := study.after - len(later):
        gaps = treated.lacking(kept & (ticks >= first))
        notes.append(f"The totals leave out {pluralize(missing, 'step')} with no value.{gaps}")
    return study


def _overlaps(values: Floats, study: Study) -> bool:
    """Whether it has values at nearly all of the treated series' steps, both before and after."""
    parts = np.split(~np.isnan(values), [study.before])
    wanted = np.split(~np.isnan(study.actual), [study.before])
    return all(part[own].mean() >= LEAST_OVERLAP for part, own in zip(parts, wanted, strict=True))


def _filled(values: Floats, before: int) -> Floats:
    """With straight lines across gaps, but not across the start."""
    parts = []
    for part in np.split(values, [before]):
        present = np.flatnonzero(~np.isnan(part))
        parts.append(np.interp(np.arange(len(part)), present, part[present]))
    return np.concatenate(parts)


def _controls(
    bench: Workbench, treated: Ints, study: Study, named: Sequence[Where] | None, notes: list[str]
) -> dict[str, Floats]:
    history = bench.history
    if named is None:
        rows = np.arange(len(history))
    elif not named:
        return {}
    else:
        rows = np.concatenate([Catalogue(bench.history).rows(where, "controls") for where in named])
    rows = np.setdiff1d(rows, treated)
    if named and not len(rows):
        raise InputError("controls: these are the treated series. Name some that were left alone.")
    if len(rows) > MOST_CANDIDATES:
        notes.append(f"Of {len(rows):,} possible controls, {MOST_CANDIDATES:,} random were tried.")
        rows = np.random.default_rng(bench.spec.seed).choice(rows, MOST_CANDIDATES, replace=False)
    columns = _on_ticks(history, history.values, rows, study.ticks)
    found = {name_of(history, int(row)): one for row, one in zip(rows, columns, strict=True)}
    usable = {name: values for name, values in found.items() if _overlaps(values, study)}
    if short := [name for name in found if name not in usable]:
        problem = (
            f"over a tenth of the values are missing before or after the start in {listing(short)}"
        )
        if named and not usable:
            raise InputError(f"controls: {problem}. Name others, or use --no-controls.")
        notes.append(f"Left out as controls: {problem}.")
    observed = ~np.isnan(study.actual)
    if gapped := sum(bool(np.isnan(values[observed]).any()) for values in usable.values()):
        notes.append(f"Gaps in {pluralize(gapped, 'control')} were filled with straight lines.")
    return {name: _filled(values, study.before) for name, values in usable.items()}


def _covariates(
    history: Panel, rows: Ints, study: Study, ignore: Sequence[str], notes: list[str]
) -> dict[str, Floats]:
    """The known covariates, averaged over the treated series. Each common label is a column."""
    for name in ignore:
        if name not in history.known:
            hint = suggest(name, history.known)
            raise InputError(f"ignore: {name!r} is not a known covariate. {hint}")
    covariates, unusable = dict[str, Floats](), []
    for name in (name for name in history.known if name not in ignore):
        values = _on_ticks(history, history.known[name], rows, study.ticks)
        columns = {name: values.mean(axis=0)}
        if labels := history.categories.get(name):
            known = values[:, study.seen]
            codes, counts = np.unique(known[known >= 0], return_counts=True)
            common = codes[np.argsort(-counts, kind="stable")][:MOST_LABELS].astype(int)
            columns = {f"{name}={labels[code]}": (values == code).mean(axis=0) for code in common}
        filled = {
            key: _filled(column, study.before)
            for key, column in columns.items()
            if _overlaps(column, study)
        }
        varied = {key: column for key, column in filled.items() if np.ptp(column[study.seen])}
        covariates |= varied
        if not varied:
            unusable.append(name)
    if unusable:
        notes.append(
            f"Not allowed for, being often missing or constant before the start: "
            f"{listing(unusable)}. Whatever these did counts towards the effect."
        )
    return covariates
