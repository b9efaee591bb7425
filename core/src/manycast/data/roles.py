"""Which column is the time, the target and the id, where the spec does not say."""

from collections.abc import Sequence

import pandas as pd

from manycast.data.columns import holds_dates, holds_numbers
from manycast.errors import InputError, listing, suggest
from manycast.spec import DataSpec

_MANY_REPEATS = 0.15
_TIME_NAMES = frozenset({"ds", "date", "time", "timestamp", "datetime"})
_PERIOD_NAMES = frozenset({"t", "step", "period", "year", "quarter", "month", "week", "day"})
_TARGET_NAMES = frozenset({"y", "target", "value"})
_ID_NAMES = frozenset({"unique_id", "id", "item_id", "series", "series_id"})


def roles_stated(data: DataSpec) -> bool:
    return None not in (data.id, data.time, data.target)


def require_columns(table: pd.DataFrame, wanted: dict[str, Sequence[str | None]], of: str) -> None:
    """Refuse a table that lacks a column named under one of `data`'s keys, or has it twice."""
    present = [str(name) for name in table.columns]
    for key, names in wanted.items():
        for name in names:
            if name is not None and name not in present:
                raise InputError(
                    f"data.{key}: {of} has no column {name!r}. {suggest(name, present)}"
                )
            if name is not None and present.count(name) > 1:
                raise InputError(f"data.{key}: {of} has two columns named {name!r}. Rename one.")


def with_roles(table: pd.DataFrame, data: DataSpec) -> DataSpec:
    """The same spec with `id`, `time` and `target` filled in, or a question if one is unclear."""
    named: dict[str, Sequence[str | None]] = {"id": data.id or (), "time": [data.time]}
    named |= {"target": [data.target], "known": data.known, "past": data.past}
    require_columns(table, named | {"static": data.static}, "the table")
    if roles_stated(data):
        return data
    taken = {name for names in named.values() for name in names}
    free = [
        str(name) for name, column in table.items() if name not in taken and column.notna().any()
    ]
    require_columns(table, {"path": free}, "the table")

    time = data.time
    if time is None:
        dated = [name for name in free if holds_dates(table[name])]
        time = _only("time", free, dated, _named(free, _TIME_NAMES), _named(free, _PERIOD_NAMES))
        free.remove(time)
    target = data.target
    if target is None:
        others = [name for name in free if name not in (*data.static, *_named(free, _ID_NAMES))]
        others = [name for name in others if not name.startswith("Unnamed: ")]
        numeric = [name for name in others if holds_numbers(table[name])]
        lone = others if len(others) == 1 else []
        target = _only("target", free, _named(others, _TARGET_NAMES), numeric, lone)
        free.remove(target)
    ids = _ids(table, time, free, data) if data.id is None else data.id
    return data.model_copy(update={"id": ids, "time": time, "target": target})


def _named(columns: Sequence[str], names: frozenset[str]) -> list[str]:
    return [name for name in columns if name.strip().lower() in names]


def _only(key: str, free: list[str], *guesses: list[str]) -> str:
    for guess in guesses:
        if len(guess) == 1:
            return guess[0]
    candidates = next((guess for guess in guesses if guess), free)
    raise InputError(
        f"data.{key}: cannot tell which column is the {key}, among: {listing(candidates, 12)}. "
        f"Name it in the spec, or with --{key}."
    )


def _ids(table: pd.DataFrame, time: str, free: list[str], data: DataSpec) -> tuple[str, ...]:
    """The fewest plain candidates that leave one row per series and time."""
    chosen = _named(free, _ID_NAMES)[:1]
    if chosen and table[chosen[0]].is_unique and len(table) > 1:
        chosen = []  # a row number, not a series' name
    # A few repeats are mistakes for the duplicates rule to name, not a sign of another series.
    if table.duplicated([*chosen, time]).mean() < _MANY_REPEATS:
        return tuple(chosen)
    text = [name for name in free if name not in chosen and not holds_numbers(table[name])]
    if data.duplicates != "refuse" and text and not chosen:
        raise InputError(
            f"data.id: cannot tell whether {listing(text)} tells series apart or should be "
            "added up. Name the id columns, or write `id: []` for one series."
        )
    if data.duplicates != "refuse":
        return tuple(chosen)
    chosen += text
    repeats = table.duplicated([*chosen, time]).sum()
    # Drop what adds nothing, judging the columns that vary most, such as comments, first.
    for name in sorted(text, key=lambda name: -table[name].nunique()):
        rest = [other for other in chosen if other != name]
        if table.duplicated([*rest, time]).sum() == repeats:
            chosen = rest
    if repeats >= _MANY_REPEATS * len(table):
        raise InputError(
            f"data.id: many rows share a time in {time!r}, and it is not plain which columns tell "
            f"series apart (unused: {listing(free, 12) or 'none'}). Name them in the spec or with "
            "--id; or write `id: []` and `duplicates: sum` for one series."
        )
    return tuple(chosen)
