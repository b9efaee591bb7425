"""What absent rows mean: the questions to ask, and covariates for those taken as zero."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from manycast import Bools, Floats, InputError, Ints, Panel, pluralize, series_name
from manycast_files.parsing.columns import chunks_of
from manycast_files.reading.arrays import Rows

ByDate = Mapping[str, "pd.Series[Any]"]
"""For some known columns, the number or label at each tick that has a row."""

_MOST_GUESSED, _FEW_ZEROS, _FEWEST = 0.1, 0.01, 3
# Shares of absent rows: enough for a yearly closure, for a table, and for any one series.
_SOME, _MANY, _MOST = 0.03, 0.05, 0.25
_GAPS_KEYS = "Write `gaps: zero` if nothing happened then, or `gaps: missing` if that is unknown."


def ask_about_gaps(
    rows: Rows, origins: Ints, seasons: tuple[int, ...], is_part: bool, notes: list[str]
) -> None:
    """Ask what absent rows mean, if taking them as missing could misjudge any one series.

    `origins` is the tick that each series should reach, unless it has stopped.
    """
    step, (starts, ends) = rows.calendar.step, rows.span(~np.isnan(rows.target), 1)
    inside = rows.recorded & (rows.ticks >= rows.spread_out(starts))
    inside &= rows.ticks <= rows.spread_out(ends)
    spans = np.maximum((ends - starts) // step + 1, 0)
    absent = int(spans.sum() - inside.sum())
    if rows.blanks:
        inside &= ~np.isnan(rows.target)
    # After an unbroken run of rows, a silence is late data. After broken ones it is one more gap.
    broken = (rows.count(inside) < spans) | (spans < _FEWEST)
    silence = np.where(broken & (spans > 0), (origins - ends) // step, 0)
    if inside.sum() == spans.sum() and not silence.any():
        return
    rows = rows.bare().select(inside)
    is_last = np.append(np.diff(rows.series) != 0, True)
    skipped = np.where(is_last, silence[rows.series], np.diff(rows.ticks, append=0) // step - 1)
    first = rows.place(int(((skipped > 0) & ~is_last).argmax()))
    zeros = (rows.target == 0).sum() / (~np.isnan(rows.target)).sum()
    if not is_part and absent > _MANY * spans.sum() and zeros < _FEW_ZEROS:
        raise InputError(
            f"data.gaps: the data is {rows.calendar.describe()}, {absent / spans.sum():.0%} of its "
            f"rows are absent (first after {first}) and hardly any value is zero, so an absent "
            f"row may mean that nothing was sold. {_GAPS_KEYS}"
        )

    lacking = rows.per_series(np.add, skipped, 0)
    share = lacking / np.maximum(spans + silence, 1)
    closed = _closed_steps(rows, share, seasons[0])
    recurring = _recur(rows, skipped, share, seasons)
    slow = (lacking >= _FEWEST) & _omits_zeros(rows, skipped, share)
    # The middle of a history under two seasons long is all that shows that part of the season.
    season, after = max(seasons), (rows.ticks - starts[rows.series]) // step + 1
    unseen = np.minimum(after + skipped, season) - np.maximum(after, spans[rows.series] - season)
    unseen = rows.per_series(np.maximum, unseen * ~is_last, 0)
    off_season = (spans > season) & (unseen >= max(_FEWEST, season / 6)) & (season > 7)
    if (doubtful := (closed > 0) | recurring | slow | off_season).any():
        index, others = int(doubtful.argmax()), int(doubtful.sum()) - 1
        why = "hardly any of its values is zero, as with a slow seller or a seasonal item"
        if closed[index]:
            why = f"{closed[index]} of the {seasons[0]} steps of the season never have a row"
        elif recurring[index]:
            why = "they recur with the season, as closing days do"
        elif off_season[index]:
            why = "it has never had one in that part of the season, as with a seasonal item"
        place = rows.place(int(((skipped > 0) & (rows.series == index)).argmax()))
        raise InputError(
            f"data.gaps: the data is {rows.calendar.describe()}, but one series has no value at "
            f"{share[index]:.0%} of its times (first after {place}), and {why}."
            f"{f' Likewise for {others:,} more.' * bool(others)} {_GAPS_KEYS}"
        )
    if absent:
        notes.append(f"Taken as missing: {pluralize(absent, 'absent row')}, first after {first}.")


def _omits_zeros(rows: Rows, skipped: Ints, share: Floats) -> Bools:
    """The series whose absent rows could be zeros that were left out, and would matter if so."""
    values = np.nan_to_num(rows.target.astype(np.float64))
    count = np.maximum(rows.per_series(np.add, ~np.isnan(rows.target) * 1, 0), 1)
    zeros, negatives, runs, lacking, total, squares = (
        rows.per_series(np.add, column * 1, 0)
        for column in (rows.target == 0, values < 0, skipped > 0, skipped, values, values**2)
    )
    # A series that writes its zeros down, or is often negative, has no reason to leave any out.
    silent = (zeros < np.maximum(_FEW_ZEROS * count, lacking / 10)) & (negatives < count / 10)
    deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    near_zero = rows.per_series(np.fmin, rows.target, np.inf) <= 1.5 * deviation
    scattered = near_zero & (runs >= _FEWEST) & (share > 2 * _MANY)
    return np.asarray(silent & (scattered | (share > _MOST)))


def _recur(rows: Rows, skipped: Ints, share: Floats, seasons: tuple[int, ...]) -> Bools:
    """The series where another gap repeats most absent rows, a season earlier or later."""
    # Where absent rows are common, they recur by chance.
    skipped = skipped * ((share >= _SOME) & (share <= _MOST))[rows.series]
    gap = np.repeat(np.arange(len(skipped)), skipped)
    steps = rows.ticks[gap] // rows.calendar.step + np.arange(len(gap)) - gap.searchsorted(gap)
    series, found = rows.series[gap], np.zeros(len(share), bool)
    absent = pd.MultiIndex.from_arrays([series, steps])
    enough = np.maximum(0.6 * np.bincount(series, minlength=len(share)), _FEWEST + 1)
    for season in seasons:
        repeated = np.zeros(len(gap), bool)
        for lag in (-season, season):
            twin = absent.get_indexer(pd.MultiIndex.from_arrays([series, steps + lag]))
            repeated |= (twin >= 0) & (gap[twin] != gap)
        found |= (np.bincount(series, repeated, len(share)) >= enough) & (share * season > 0.6)
    return found


def _closed_steps(rows: Rows, share: Floats, season: int) -> Ints:
    """Per series: how many steps of the season never have a row, if the others mostly do."""
    gappy = share[rows.series] > _MANY
    slots = rows.series[gappy] * np.int64(season) + rows.ticks[gappy] // rows.calendar.step % season
    slots, counts = np.unique(slots, return_counts=True)
    open_steps = np.bincount(slots // season, minlength=len(share))
    seen = np.bincount(slots // season, counts, len(share))
    seasons = seen / (1 - share) / season
    steady = seen >= np.maximum(0.7 * seasons, np.where(share > _MOST, 2, _FEWEST)) * open_steps
    return np.where(steady & (open_steps > 0), season - open_steps, 0)


def ask_about_origin(rows: Rows, ends: Ints, series: Ints) -> None:
    """Refuse to guess the forecast origin where the table's last time is not typical."""
    reach = ends == ends.max()
    if reach.mean() < 0.5:
        raise InputError(
            f"data.origin: only {reach.sum():,} of {pluralize(len(ends), 'series')} reach the last "
            f"time, {rows.calendar.label(ends.max())} (one is "
            f"{series_name(rows.keys, series[reach.argmax()])}). Write `origin: shared` to "
            "forecast all from there, `origin: own` to forecast each from its own end, or "
            "`gaps: zero` if an absent row means that nothing was sold."
        )


