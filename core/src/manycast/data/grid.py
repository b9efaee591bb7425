"""Laying sorted rows on a regular grid: origins, gaps, stopped series and the horizon's rows."""

from dataclasses import dataclass

import numpy as np

from manycast.calendar import Ints
from manycast.data.rows import Rows, refuse_varying
from manycast.errors import InputError, counted, listing
from manycast.panel import Bools, Floats, Future, Panel, offsets_of, series_name
from manycast.spec import DataSpec

_NEVER = np.iinfo(np.int64).min // 4
# One mistyped year in minute data must not fill memory, but sparse sales are legitimate.
LARGEST_FREE_GRID, MOST_POINTS_PER_ROW = 50_000_000, 100


@dataclass(frozen=True)
class Grid:
    history: Panel
    future: Future
    stopped: Bools


def longest_silence(horizon: int, seasons: tuple[int, ...]) -> int:
    """A series unobserved for more steps than this has stopped."""
    return max(horizon, seasons[0])


def lay_out(
    rows: Rows,
    data: DataSpec,
    horizon: int,
    seasons: tuple[int, ...],
    needs_future: bool,
    notes: list[str],
) -> Grid:
    step, shared = rows.calendar.step, data.origin != "own"
    seen = ~np.isnan(rows.target)
    if not seen.any():
        raise InputError(f"data.target: column {data.target!r} holds no numbers.")
    first_row = rows.per_series(np.minimum, rows.ticks, 0)
    last_row = rows.per_series(np.maximum, rows.ticks, 0)
    last_seen = rows.per_series(np.maximum, np.where(seen, rows.ticks, _NEVER), 0)
    first_seen = rows.per_series(np.minimum, np.where(seen, rows.ticks, -_NEVER), 0)
    empty = last_seen == _NEVER

    origins = np.full(len(empty), last_seen.max())
    if not shared:
        origins = np.where(empty, first_row - step, last_seen)
    if data.gaps is None:
        _ask_about_gaps(rows, first_seen, last_seen, notes)
    if shared and data.origin is None and data.gaps != "zero":
        _ask_about_origin(rows, last_seen[~empty], np.flatnonzero(~empty))

    starts = first_row if data.gaps == "zero" else first_seen
    lengths = np.where(empty, 0, (origins - starts) // step + 1)
    _refuse_vast(rows, lengths, starts, origins)
    offsets = offsets_of(lengths)
    ahead = (rows.ticks - origins[rows.series]) // step
    before = (ahead <= 0) & (ahead > -lengths[rows.series])
    points = (offsets[1:][rows.series] - 1 + ahead)[before]

    def on_grid(column: Floats, absent: float = np.nan) -> Floats:
        laid = np.full(offsets[-1], absent)
        laid[points] = column[before]
        return laid

    history = Panel(
        on_grid(rows.target, 0.0 if data.gaps == "zero" else np.nan),
        offsets,
        rows.keys,
        origins,
        rows.calendar,
        shared,
        {name: on_grid(rows.covariates[name]) for name in data.known},
        {name: on_grid(rows.covariates[name]) for name in data.past},
        {name: refuse_varying(rows, name) for name in data.static},
        rows.categories,
    )
    if data.gaps == "zero" and len(points) < offsets[-1]:
        _fill_known(history, rows, points)

    silent = history.silence() > longest_silence(horizon, seasons)
    stopped = np.where(empty, last_row < origins, silent)
    after = rows.select((ahead > 0) & (ahead <= horizon))
    cells = (after.series, (after.ticks - origins[after.series]) // step - 1)
    known = {name: np.full((len(history), horizon), np.nan) for name in data.known}
    for name, column in known.items():
        column[cells] = after.covariates[name]
    if known and needs_future:
        lacking = np.repeat(~stopped[:, None], horizon, axis=1)
        lacking[cells] = False
        _refuse_lacking(history, lacking, data)
        _note_empty_cells(known, ~stopped, notes)
    return Grid(history, Future(horizon, known), stopped)


def _ask_about_gaps(rows: Rows, first_seen: Ints, last_seen: Ints, notes: list[str]) -> None:
    inside = (rows.ticks >= first_seen[rows.series]) & (rows.ticks <= last_seen[rows.series])
    spans = np.maximum((last_seen - first_seen) // rows.calendar.step + 1, 0)
    absent = int(spans.sum() - inside.sum())
    if not absent:
        return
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
    notes.append(
        f"Taken as missing: {counted(absent, 'absent row')}, first after {rows.place(row)}."
    )


def _ask_about_origin(rows: Rows, ends: Ints, series: Ints) -> None:
    reach = ends == ends.max()
    if reach.mean() < 0.5:
        raise InputError(
            f"data.origin: only {reach.sum():,} of {counted(len(ends), 'series')} reach the last "
            f"time, {rows.calendar.label(ends.max())} (one is "
            f"{series_name(rows.keys, series[reach.argmax()])}). Write `origin: shared` to "
            "forecast all from there, `origin: own` to forecast each from its own end, or "
            "`gaps: zero` if an absent row means that nothing was sold."
        )


def _refuse_vast(rows: Rows, lengths: Ints, starts: Ints, origins: Ints) -> None:
    points = int(lengths.sum(dtype=np.float64))
    if points > max(LARGEST_FREE_GRID, MOST_POINTS_PER_ROW * len(rows.ticks)):
        index = int(lengths.argmax())
        raise InputError(
            f"data.time: {counted(len(rows.ticks), 'row')} would fill a grid of {points:,} points "
            f"({rows.calendar.describe()}), since {series_name(rows.keys, index)} runs from "
            f"{rows.calendar.label(starts[index])} to {rows.calendar.label(origins[index])}. "
            "Look for a mistyped date."
        )


def _fill_known(history: Panel, rows: Rows, points: Ints) -> None:
    """Give absent rows known covariates. Left empty, they would reveal that the target is zero."""
    present = np.zeros(len(history.values), bool)
    present[points] = True
    previous = np.maximum.accumulate(np.where(present, np.arange(len(present)), 0))[~present]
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
        column[~present] = np.where(dated, low[nearest], column[previous])


def _refuse_lacking(history: Panel, lacking: Bools, data: DataSpec) -> None:
    short = np.flatnonzero(lacking.any(axis=1))
    if len(short):
        index = int(short[0])
        ticks = history.future_ticks(lacking.shape[1])[index, lacking[index]]
        dates = [history.calendar.label(tick) for tick in ticks[:3]] + [""] * (len(ticks) - 3)
        others = f", and likewise for {len(short) - 1:,} more series" if len(short) > 1 else ""
        raise InputError(
            f"data.known: no rows give {listing([repr(name) for name in data.known], 8)} for "
            f"{history.name(index)} at {listing(dates)}{others}. Add the horizon's rows with an "
            "empty target, or give them in a future table; or list the columns under `past`."
        )


def _note_empty_cells(known: dict[str, Floats], active: Bools, notes: list[str]) -> None:
    for name, column in known.items():
        if empty := int(np.isnan(column[active]).sum()):
            notes.append(f"{name!r} is empty in {counted(empty, 'row')} of the horizon.")
