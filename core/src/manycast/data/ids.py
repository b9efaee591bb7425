"""Which series each row belongs to."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from manycast.calendar import Ints
from manycast.data import columns
from manycast.errors import counted
from manycast.spec import DataSpec


def series_of(tables: list[pd.DataFrame], ids: tuple[str, ...]) -> tuple[Ints, pd.DataFrame]:
    """Each row's series, numbered in the order of their keys; and those keys."""
    series: Ints = np.zeros(sum(map(len, tables)), np.int32)
    keys = pd.DataFrame(index=range(1))
    for name in ids:
        codes, distinct = _id_codes(tables, name)
        combined = np.arange(len(distinct))
        if len(keys) == 1:
            series = codes
        else:
            series, combined = pd.factorize(series * np.int64(len(distinct)) + codes, sort=True)
        keys = keys.iloc[combined // len(distinct)].reset_index(drop=True)
        keys[name] = distinct.take(combined % len(distinct))
    return columns.narrowed(series), keys


def _id_codes(tables: list[pd.DataFrame], name: str) -> tuple[Ints, pd.Index[Any]]:
    """Ids are matched by their text, since one file may hold 7 where the other holds '7'."""
    codes, distinct = columns.to_id_codes(tables[0][name])
    for table in tables[1:]:
        more_codes, more = columns.to_id_codes(table[name])
        found = pd.Index(distinct.map(columns.label)).get_indexer(more.map(columns.label))
        new = found < 0
        found[new] = len(distinct) + np.arange(new.sum())
        codes = np.concatenate([codes, found[more_codes].astype(codes.dtype)])
        if new.any():
            if not isinstance(distinct, pd.CategoricalIndex):
                more = columns.retyped(more, distinct.dtype)
            both = (
                pd.Index([*distinct, *more[new]])
                if distinct.dtype != more.dtype
                else distinct.append(more[new])
            )
            same_type = not infer_dtype(both).startswith("mixed")
            order, distinct = pd.factorize(
                both if same_type else both.map(columns.label), sort=True
            )
            codes = order[codes]
    return codes, distinct


def id_keys(ids: pd.Series[str]) -> pd.Series[str]:
    """What is left of each id without the slips of spelling that reading mends."""
    return ids.str.normalize("NFKC").str.strip().str.rstrip(".").str.casefold()


def with_one_spelling(
    tables: list[pd.DataFrame], keys: pd.DataFrame, data: DataSpec, notes: list[str]
) -> list[pd.DataFrame]:
    """The tables with slips in their ids mended, or none if there is no slip.

    Ids that differ only in case, outer spaces, a last point or Unicode form are one series, under
    its commonest spelling, provided that they never have a row at the same time.
    """
    mended: list[pd.DataFrame] = []
    for name in keys.select_dtypes(["object", "string"]).columns:
        ids = pd.Series(keys[name].unique()).astype(str)
        plain = id_keys(ids)
        plain.index = pd.Index(ids)
        if (plain := plain[plain.duplicated(keep=False)]).empty:
            continue
        rest = [other for other in (*(data.id or ()), *data.time_columns) if other != name]
        rows = tables[0].loc[tables[0][name].isin(plain.index), [name, *rest]].astype(str)
        group = rows[name].map(plain)
        together = rows.groupby([group, *rest])[name].transform("nunique") > 1
        if together.any():
            first, second = rows[name][group == group[together].iloc[0]].unique()[:2]
            notes.append(f"In {name!r}, {first!a} and {second!a} share times, so are two series.")
        usual = rows[name].groupby(group).agg(lambda one: one.mode()[0]).drop(group[together])
        right = plain.map(usual).dropna()
        if slips := right[right != right.index].to_dict():
            mended = [
                one.assign(**{name: one[name].astype(object).replace(slips)})
                for one in mended or tables
            ]
            slip, spelling = next(iter(slips.items()))
            count = counted(len(slips), "spelling")
            notes.append(f"In {name!r}, {slip!a} is taken for {spelling!a} ({count} in all).")
    return mended
