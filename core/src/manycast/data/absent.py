"""What absent rows mean: the questions to ask, and covariates for those taken as zero."""

import numpy as np
import pandas as pd

from manycast.calendar import Ints
from manycast.data.rows import Rows
from manycast.errors import InputError, counted
from manycast.panel import Bools, Panel, series_name

_MOST_GUESSED = 0.1


def ask_about_gaps(
    rows: Rows, first_seen: Ints, last_seen: Ints, season: int, notes: list[str]
) -> None:
    inside = rows.recorded & (rows.ticks >= rows.spread_out(first_seen))
    inside &= rows.ticks <= rows.spread_out(last_seen)
    spans = np.maximum((last_seen - first_seen) // rows.calendar.step + 1, 0)
    absent = int(spans.sum() - inside.sum())
    if not absent:
        return
    rows, inside = rows.bare().select(rows.recorded), inside[rows.recorded]
    skips = np.diff(rows.ticks) > rows.calendar.step
    row = int((skips & (np.diff(rows.series) == 0) & inside[1:] & inside[:-1]).argmax())
    zeros = (rows.target == 0).sum() / (~np.isnan(rows.target)).sum()
    if absent > 0.05 * spans.sum() and zeros < 0.01:
        raise InputError(
            f"data.gaps: the data is {rows.calendar.describe()}, {absent / spans.sum():.0%} of its "
            f"rows are absent (first after {rows.place(row)}) and hardly any value is zero, so an "
            "absent row may mean that nothing was sold. Write `gaps: zero` if so, or "
            "`gaps: missing` if those values are unknown."
        )
    slots = np.bincount(rows.ticks // rows.calendar.step % season, minlength=season)
    if slots.min() == 0 and np.median(slots[slots > 0]) >= 3 and absent > 0.05 * spans.sum():
        raise InputError(
            f"data.gaps: {(slots == 0).sum()} of the {season} steps of the season never have a row "
            f"(first after {rows.place(row)}), as with closing hours. Write `gaps: zero` if "
            "nothing happens then, or `gaps: missing` if those values are unknown."
        )
    notes.append(
        f"Taken as missing: {counted(absent, 'absent row')}, first after {rows.place(row)}."
    )


def ask_about_origin(rows: Rows, ends: Ints, series: Ints) -> None:
    reach = ends == ends.max()
    if reach.mean() < 0.5:
        raise InputError(
            f"data.origin: only {reach.sum():,} of {counted(len(ends), 'series')} reach the last "
            f"time, {rows.calendar.label(ends.max())} (one is "
            f"{series_name(rows.keys, series[reach.argmax()])}). Write `origin: shared` to "
            "forecast all from there, `origin: own` to forecast each from its own end, or "
            "`gaps: zero` if an absent row means that nothing was sold."
        )


def ask_about_late_rows(rows: Rows, seen: Bools, longest_silence: int) -> None:
    """A time or two far beyond all others is more likely a typing error than the origin."""
    times = np.sort(pd.unique(rows.ticks[seen]))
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


def fill_known(history: Panel, rows: Rows, points: Ints, notes: list[str]) -> None:
    """Give absent rows known covariates. Left empty, they would reveal that the target is zero."""
    present = np.zeros(len(history.values), bool)
    present[points] = True
    previous = np.maximum.accumulate(np.where(present, np.arange(len(present)), 0))[~present]
    following = np.where(present, np.arange(len(present)), len(present))
    following = np.minimum.accumulate(following[::-1])[::-1][~present]
    ends = np.repeat(history.offsets[1:], history.lengths)[~present]
    following = np.where(following < ends, following, previous)
    times, slot = np.unique(rows.ticks, return_inverse=True)
    wanted = history.ticks()[~present]
    nearest = np.searchsorted(times, wanted).clip(max=len(times) - 1)
    for name, column in history.known.items():
        low, high = np.full(len(times), np.nan), np.full(len(times), np.nan)
        np.fmin.at(low, slot, rows.covariates[name])
        np.fmax.at(high, slot, rows.covariates[name])
        # A column that never differs between series, such as a holiday, belongs to the date.
        by_date = history.shared and len(times) < len(slot) and not (low < high).any()
        dated = by_date & (times[nearest] == wanted)
        before, after = column[previous], column[following]
        guessed = ~dated & ((before < after) | (before > after))
        if guessed.mean() > _MOST_GUESSED:
            raise InputError(
                f"data.known: {name!r} is unknown for the rows that `gaps: zero` fills in, and it "
                f"changes across {guessed.mean():.0%} of them. Carried forward, a change would "
                "give away the days with sales. Give its past values in the future table, or list "
                "it under `past`."
            )
        column[~present] = np.where(dated, low[nearest], before)
        if carried := int((~dated).sum()):
            notes.append(f"{name!r} is carried forward into {counted(carried, 'absent row')}.")
