"""A planner's overrides as they are written, and the series and steps that each one covers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, model_validator

from manycast import InputError, Ints, Workbench, label, reader_of
from manycast_files.entries import Cells, cells_of, read_entries, refuse_strays, spelt_as
from manycast_files.lookup import AbsentSeries, Catalogue, Clock, Selection
from manycast_files.parsing.columns import rows_of
from manycast_files.parsing.schedule import Schedule

KINDS = "multiply", "add", "set", "total"
APPLIED = "applied"


class Override(Selection):
    """A change to the forecast of the sum of the series in `where`, of one of four kinds."""

    multiply: NonNegativeFloat | None = None
    """A factor, such as 1.2 for a fifth more."""
    add: float | None = None
    """An amount to add at each step."""
    set: float | None = None
    """The value at each step."""
    total: float | None = None
    """The sum over all of its steps, including any that have been observed."""
    reason: Annotated[str, Field(pattern=r"\S")]
    """Why it was made. It stays beside the figures, and `monitor` scores each reason."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError("give one of `multiply`, `add`, `set` and `total`.")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def subject(self) -> str:
        """Its series in words."""
        parts = [
            f"{name} {' and '.join(map(label, one if isinstance(one, list | tuple) else [one]))}"
            for name, one in self.where.items()
        ]
        return ", ".join(parts) or "all series"


@dataclass(frozen=True)
class Placed:
    """An override on one forecast."""

    override: Override
    """With its first step written out, and its last unless it has no end."""
    end: str
    """Its last step; or if it has no end, the horizon's."""
    place: str
    """Where the user wrote it."""
    rows: Ints
    """The series that it covers and that are forecast."""
    steps: slice
    """Among the delivered steps."""
    amount: float
    """Its number; for a total, less what has been observed."""
    status: str


def placed(written: Sequence[str | Cells], bench: Workbench) -> Iterator[Placed]:
    """Read the entries and files under `overrides`, and find what each covers."""
    history, catalogue = bench.history, Catalogue(bench.history)
    if not history.shared:
        raise InputError("overrides: the series must share a calendar. Use `origin: shared`.")
    rows = partial(_entries, bench, catalogue)
    entries = list(read_entries(Override, written, "overrides", bench.folder, rows))
    clock = Clock.of(bench).suited_to(time for _, one in entries for time in (one.start, one.end))
    ticks = history.future_ticks(bench.spec.steps.stop)[0, bench.spec.steps]
    spans: dict[str, tuple[float, float]] = {}
    for place, one in entries:
        key = repr((one.start, one.end))
        first, last = spans[key] = spans.get(key) or clock.span(one, place)
        if first > last:
            raise InputError(f"{place}: no step is dated from its `from` to its `to`.")
        if one.kind == "total":
            _refuse_split_steps(one, clock, place)
        # With a start alone it holds from then on, also in the forecasts of a saved run.
        is_open = one.end is None and one.start is not None and one.kind != "total"
        first = int(min(ticks[0], last) if one.start is None else first)
        last = int(max(ticks[-1], first) if one.end is None else last)
        start, end = _text(clock, first), _text(clock, last)
        one = one.model_copy(update={"start": start, "end": None if is_open else end})
        steps = slice(*np.searchsorted(ticks, [first, last + 1]).tolist())
        status = "ended" if last < ticks[0] else "not begun" if first > ticks[-1] else APPLIED
        chosen = np.empty(0, np.int64)
        try:
            chosen = catalogue.rows(one.where, place)
        except AbsentSeries:
            # A newer table may hold only some series, and an earlier one lacks later launches.
            if status != "ended" and bench.run is None and bench.spec.data.as_of is None:
                raise
        going, amount = chosen[~bench.stopped[chosen]], getattr(one, one.kind)
        if status == APPLIED and not len(going):
            if len(chosen) and bench.run is None and amount and one.kind != "multiply":
                raise InputError(
                    f"{place}: it names only series that have stopped or been replaced."
                )
            status = "stopped" if len(chosen) else "no such series"
        if status == APPLIED and one.kind == "total":
            amount, status = _rest_of_total(amount, bench, chosen, (first, last), place)
        yield Placed(one, end, place, going, steps, amount, status)


def _refuse_split_steps(one: Override, clock: Clock, place: str) -> None:
    """A total of the weeks that are dated in March would not be March's total in `periods`."""
    calendar = clock.calendar
    if calendar.unit != "period" and (calendar.unit != "day" or calendar.step == 1):
        return
    if isinstance(calendar, Schedule) and calendar.months == 1:
        return
    for time in filter(None, (one.start, one.end)):
        start, end = (pd.Timestamp(edge[0]) for edge in clock.period(time, place))
        if (end - start).days >= 27:
            first, last = (
                calendar.label(tick(time, place)) for tick in (clock.first_tick, clock.last_tick)
            )
            raise InputError(
                f"{place}: the data is {calendar.describe()}, so {label(time)} splits some "
                f"steps. For a total, give the dates of its first and last, such as {first} "
                f"and {last}."
            )


def _rest_of_total(
    total: float, bench: Workbench, rows: Ints, ticks: tuple[int, int], place: str
) -> tuple[float, str]:
    """What a total leaves to forecast after the sales so far, and the override's status."""
    history, steps = bench.history, bench.spec.steps
    start, stop = (np.array(ticks) - history.origins[0]) // history.calendar.step
    is_beyond = stop > steps.stop or 1 - start > history.lengths.max()
    if is_beyond or (steps.start and start <= steps.start):
        if bench.run is None:
            raise InputError(
                f"{place}: a total's steps must all be observed or forecast. Shorten it."
            )
        return total, "steps lacking"
    observed = float(np.nansum(history.last(max(1 - start, 0), bench.recorded)[rows]))
    return total - observed, "already exceeded" if 0 <= total < observed else APPLIED


def _text(clock: Clock, tick: int) -> str:
    calendar = clock.calendar
    is_intraday = calendar.unit in ("elapsed", "clock", "hours")
    return str(calendar.times(np.array([tick]))[0]) if is_intraday else calendar.label(tick)


def _entries(bench: Workbench, catalogue: Catalogue, table: pd.DataFrame) -> list[Cells]:
    """A file has id or static columns in place of `where`, and may give one step as its time."""
    data, reader = bench.spec.data, reader_of(bench.registry)
    names = [*catalogue.columns, data.time_column, "level", "from", "to", *KINDS, "reason"]
    table = spelt_as(table, names)
    refuse_strays(table, names)
    kinds = [kind for kind in KINDS if kind in table and kind not in catalogue.columns]
    for kind in kinds:
        if (is_share := table[kind].astype(str).str.contains("%")).any():
            where = rows_of(table, [is_share.argmax()])
            raise InputError(f"{where}: for 10% more, write 1.1 under `multiply`.")
    numbers = reader.numbers(
        [table[kind] for kind in kinds], data.model_copy(update={"missing": ()})
    )
    reader.refuse()
    entries = []
    for row, cells in enumerate(cells_of(table)):
        entry: dict[str, Any] = {
            "where": {k: cells.pop(k) for k in catalogue.columns if k in cells}
        }
        for key in ("from", "to"):
            entry[key] = cells.get(key, cells.get(data.time_column))
        entry |= {
            k: float(own[row])
            for k, own in zip(kinds, numbers, strict=True)
            if not np.isnan(own[row])
        }
        entries.append(entry | ({"reason": cells["reason"]} if "reason" in cells else {}))
    return entries
