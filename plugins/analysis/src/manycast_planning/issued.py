"""A table of forecasts that another system issued, and the latest of them at any origin."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manycast import Bools, Floats, InputError, Ints, Panel, label, suggest
from manycast_analysis.keys import identities, positions
from manycast_analysis.values import own_name
from manycast_files.entries import spelt_as
from manycast_files.lookup import Catalogue, Clock
from manycast_files.parsing.columns import factorized, rows_of
from manycast_planning.nodes import membership

_QUANTILE = re.compile(r"q(0?\.\d+)")
_ARRAYS = "series", "ticks", "origins", "values"


def quantile_columns(table: pd.DataFrame) -> dict[float, str]:
    """Name the columns such as `q0.9` that have any value, by ascending level."""
    names = (name for name in table.dropna(axis=1, how="all") if isinstance(name, str))
    found = (_QUANTILE.fullmatch(name.strip().lower()) and name for name in names)
    return dict(sorted((float(name.strip()[1:]), name) for name in found if name))


def is_of_totals(history: Panel) -> bool:
    """Whether a panel is one of a hierarchy's upper tiers, whose keys are blank where it sums."""
    return "level" in history.keys and bool((history.keys.astype(str) == "").any(axis=None))


@dataclass(frozen=True)
class Issued:
    """Forecasts by series, time and origin. Arrays have a row for each, oldest origin first."""

    keys: pd.DataFrame
    """The table's distinct ids as text, which is empty where a total sums over a column."""
    series: Ints
    ticks: Ints
    origins: Ints
    """The first tick at which it may be used."""
    values: Floats
    """The mean and then the quantiles, as (row, column)."""
    levels: tuple[float, ...]

    @classmethod
    def of(cls, table: pd.DataFrame, history: Panel, clock: Clock, time: str | None) -> Issued:
        """Read a table for a panel's series. `time` names its column of times, if that is known."""
        ids = list(map(str, history.keys))
        origin = own_name("origin", ids)
        needed = [origin, "mean", *filter(None, [time])]
        table = spelt_as(table, ids + needed)
        if is_of_totals(history):
            ids = [name for name in ids if name in table and name != "level"]
        if absent := [name for name in ids + needed if name not in table]:
            hint = suggest(absent[0], map(str, table))
            raise InputError(f"its table has no column {absent[0]!r}. {hint}")
        quantiles = quantile_columns(table)
        numeric = ["mean", *quantiles.values()]
        time = time or _time_column(table.drop(columns=[*ids, origin, *numeric]), clock)
        values = np.column_stack(clock.reader.numbers([table[n] for n in numeric], clock.data))
        clock.reader.refuse()
        has_mean = ~np.isnan(values[:, 0])
        if not has_mean.any():
            raise InputError("its table has no value under `mean`.")
        table, values = table[has_mean], values[has_mean].astype(np.float64)

        (times, at), (issues, on) = _instants(table, [time, origin], clock)
        if (stray := _off_the_grid(times, history)).any():
            row, kind = rows_of(table, [stray[at].argmax()]), clock.calendar.describe()
            raise InputError(f"{row}: its time is not one of the data's, which are {kind}.")
        table = with_ids_of(table, ids, history)
        series, ticks = identities(table, ids).factorize()[0], clock.calendar.ticks(times)[at]
        if (again := pd.DataFrame({0: series, 1: ticks, 2: on}).duplicated(keep=False)).any():
            rows = rows_of(table, np.flatnonzero(again)[:5])
            raise InputError(f"a series has two forecasts for one step from one origin, in {rows}.")
        if not history.shared:
            # Each series has a grid of its own, so no rounding up to a whole step would be right.
            clock = replace(clock, calendar=replace(clock.calendar, step=1))
        first = table.iloc[np.unique(series, return_index=True)[1]]
        keys = pd.DataFrame(first[ids].to_numpy(), columns=ids)
        order = np.argsort(issues.argsort().argsort()[on], kind="stable")
        origins = clock.first_ticks(issues)[on][order]
        return cls(keys, series[order], ticks[order], origins, values[order], tuple(quantiles))

    def unknown(self, history: Panel) -> Ints:
        """Return the rows of `keys` that the panel lacks, though issued by its origin."""
        is_total = (self.keys == "").any(axis=1).to_numpy()
        is_absent = positions(history.keys, self.keys, list(self.keys.columns)) < 0
        issued = np.unique(self.series[self.origins <= history.origins.max()])
        return np.asarray(issued[(is_absent & ~is_total)[issued]])

    def check_totals(self, history: Panel, may_sum: bool) -> None:
        """Refuse a table that can give none of a panel's totals, or only wrong sums."""
        named = history.keys.astype(object).map(label).drop(columns="level")
        lacking = named.drop(columns=list(self.keys.columns)) != ""
        if lacking.any(axis=1).all():
            raise InputError(
                f"its table has no column {lacking.any().idxmax()!r}, which the totals of "
                "`reconcile` need."
            )
        is_summed = positions(self.keys, named, list(self.keys.columns)) < 0
        if not may_sum and (is_summed & ~lacking.any(axis=1)).any():
            raise InputError(
                "with `unknown_ids: ignore`, its totals would count series that the data lacks. "
                "Remove those from its table, or give each total rows of its own."
            )

    def after(self, tick: int) -> Issued:
        """Keep the forecasts of times after a tick."""
        return replace(self, **{name: getattr(self, name)[self.ticks > tick] for name in _ARRAYS})

    def latest(self, history: Panel, horizon: int) -> Floats:
        """Return the latest forecast issued by each series' origin, as (series, step, column).

        It is NaN where there is none. A total with no rows of its own is the sum of its parts.
        """
        columns, named = list(self.keys.columns), history.keys.astype(object).map(label)
        if of_totals := is_of_totals(history):
            named = named.drop(columns="level")
        # A column that the table lacks must be one that the total sums over.
        is_told = (named.drop(columns=columns) == "").all(axis=1).to_numpy()
        rows = np.where(is_told, positions(self.keys, named, columns), -1)
        origins = np.full(len(self.keys), history.origins.max())
        origins[rows[rows >= 0]] = history.origins[rows >= 0]
        own = self._by_step(origins, history.calendar.step, horizon)
        latest = np.where(rows[:, None, None] >= 0, own[rows], np.nan)
        if of_totals:
            lacking = is_told & np.isnan(latest[..., 0]).all(axis=1)
            latest[lacking] = self._summed(own, named.loc[lacking, columns])
        return latest

    def _by_step(self, origins: Ints, step: int, horizon: int) -> Floats:
        """The latest forecast of each of `keys` from its origin, as (series, step, column)."""
        steps, stray = np.divmod(self.ticks - origins[self.series], step)
        is_ahead = (steps > 0) & (steps <= horizon) & (stray == 0)
        rows = np.flatnonzero(is_ahead & (self.origins <= origins[self.series]))
        rows = rows[~pd.Index(self.series[rows] * horizon + steps[rows]).duplicated("last")]
        found = np.full((len(self.keys), horizon, self.values.shape[1]), np.nan)
        found[self.series[rows], steps[rows] - 1] = self.values[rows]
        return found

    def _summed(self, own: Floats, totals: pd.DataFrame) -> Floats:
        """The sums of the table's series in some totals. Their errors are taken to be unrelated."""
        is_part = (self.keys != "").all(axis=1).to_numpy()
        summing = membership(totals, self.keys[is_part], (totals != "").to_numpy(bool))
        mean = own[is_part, :, :1]
        reach = own[is_part, :, 1:] - mean
        parts = np.nan_to_num(np.dstack([~np.isnan(mean), mean, reach * np.abs(reach)]))
        sums = (summing @ parts.reshape(len(parts), -1)).reshape(len(totals), *parts.shape[1:])
        count, total, squares = np.split(sums, [1, 2], axis=-1)
        values = np.dstack([total, total + np.sign(squares) * np.sqrt(np.abs(squares))])
        return np.where(count > 0, values, np.nan)

    def save(self, folder: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        np.savez(folder / "issued.npz", allow_pickle=False, **arrays)
        facts = {"keys": self.keys.to_dict("list"), "count": len(self.keys), "levels": self.levels}
        (folder / "issued.json").write_text(json.dumps(facts))

    @classmethod
    def load(cls, folder: Path) -> Issued:
        facts = json.loads((folder / "issued.json").read_bytes())
        keys = pd.DataFrame(facts["keys"], range(facts["count"]))
        with np.load(folder / "issued.npz") as arrays:
            return cls(keys, **arrays, levels=tuple(facts["levels"]))


def with_ids_of(table: pd.DataFrame, ids: list[str], history: Panel) -> pd.DataFrame:
    """Return the table with its id columns as text, spelt as the panel's are."""
    catalogue, table = Catalogue(history), table.copy(deep=False)
    for name in ids:
        codes, distinct = factorized(table[name])
        spelt = [catalogue.spelling(name, value) for value in distinct]
        table[name] = np.array([*spelt, ""], object)[codes]
    return table


def _off_the_grid(times: pd.Index[Any], history: Panel) -> Bools:
    """Flag the times that are no step of the panel. Any day will do for its month."""
    calendar = history.calendar
    ticks = calendar.ticks(times)
    stray = history.shared & ((ticks - history.origins[0]) % calendar.step != 0)
    if calendar.unit in ("day", "period"):
        dated, stated = (
            pd.DatetimeIndex(one).normalize() for one in (calendar.times(ticks), times)
        )
        stray |= dated != stated
    elif calendar.unit == "hours":
        stray |= calendar.times(ticks) != times
    return np.asarray(stray)


def _time_column(others: pd.DataFrame, clock: Clock) -> str:
    """Of the columns with no other meaning, the one that holds times."""
    kind = "numbers" if clock.calendar.unit == "integer" else "dates"
    names = list(map(str, others))
    found = [name for name in names if len(names) == 1 or clock.reader.holds(kind, others[name])]
    if len(found) != 1:
        hint = suggest("time", found or names)
        raise InputError(f"name its table's column of times with `time`. {hint}")
    return found[0]


def _instants(
    table: pd.DataFrame, names: list[str], clock: Clock
) -> Iterator[tuple[pd.Index[Any], Ints]]:
    """Each column's distinct times, and each row's index into them."""
    coded = {name: factorized(table[name]) for name in names}
    clock = clock.suited_to(one for _, distinct in coded.values() for one in distinct)
    for name, (codes, distinct) in coded.items():
        if (codes < 0).any():
            raise InputError(f"{rows_of(table, [codes.argmin()])}: {name!r} is empty.")
        yield clock.instants(distinct, name), codes
