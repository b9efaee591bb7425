"""Laying sorted rows on a regular grid: origins, gaps, stopped series and the horizon's rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from manycast import (
    Bools,
    DataSpec,
    Floats,
    Future,
    Grid,
    InputError,
    Ints,
    Panel,
    Reader,
    ReadRequest,
    listing,
    longest_silence,
    offsets_of,
    pluralize,
    series_name,
)
from manycast_files.parsing.columns import chunks_of
from manycast_files.reading.absent import (
    ByDate,
    ask_about_gaps,
    ask_about_late_rows,
    ask_about_origin,
    fill_known,
    fill_plan,
    merged_by_date,
    note_early_rows,
    values_by_date,
)
from manycast_files.reading.arrays import Rows
from manycast_files.reading.covariates import check_plan, check_value, with_fills
from manycast_files.reading.demand import Demand
from manycast_files.reading.exclusions import MARKS
from manycast_files.reading.rows import read_rows, static_values

_NEVER = np.iinfo(np.int64).min // 4
# One mistyped year in minute data must not fill memory, but sparse sales are legitimate.
LARGEST_FREE_GRID, MOST_POINTS_PER_ROW = 50_000_000, 100
LARGEST_SPARSE_GRID, MOST_FORECAST_POINTS = 1_000_000_000, 500_000_000


@dataclass(frozen=True)
class WholeTable:
    """What one part of a table must be told of the whole."""

    peers: Panel
    """The end of a sample: its origin, and what a series with no history is forecast from."""
    by_date: ByDate
    """With `gaps: zero`: what the whole table says of each date's known covariates."""


def read_grid(
    tables: list[pd.DataFrame],
    data: DataSpec,
    request: ReadRequest,
    reader: Reader,
    whole: WholeTable | None = None,
) -> Grid:
    """Lay out a long table and any future table, and ask about whatever is in doubt."""
    rows = read_rows(tables, data, request, reader, is_part=whole is not None)
    rows, fills = with_fills(rows, data, request.calendar is not None, reader)
    found = {"dates": data.dates or rows.times.form, "decimal": data.decimal or reader.decimal}
    found["frequency"] = rows.times.frequency or data.frequency
    seasons = data.seasons or rows.calendar.seasons
    data = data.model_copy(update={"seasons": seasons, "fill": fills, **found})
    demand, future, stopped = _lay_out(rows, data, request, reader, whole)
    history, data = demand.history, demand.data
    with reader.collecting():
        check_value(data, history)
    if request.needed.stop:
        check_plan(history, future, ~stopped, data, reader)
    return Grid(
        data,
        history,
        future,
        stopped,
        rows.times.style,
        rows.merged,
        whole.peers if whole else None,
        recorded=demand.recorded,
        remarks=demand.replaced,
    )


