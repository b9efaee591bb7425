"""Which series each row belongs to."""

from __future__ import annotations

from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_string_dtype

from manycast import DataSpec, Ints, Reader, label, pluralize, retyped
from manycast_files.parsing import columns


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
        found = pd.Index(distinct.map(label)).get_indexer(more.map(label))
        new = found < 0
        found[new] = len(distinct) + np.arange(new.sum())
        codes = np.concatenate([codes, found[more_codes].astype(codes.dtype)])
        if new.any():
            if not isinstance(distinct, pd.CategoricalIndex):
                more = retyped(more, distinct.dtype)
            both = (
                pd.Index([*distinct, *more[new]])
                if distinct.dtype != more.dtype
                else distinct.append(more[new])
            )
            same_type = not infer_dtype(both).startswith("mixed")
            order, distinct = pd.factorize(both if same_type else both.map(label), sort=True)
            codes = order[codes]
    return codes, distinct


def id_key(text: str) -> str:
    """What is left of an id without the slips of spelling that reading mends."""
    return normalize("NFKC", text).strip().rstrip(".").casefold()


def with_one_spelling(
    tables: list[pd.DataFrame],
    keys: pd.DataFrame,
    times: Ints,
    data: DataSpec,
    report: Reader,
) -> list[pd.DataFrame]:
    """The tables with slips in their ids mended, or none if there is no slip.

    `times` ranks each row's time. Spellings that ever have a row at the same time stay apart.
    """
    mended: list[pd.DataFrame] = []
    if data.id_match == "exact":
        return mended
    for name in (str(one) for one in keys if is_string_dtype(keys[one].dtype)):
        spellings = {text: id_key(text) for text in map(str, keys[name].unique())}
        if len(set(spellings.values())) == len(spellings):
            continue
        plain = pd.Series(spellings)
        plain = plain[plain.duplicated(keep=False)]
        both = pd.concat([one[list(keys)] for one in mended or tables], ignore_index=True)
        both = both[both[name].isin(plain.index)].astype(object).map(label)
        group = both[name].map(plain)
        others = [both[other] for other in keys if other != name]
        rows = pd.DataFrame({"id": both[name], "group": group, "time": times[both.index]})
        rows["series"] = rows.groupby([group, *others]).ngroup()
        rows["planned"] = both.index >= len(tables[0])
        together = rows.groupby(["series", "time"])["id"].transform("nunique") > 1
        if together.any():
            first, second = rows["id"][group == group[together].iloc[0]].unique()[:2]
            report.notes.append(
                f"In {name!r}, {first!a} and {second!a} share times, so are two series."
            )
        if (rows := rows[~group.isin(group[together])]).empty:
            continue
        counts = rows.groupby(["planned", "group", "id"]).size().reset_index(name="rows")
        usual = counts.sort_values(["planned", "rows"], ascending=[True, False], kind="stable")
        rows = rows.assign(usual=rows["group"].map(usual.groupby("group")["id"].first()))
        doubtful = _doubtful(rows, times[: len(tables[0])].max())
        if data.id_match is None and doubtful.any():
            slip, spelling = rows[doubtful].iloc[0][["id", "usual"]]
            report.problems.append(
                f"data.id_match: in {name!r}, {slip!r} and {spelling!r} never share a time, so "
                "they may be one series spelt in two ways. Write `id_match: loose` if so, or "
                "`id_match: exact` if they are two."
            )
        pairs = rows[rows["id"] != rows["usual"]].drop_duplicates("id")
        if slips := dict(zip(pairs["id"], pairs["usual"], strict=True)):
            mended = [
                one.assign(**{name: one[name].astype(object).replace(slips)})
                for one in mended or tables
            ]
            slip, spelling = next(iter(slips.items()))
            count = pluralize(len(slips), "spelling")
            report.notes.append(
                f"In {name!r}, {slip!a} is taken for {spelling!a} ({count} in all)."
            )
    return mended


def _doubtful(rows: pd.DataFrame, last_time: int) -> pd.Series[bool]:
    """The rows whose spelling may be another series' id.

    It cannot be if no reader could see the difference, or if its few rows exactly fill the holes
    in the usual spelling's rows, or are the plan that follows them.
    """
    seen, usual = (rows[name].str.normalize("NFC").str.strip() for name in ("id", "usual"))
    differs = seen != usual
    own = rows["time"].where(~differs & ~rows["planned"]).groupby(rows["series"])
    first, last = own.transform("min"), own.transform("max")
    inside = rows["time"].between(first, last)
    present = rows["time"].where(inside).groupby(rows["series"]).transform("nunique")
    fills_holes = inside & (present > last - first) & (own.transform("nunique") >= 0.75 * present)
    return differs & ~fills_holes & ~(rows["planned"] & (last == last_time))
