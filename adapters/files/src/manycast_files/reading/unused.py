"""Columns that the spec gives no role, but that look as if they should have one."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from manycast import DataSpec, Floats, Ints, Reader, label, listing
from manycast_files.parsing.columns import count_distinct, factorized
from manycast_files.parsing.roles import ID_NAMES, named
from manycast_files.reading.times import Times

_THINGS = re.compile(
    r"(item|product|sku|article|material|part|store|shop|branch|site|location|region|country|city"
    r"|customer|client|meter|sensor|station|indicator)([ _]?(id|no|nr|number|code|name))?",
    re.IGNORECASE,
)
_PERIODS = re.compile(
    r"(?<![a-z])(year|fy|quarter|month|week|day|dow|hour|period|season|t)(of|day|end|(?![a-z]))",
    re.IGNORECASE,
)


class PlanQuestion(str):
    """The problem that says that some unused `columns` look like a plan."""

    columns: list[str]


def ask_about_unused(
    tables: list[pd.DataFrame],
    series: Ints,
    times: Times,
    target: Floats,
    data: DataSpec,
    reader: Reader,
) -> None:
    """Ask about a column that may tell series apart, or hold a plan. Arrays span all `tables`."""
    table, taken = tables[0], {*data.columns_named, data.target_column}
    free = [
        name
        for name in table.columns.drop_duplicates(keep=False)
        if name not in taken and not name.startswith("Unnamed: ")
    ]
    if not free or np.isnan(target).all():
        return
    rows = pd.DataFrame({"series": series, "time": times.codes, "target": target}, copy=False)
    if reader.ids_guessed and not named(data.id or (), ID_NAMES):
        for name in free:
            if _tells_series_apart(table[name], rows[: len(table)], reader):
                values = [repr(label(one)) for one in table[name].dropna().unique()[:4]]
                reader.problems.append(
                    f"data.id: {name!r} ({listing(values)}) may tell series apart, although they "
                    f"never share a time. Write `id: [{', '.join([*(data.id or ()), name])}]` if "
                    f"so, or `id: [{', '.join(data.id or ())}]` if not."
                )
                return
    if "known" in data.model_fields_set:
        return
    seen = rows["time"].where(rows["target"].notna())
    last = seen.groupby(series).transform("max") if data.origin == "own" else seen.max()
    if not (ahead := rows["time"] > last).any():
        return
    planned = []
    for name in free:
        parts = [one.get(name, pd.Series(np.nan, one.index)).astype(object) for one in tables]
        codes = pd.Series(pd.factorize(pd.concat(parts))[0])
        varies = count_distinct([rows["series"][seen.notna()], codes[seen.notna()]])
        is_plan = (codes[ahead] >= 0).any() and varies > rows["series"][seen.notna()].nunique()
        used = seen.notna() | (ahead & (codes >= 0))
        ranks = rows["time"][used]
        if is_plan and not _only_dates_rows(table[name], codes[used], ranks, times, reader):
            planned.append(name)
    if planned:
        question = PlanQuestion(
            f"data.known: {listing([repr(name) for name in planned], 8)} "
            f"{'has' if len(planned) == 1 else 'have'} values after the last observed time, as a "
            f"plan does. Write `known: [{', '.join(planned)}]` to forecast with that, or "
            "`known: []` to ignore it."
        )
        question.columns = planned
        reader.problems.append(question)


def _tells_series_apart(column: pd.Series[Any], rows: pd.DataFrame, reader: Reader) -> bool:
    """Whether it varies within a series, and names things or marks jumps in the target's level."""
    name = str(column.name)
    names_things = _THINGS.fullmatch(name)
    if not names_things and (_PERIODS.search(name) or reader.holds("numbers", column)):
        return False
    codes, distinct = factorized(column)
    rows = rows.assign(label=codes)[codes >= 0]
    spans = count_distinct([rows["series"], rows["label"]]) if len(distinct) > 1 else 0
    if spans <= rows["series"].nunique() or 2 * spans > len(rows):
        return False
    if names_things:
        return True
    by_label = rows.groupby(["series", "label"], as_index=False)
    turns = by_label.agg(first=("time", "min"), last=("time", "max"), level=("target", "median"))
    turns = turns.sort_values(["series", "first"])
    before = turns.groupby("series").shift()
    size = np.maximum(turns["level"].abs(), before["level"].abs())
    jumps = (turns["level"] - before["level"]).abs() > size / 2
    return bool(jumps.any() and not (turns["first"] <= before["last"]).any())


def _only_dates_rows(
    column: pd.Series[Any],
    codes: pd.Series[int],
    ranks: pd.Series[int],
    times: Times,
    reader: Reader,
) -> bool:
    """Whether it says no more than the time does, as a weekday's name or a row's number."""
    if reader.holds("dates", column):
        return True
    if count_distinct([ranks, codes]) > ranks.nunique() or (codes < 0).any():
        return codes.is_unique and _counts_rows(column, reader)
    if _PERIODS.search(str(column.name)) and not re.search("holi|promo", str(column.name), re.I):
        return True
    if codes.is_unique and _counts_rows(column, reader):
        return True
    if not isinstance(times.distinct, pd.DatetimeIndex):
        return False
    stamps = times.distinct[ranks.to_numpy()]
    fields = [stamps.day_of_week, stamps.hour]
    fields += [stamps.month] if stamps.max() - stamps.min() > pd.Timedelta(days=730) else []
    return any(count_distinct([pd.Series(one), codes]) == one.nunique() for one in fields)


def _counts_rows(column: pd.Series[Any], reader: Reader) -> bool:
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    return not reader.holds("numbers", column) or numbers.diff().nunique() == 1