def ask_about_late_rows(rows: Rows, seen: Bools, longest_silence: int) -> None:
    """A time or two far beyond all others is more likely a typing error than the origin."""
    each = [pd.unique(rows.ticks[chunk][seen[chunk]]) for chunk in chunks_of(len(seen))]
    times = np.unique(np.concatenate(each))
    holes = np.diff(times) // rows.calendar.step
    if len(holes) > 3 and holes[-2:].max() > max(longest_silence, 5 * holes[:-2].max()):
        last_usual = times[-3 + holes[-2:].argmax()]
        latest = int((seen & (rows.ticks == times[-1])).argmax())
        raise InputError(
            f"data.origin: the data stops at {rows.calendar.label(last_usual)}, except for "
            f"{rows.place(latest)}. Correct that time, or write "
            "`origin: shared` to forecast from there."
        )


def note_early_rows(rows: Rows, seen: Bools, halfway: int, notes: list[str]) -> None:
    """Likewise a time long before all others, though it does less harm."""
    early = seen & (rows.ticks < halfway)
    if seen.sum() > 20 and 0 < early.sum() <= 2:
        place = rows.place(int(early.argmax()))
        notes.append(f"Long before all other rows, so perhaps mistyped: {place}.")


def values_by_date(rows: Rows, names: Sequence[str]) -> ByDate:
    """Of the columns that never differ between series. A date that two share is listed twice."""
    times, slot, counts = np.unique(rows.ticks, return_inverse=True, return_counts=True)
    found = {}
    for name in names:
        low, high = np.full(len(times), np.nan), np.full(len(times), np.nan)
        np.fmin.at(low, slot, rows.covariates[name])
        np.fmax.at(high, slot, rows.covariates[name])
        if not (low < high).any():
            values, labels = (
                pd.Series(low, times).repeat(counts.clip(max=2).tolist()),
                rows.categories.get(name),
            )
            found[name] = values if labels is None else values.map(dict(enumerate(labels)))
    return found


