"""One forecast as a sum: over the models behind it, and over its drivers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from manycast import Floats, InputError, Ints, Run, Workbench, listing, pluralize
from manycast_explain.account import account_of
from manycast_explain.naming import (
    Selection,
    aligned,
    chosen_rows,
    covariate_name,
    number,
    places_for,
)
from manycast_files.lookup import Clock

Driver = tuple[str, str]

_KINDS = ("history", "covariate", "adjustment", "unattributed")
# What is left of a sum, as a share of its parts, is rounding below this.
_ROUNDING = 1e-9
_MOST_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A forecast by model and by driver. At each time, each table sums to its mean."""

    forecast: pd.DataFrame
    """`time` and `mean`."""
    drivers: pd.DataFrame
    """`time`, `driver`, `kind` and `contribution`."""
    members: pd.DataFrame
    """`time`, `model`, `within`, `instead_of`, `weight`, `forecast` and `contribution`."""
    heading: str

    def __repr__(self) -> str:
        time, mean = self.forecast["time"].iloc[0], self.forecast["mean"].iloc[0]
        drivers, members = (one[one["time"] == time] for one in (self.drivers, self.members))
        places = places_for(max(abs(mean), drivers["contribution"].abs().max()))
        lines = [f"{self.heading} is {number(mean, places)}.", "", "What makes it up:"]
        lines += aligned([*_driver_lines(drivers, places), ("forecast", number(mean, places))])
        lines += ["", "Which models it comes from:"]
        header = "model", "weight", "its forecast", "contribution"
        lines += aligned([header, *_member_lines(members, places)])
        lines += ["", "These are the models' reasons, not proof of cause."]
        if (drivers["kind"] == "unattributed").any():
            lines.append("What is not split may hold level, season, and past or static covariates.")
        return "\n".join(lines)


def explain(
    run: Run, data: object, series: Selection = None, at: object = None, future: object = None
) -> Explanation:
    """Split the forecast from `data`, at one time or at every step. Several series are summed."""
    return explanation_of(run.on(data, future), series, at)


def explanation_of(
    bench: Workbench, series: Selection, at: object, prefix: str = ""
) -> Explanation:
    """Split a forecast by model and by driver. `prefix` precedes option names in errors."""
    rows = _rows(bench, series, prefix)
    ticks = bench.history.take(rows[:1]).future_ticks(bench.future.horizon)[0]
    steps = bench.spec.steps.start + _steps(bench, ticks[bench.spec.steps], at, f"{prefix}at")
    times, account = bench.times(ticks[steps]), account_of(bench, rows)

    def summed(array: Floats) -> Floats:
        return np.asarray(array[:, steps].sum(axis=0))

    noise = _ROUNDING * summed(sum((np.abs(one.mean) for one in account.shares), abs(account.mean)))
    drivers: dict[Driver, Floats] = {}

    def add(kind: str, name: str, part: Floats) -> None:
        name = covariate_name(bench, name) if kind == "covariate" else name
        drivers[kind, name] = drivers.get((kind, name), 0) + summed(part)

    labels = _labels([(share.model, share.drivers) for share in account.shares])
    members: list[dict[str, Any]] = []
    for share in account.shares:
        for (kind, name), part in share.drivers.items():
            add(kind, labels.get((kind, name), name), share.weight * part)
        rest = share.mean - sum(share.drivers.values())
        add(
            "unattributed",
            f"{share.model}: {'the rest' if share.drivers else 'all'}, not split",
            share.weight * rest,
        )
        members.append(
            {
                "model": share.model,
                "within": " > ".join(share.within),
                "instead_of": share.instead_of,
                "weight": summed(share.weight) / len(rows),
                "forecast": summed(share.mean * share.weight.any(axis=1, keepdims=True)),
                "contribution": summed(share.weight * share.mean),
            }
        )
    changes = {"kept within bounds": account.bounds, "reconciling with totals": account.reconciling}
    for name, change in changes.items():
        add("adjustment", name, change)
        if (np.abs(summed(change)) > noise).any():
            blank = {"within": "", "instead_of": "", "weight": np.nan, "forecast": np.nan}
            members.append({"model": f"({name})", **blank, "contribution": summed(change)})

    ordered = sorted(drivers.items(), key=lambda one: (_rank(one[0][0]), -np.abs(one[1]).sum()))
    kept: list[dict[str, Any]] = [
        {"driver": name, "kind": kind, "contribution": part}
        for (kind, name), part in ordered
        if kind == "covariate" or (np.abs(part) > noise).any()
    ] or [{"driver": "recent level and trend", "kind": "history", "contribution": 0.0}]
    history = bench.history
    subject = history.name(rows[0]) if len(rows) == 1 else f"the sum of {len(rows):,} series"
    return Explanation(
        pd.DataFrame({"time": times, "mean": summed(account.mean)}),
        _by_time(times, kept),
        _by_time(times, members),
        f"The forecast for {subject} at {history.calendar.label(ticks[steps[0]])}",
    )