def _lay_out(
    rows: Rows, data: DataSpec, request: ReadRequest, report: Reader, whole: WholeTable | None
) -> tuple[Demand, Future, Bools]:
    """Each series up to its origin, the steps after that, and which series have stopped."""
    horizon, needed, seasons = request.horizon, request.needed, data.seasons or (1,)
    notes = report.notes
    step, shared = rows.calendar.step, data.origin != "own"
    longest = longest_silence(horizon, seasons, data.stopped_after)
    seen = ~np.isnan(rows.target)
    if not seen.any() and whole is None:
        raise InputError(f"data.target: column {data.target_column!r} holds no numbers.")
    first_row, last_row = rows.span(np.ones(len(seen), bool), -_NEVER)
    first_record, last_record = rows.span(rows.recorded, -_NEVER)
    first_seen, last_seen = rows.span(seen, -_NEVER)
    empty = last_seen == _NEVER

    origins = np.full(len(empty), whole.peers.origins[0] if whole else last_seen.max())
    if not shared:
        origins = np.where(empty, first_row - step, last_seen)
    if data.gaps is None:
        going = (origins - last_seen) // step <= longest
        ends = np.where(going, origins, last_seen)
        with report.collecting():
            ask_about_gaps(rows, ends, seasons, whole is not None, notes)
    if shared:
        note_early_rows(rows, seen, int(first_seen.min() + last_seen.max()) // 2, notes)
    if shared and data.origin is None:
        # A longer `stopped_after` must not let a mistyped date move every series' origin.
        with report.collecting():
            ask_about_late_rows(rows, seen, longest_silence(horizon, seasons))
    if shared and data.origin is None and data.gaps != "zero":
        with report.collecting():
            ask_about_origin(rows, last_seen[~empty], np.flatnonzero(~empty))

    starts = first_record if data.gaps == "zero" else first_seen
    lengths = np.where(empty, 0, (origins - starts) // step + 1)
    _refuse_vast(rows, lengths, starts, origins)
    if len(lengths) * horizon > MOST_FORECAST_POINTS:
        raise InputError(
            f"horizon: {horizon:,} steps of {pluralize(len(lengths), 'series')} is over the limit "
            f"of {MOST_FORECAST_POINTS:,} points. Shorten it, or forecast the series in parts."
        )
    offsets = offsets_of(lengths)
    by_origin = rows.ticks <= rows.spread_out(origins)
    before = by_origin & (rows.ticks > rows.spread_out(origins - lengths * step))
    # Where each of those rows goes, unless they fill the grid in their order.
    points = None
    if np.count_nonzero(before) < offsets[-1]:
        points = rows.ticks - rows.spread_out(origins - (offsets[1:] - 1) * step)
        points = points[before] // step

    def on_grid(column: Floats) -> Floats:
        laid = np.full(offsets[-1], np.nan)
        if points is not None:
            laid[points] = column[before]
            return laid
        end = 0
        for chunk in chunks_of(len(column)):
            own = column[chunk][before[chunk]]
            laid[end : (end := end + len(own))] = own
        return laid

    # Each covariate is let go once it has been read, since a large table hardly fits twice.
    after, dated = rows.select(np.flatnonzero(~by_origin)), None
    if data.gaps == "zero" and data.known and (points is not None or data.as_of is not None):
        dated = whole.by_date if whole else merged_by_date([values_by_date(rows, data.known)])
    static = {name: static_values(rows, name, report) for name in data.static}
    for name in static:
        del rows.covariates[name]
    changing = {name: on_grid(rows.covariates.pop(name)) for name in (*data.known, *data.past)}
    marks = on_grid(rows.covariates.pop(MARKS)) if MARKS in rows.covariates else None
    values = on_grid(rows.target)
    if data.gaps == "zero":
        absent = on_grid(rows.recorded.astype(np.float32)) != 1
        values[absent] = 0
        if absent.any():
            notes.append(f"Taken as zero: {pluralize(int(absent.sum()), 'absent row')}.")
        if data.stopped_after is not None:
            usual = longest_silence(horizon, seasons) * step
            _note_closed_as_zero(~empty & (origins - last_record > usual), rows, notes)
    history = Panel(
        values,
        offsets,
        rows.keys,
        origins,
        rows.calendar,
        shared,
        {name: changing[name] for name in data.known},
        {name: changing[name] for name in data.past},
        static,
        rows.categories,
    )
    if dated is not None and points is not None:
        with report.collecting():
            history = fill_known(history, points, dated if shared else {}, notes)

    demand = Demand.of(history, marks, data, request, report)
    history, empty = demand.history, empty & np.isinf(demand.silence)
    after = after.select(after.ticks <= origins[after.series] + horizon * step)
    cells = (after.series, (after.ticks - origins[after.series]) // step - 1)
    known = {name: np.full((len(history), horizon), np.nan) for name in data.known}
    for name, column in known.items():
        column[cells] = after.covariates[name]
    if dated is not None and data.as_of is not None:
        with report.collecting():
            history, known = fill_plan(history, known, cells, dated if shared else {})
    # A series with no value is a new product if something announces it, and else only empty.
    announced = rows.per_series(np.maximum, ~rows.recorded, False) | (
        first_row > origins if shared else last_row - first_row < horizon * step
    )
    for column in known.values():
        announced |= ~np.isnan(column).all(axis=1)
    stopped = np.where(empty, (last_row <= origins) | ~announced, demand.silence > longest)
    stopped[list(demand.replaced)] = True
    if known:
        lacking = np.zeros((len(history), horizon), bool)
        lacking[~stopped, needed] = True
        lacking[cells] = False
        if data.as_of is not None:
            # Where the table goes on, a series with no row has a gap or has since ended.
            lacking &= history.future_ticks(horizon) > last_row.max()
        with report.collecting():
            _refuse_lacking(history, lacking, data)
        _note_empty_cells({name: one[~stopped, needed] for name, one in known.items()}, notes)
    return demand, Future(horizon, known), stopped


def _note_closed_as_zero(closed: Bools, rows: Rows, notes: list[str]) -> None:
    """One who sets `stopped_after` expects a shut shop to reopen, not to be forecast at zero."""
    if closed.any():
        notes.append(
            "With no recent rows, so taken to have sold nothing whatever `stopped_after` says: "
            f"{pluralize(int(closed.sum()), 'series')}, such as "
            f"{series_name(rows.keys, int(closed.argmax()))}. To mark a closure, give it rows with "
            "an empty target."
        )


def _refuse_vast(rows: Rows, lengths: Ints, starts: Ints, origins: Ints) -> None:
    points = int(lengths.sum(dtype=np.float64))
    allowed = min(MOST_POINTS_PER_ROW * len(rows.ticks), LARGEST_SPARSE_GRID + len(rows.ticks))
    if points > max(LARGEST_FREE_GRID, allowed):
        index = int(lengths.argmax())
        raise InputError(
            f"data.time: {pluralize(len(rows.ticks), 'row')} would fill a grid of {points:,} "
            f"points ({rows.calendar.describe()}), since {series_name(rows.keys, index)} runs from "
            f"{rows.calendar.label(starts[index])} to {rows.calendar.label(origins[index])}. "
            "Look for a mistyped date."
        )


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


def _note_empty_cells(known: dict[str, Floats], notes: list[str]) -> None:
    for name, column in known.items():
        if empty := int(np.isnan(column).sum()):
            notes.append(
                f"{name!r} is empty in {pluralize(empty, 'row')} of the horizon, and taken as "
                "unknown there. `fill` can say otherwise."
            )