def merged_by_date(parts: Sequence[ByDate]) -> ByDate:
    """The columns that belong to the date, as a holiday does, from a table's `values_by_date`."""
    shared = set.intersection(*map(set, parts))
    dates = {name: pd.concat([part[name] for part in parts]).groupby(level=0) for name in shared}
    return {
        name: values.first()
        for name, values in dates.items()
        if values.nunique().max() <= 1 < values.size().max()
    }


def fill_known(history: Panel, points: Ints, by_date: ByDate, notes: list[str]) -> Panel:
    """Give absent rows known covariates. Left empty, they would reveal that the target is zero."""
    present = np.zeros(len(history.values), bool)
    present[points] = True
    previous = np.maximum.accumulate(np.where(present, np.arange(len(present)), 0))[~present]
    following = np.where(present, np.arange(len(present)), len(present))
    following = np.minimum.accumulate(following[::-1])[::-1][~present]
    ends = np.repeat(history.offsets[1:], history.lengths)[~present]
    following = np.where(following < ends, following, previous)
    wanted, categories = history.ticks()[~present], dict(history.categories)
    for name, column in history.known.items():
        values = by_date.get(name, pd.Series(index=wanted[:0], dtype=float))
        if name in categories:
            labels = categories[name] = tuple(dict.fromkeys([*categories[name], *values.dropna()]))
            values = values.map({label: code for code, label in enumerate(labels)})
        found = values.index.get_indexer(pd.Index(wanted))
        before, after, dated = column[previous], column[following], found >= 0
        guessed = ~dated & ((before < after) | (before > after))
        if guessed.sum() > _MOST_GUESSED * len(guessed):
            raise InputError(
                f"data.known: {name!r} is unknown for the rows that `gaps: zero` fills in, and it "
                f"changes across {guessed.mean():.0%} of them. Carried forward, a change would "
                "give away the days with sales. Give its past values in the future table, or list "
                "it under `past`."
            )
        column[~present] = np.where(dated, np.append(values.to_numpy(float), 0)[found], before)
        if carried := int((~dated).sum()):
            notes.append(f"{name!r} is carried forward into {pluralize(carried, 'absent row')}.")
    return replace(history, categories=categories)


def fill_plan(
    history: Panel, plan: dict[str, Floats], cells: tuple[Ints, Ints], by_date: ByDate
) -> tuple[Panel, dict[str, Floats]]:
    """Do as `fill_known` for a horizon that the table's later rows supply, as (series, step).

    `cells` are the series and steps that have a row. The history gains any new labels.
    """
    columns = {name: np.hstack([history.last(1, history.known[name]), plan[name]]) for name in plan}
    width = next(iter(columns.values())).shape[1]
    present = np.zeros((len(history), width), bool)
    present[:, 0] = present[cells[0], cells[1] + 1] = True
    ahead = replace(
        history,
        values=np.zeros(present.size),
        offsets=np.arange(len(history) + 1) * width,
        origins=history.origins + (width - 1) * history.calendar.step,
        known={name: column.ravel() for name, column in columns.items()},
        past={},
    )
    ahead = fill_known(ahead, np.flatnonzero(present), by_date, [])
    filled = {name: column.reshape(-1, width)[:, 1:] for name, column in ahead.known.items()}
    return replace(history, categories=ahead.categories), filled