def _labels(shares: list[tuple[str, Mapping[Driver, Floats]]]) -> dict[Driver, str]:
    """A part of the history that only some models have says which, lest it seem to be all."""
    owners: dict[Driver, dict[str, None]] = {}
    for model, drivers in shares:
        for key in drivers:
            owners.setdefault(key, {})[model] = None
    every = len({model for model, _ in shares})
    return {
        (kind, name): f"{name} ({listing(list(models))})"
        for (kind, name), models in owners.items()
        if kind != "covariate" and len(models) < every
    }


def _rank(kind: str) -> int:
    return _KINDS.index(kind) if kind in _KINDS else len(_KINDS)


def _rows(bench: Workbench, series: Selection, prefix: str) -> Ints:
    history, place = bench.history, f"{prefix}series"
    rows = chosen_rows(bench, series, place)
    if series is None and len(rows) > 1:
        example = ",".join(f"{name}={history.keys[name].iloc[rows[0]]}" for name in history.keys)
        raise InputError(
            f"{place}: there are {len(rows):,} series. Name one, such as {example!r}, or ask for "
            f"their sum with `{'--total' if prefix else 'series={}'}`."
        )
    if np.ptp(history.origins[rows]):
        raise InputError(f"{place}: those series end at different times. Name one of them.")
    return rows


def _steps(bench: Workbench, ticks: Ints, at: object, place: str) -> Ints:
    if at is None:
        return np.arange(len(ticks))
    tick, label = Clock.of(bench).tick_at(at, place), bench.history.calendar.label
    if tick not in ticks:
        raise InputError(
            f"{place}: {label(tick)} is not forecast. Choose a time from {label(ticks[0])} to "
            f"{label(ticks[-1])}."
        )
    return np.flatnonzero(ticks == tick)


def _by_time(times: pd.Index[Any], entries: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.concat([pd.DataFrame({"time": times, **entry}) for entry in entries])
    return table.sort_index(kind="stable").reset_index(drop=True)


def _driver_lines(drivers: pd.DataFrame, places: int) -> Iterator[tuple[str, str]]:
    """Covariates beyond the largest few share a line."""
    sizes = drivers["contribution"].abs().where(drivers["kind"] == "covariate")
    small = sizes.rank(ascending=False, method="first") > _MOST_SHOWN
    for name, part in drivers.loc[~small, ["driver", "contribution"]].itertuples(index=False):
        yield name, number(part, places, "+")
    if small.any():
        rest = drivers["contribution"][small].sum()
        yield pluralize(int(small.sum()), "other covariate"), number(rest, places, "+")


def _member_lines(members: pd.DataFrame, places: int) -> Iterator[tuple[str, ...]]:
    row: Mapping[Any, Any]
    for row in members.to_dict("records"):
        name, inner = row["model"], row["within"].partition(" > ")[2]
        name += f", in {inner}" if inner else ""
        name += f", standing in for {row['instead_of']}" if row["instead_of"] else ""
        own = [f"{row['weight']:.0%}", number(row["forecast"], places)]
        yield (
            name,
            *(["", ""] if np.isnan(row["weight"]) else own),
            number(row["contribution"], places),
        )
