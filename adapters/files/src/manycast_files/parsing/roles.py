"""Which column is the time, the target and the id, where the spec does not say."""

from __future__ import annotations

import re
from collections.abc import Sequence, Set
from functools import cache
from typing import Any

import pandas as pd

from manycast import DataSpec, InputError, Reader, label, listing, require_columns, require_named
from manycast_files.parsing.columns import count_distinct
from manycast_files.parsing.dates import read_format

_MANY_REPEATS, _FEW_REPEATS = 0.15, 3
_SURVEYED, _FEW_SERIES = 50_000, 10
_TIME_NAMES = frozenset({"ds", "date", "time", "timestamp", "datetime"})
_PERIOD_NAMES = frozenset({"t", "step", "period", "year", "quarter", "month", "week", "day"})
# A store has a region and an item a description, so these give way to a column that says the same.
_ATTRIBUTE_NAMES = frozenset({"region", "country", "state", "city", "category", "description"})
_PART = re.compile("period|hour|slot|interval|month|week|quarter", re.I)
TARGET_NAMES = frozenset({"y", "target", "value"})
ID_NAMES = frozenset({"unique_id", "id", "item_id", "series", "series_id"})


def find_time(table: pd.DataFrame, data: DataSpec, reader: Reader) -> str | tuple[str, ...]:
    """Return the time column or columns: those that `data` names, or else the plain choice."""
    if data.time:
        if not set(data.time_columns) <= set(table):
            require_named(table, data)
        require_columns(table, {"time": data.time_columns}, "the table")
        return data.time
    free = _free(table, data)
    dated = [name for name in free if reader.holds("dates", table[name])]
    if form := data.date_format:
        heads = {name: list(map(label, table[name].dropna().head(20))) for name in free}
        dated = [name for name in free if len(read_format(heads[name], form).dropna())] or dated
    units = [
        own[0]
        for unit in ("year", "quarter", "month", "week", "day")
        if (own := named(free, {unit}))
    ]
    if not dated and len(units) > 1 and named(units, {"year"}):
        finest = named(units, {"week"}) or named(units, {"month", "day"}) or units[1:]
        return (units[0], *finest)
    times = [name for name in dated if name in named(free, _TIME_NAMES)]
    time = _only("time", free, dated, times, named(free, _TIME_NAMES), named(free, _PERIOD_NAMES))
    clocks = [name for name in free if name != time and reader.holds("clock times", table[name])]
    if time in dated and _is_by_day(table[time]):
        clocks += named(free, {"hour"})
    return (time, clocks[0]) if len(set(clocks)) == 1 else time


def _is_by_day(column: pd.Series[Any]) -> bool:
    """Whether it repeats bare dates, so that a column of hours completes it."""
    first = column.head(100).astype(str).str.replace(r"[ T]00:00(:00)?", "", regex=True)
    return not first.str.contains(":").any() and not column.is_unique


def with_roles(table: pd.DataFrame, data: DataSpec, reader: Reader) -> DataSpec:
    """For a long table whose time is settled: the spec with `id` and `target` filled in."""
    require_named(table, data)
    if data.has_roles:
        return data
    free, target = _free(table, data), data.target
    if data.duplicates == "count":
        target = target or "count"
    elif target is None:
        others = [name for name in free if name not in named(free, ID_NAMES)]
        others = [name for name in others if not name.startswith("Unnamed: ")]
        numeric = [name for name in others if reader.holds("numbers", table[name], data.missing)]
        lone = others if len(others) == 1 else []
        target = _only("target", free, named(others, TARGET_NAMES), numeric, lone)
        free.remove(target)
    ids = find_ids(table, data.time_columns, free, data, reader) if data.id is None else data.id
    if ids and data.id is None:
        _refuse_single_times(table, ids, free, data)
    return data.model_copy(update={"id": ids, "target": target})


def _refuse_single_times(
    table: pd.DataFrame, ids: Sequence[str], free: Sequence[str], data: DataSpec
) -> None:
    """An order's number tells rows apart too, but what it names has no history."""
    top, time = table.head(_SURVEYED), data.time_columns
    for rows in top, table:
        series = count_distinct([rows[name] for name in ids])
        points = count_distinct([rows[name] for name in (*ids, *time)])
        if series < _FEW_SERIES or points >= 2 * series:
            return
    if count_distinct([table[name] for name in time]) > _FEW_REPEATS:
        name = max(ids, key=lambda name: count_distinct([top[name]]))
        others = [one for one in free if one != name and 10 * top[one].nunique() < len(top)]
        raise InputError(
            f"data.id: most values of {name!r}, such as {label(table[name].dropna().iloc[0])!r}, "
            "have just one time, as an order's number does. Name the columns that tell series "
            f"apart{f', as in `id: [{others[0]}]`' if others else ''}, or write `id: []` for one "
            "series. To add up transactions, state a `frequency` and `duplicates: sum`."
        )


def _free(table: pd.DataFrame, data: DataSpec) -> list[str]:
    """The columns with no role yet, and some value."""
    taken = data.columns_named
    free = [
        str(name) for name, column in table.items() if name not in taken and column.notna().any()
    ]
    require_columns(table, {"path": free}, "the table")
    return free


def named(columns: Sequence[str], names: Set[str]) -> list[str]:
    """Return the columns whose names are among `names`, whatever their case and spacing."""
    return [name for name in columns if name.strip().lower().replace(" ", "_") in names]


def _only(key: str, free: list[str], *guesses: list[str]) -> str:
    for guess in guesses:
        if len(guess) == 1:
            return guess[0]
    candidates = next((guess for guess in guesses if guess), free)
    among = f"among: {listing(candidates, 12)}" if candidates else "as no other holds values"
    raise InputError(
        f"data.{key}: cannot tell which column is the {key}, {among}. "
        f"Name it in the spec, or with --{key}."
        + " If each is a series, write `shape: series_columns`."
        * (key == "target")
    )


def find_ids(
    table: pd.DataFrame,
    time: Sequence[str],
    free: list[str],
    data: DataSpec,
    reader: Reader,
    one_row_each: bool = False,
) -> tuple[str, ...]:
    """Return the fewest of the `free` columns that leave one row per series and time.

    A few repeated rows are tolerated, unless `one_row_each`.
    """

    @cache
    def repeated(*ids: str) -> int:
        return len(table) - count_distinct([table[name] for name in (*ids, *time)])

    chosen = named(free, ID_NAMES)[:1]
    if chosen and table[chosen[0]].is_unique and len(table) > 1 and not one_row_each:
        chosen = []  # a row number, not a series' name
    # A few repeats are mistakes for the duplicates rule to name, not a sign of another series.
    finer = data.duplicates != "refuse" and data.frequency
    tolerated = 1e-12 if one_row_each else _MANY_REPEATS
    if not finer and not repeated(*chosen):
        return tuple(chosen)
    text = [
        name for name in free if name not in chosen and not reader.holds("numbers", table[name])
    ]
    explained = repeated(*chosen) - repeated(*chosen, *text) >= _FEW_REPEATS
    if not finer and not explained and repeated(*chosen) < tolerated * len(table):
        return tuple(chosen)
    if clocks := [name for name in text if reader.holds("clock times", table[name])]:
        raise InputError(
            f"data.time: {clocks[0]!r} holds times of day. Write `time: [{time[0]}, {clocks[0]}]`, "
            "or name the `id` columns."
        )
    if data.duplicates != "refuse" and text and not chosen:
        raise InputError(
            f"data.id: cannot tell whether {listing(text)} tells series apart or should be "
            "added up. Name the id columns, or write `id: []` for one series."
        )
    if data.duplicates != "refuse":
        return tuple(chosen)
    chosen += text
    repeats = repeated(*chosen)
    # Drop what adds nothing, judging the columns that vary most, such as comments, first.
    attributes_first = dict.fromkeys([*named(text, _ATTRIBUTE_NAMES), *text])
    for name in sorted(attributes_first, key=lambda name: -count_distinct([table[name]])):
        rest = [other for other in chosen if other != name]
        if repeated(*rest) == repeats:
            chosen = rest
    if repeats >= _MANY_REPEATS * len(table):
        parts = [name for name in free if _PART.search(name)][:1]
        raise InputError(
            f"data.id: many rows share a time in {time[0]!r}, and it is not plain which columns "
            f"tell series apart (unused: {listing(free, 12) or 'none'}). Name them in the spec or "
            "with --id; or write `id: []` and `duplicates: sum` for one series."
            + f" If the time has two parts, write `time: [{', '.join([*time, *parts])}]`."
            * bool(parts)
        )
    return tuple(chosen)
