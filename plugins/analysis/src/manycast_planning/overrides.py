"""The spec's `overrides`: a planner's changes to the forecast, beside the model's own figures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, cast

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, PrivateAttr

from manycast import Floats, InputError, Run, Section, Workbench, pluralize
from manycast_analysis.keys import positions
from manycast_analysis.values import beside, number, own_name
from manycast_files.lookup import Clock
from manycast_planning.disaggregation import disaggregated, moved
from manycast_planning.nodes import Nodes
from manycast_planning.override_entries import APPLIED, Override, Placed, placed

_COLUMNS = "series", "from", "to", "kind", "value", "reason", "status", "model_mean", "mean"
_LENGTHS = {
    "hour": pd.Timedelta(hours=1),
    "day": pd.DateOffset(days=1),
    "week": pd.DateOffset(days=7),
    "month": pd.DateOffset(months=1),
    "quarter": pd.DateOffset(months=3),
    "year": pd.DateOffset(months=12),
}


class Overrides(Section[Workbench]):
    """Changes to the delivered forecast: entries, or files of them."""

    at_predict = True

    overrides: Annotated[
        tuple[str | dict[str, Any], ...],
        BeforeValidator(
            lambda one: one if isinstance(one, list | tuple) else [one],
            json_schema_input_type=tuple[str | Override, ...],
        ),
    ]
    _placed: list[Placed] | None = PrivateAttr(None)

    def inputs(self) -> Sequence[str]:
        return [one for one in self.overrides if isinstance(one, str)]

    def check(self, bench: Workbench) -> list[dict[str, Any]]:
        ones = np.ones((len(bench.history), bench.spec.horizon))
        disaggregated(ones, self._applied(bench), _floors(bench))
        entries = (one.override for one in self._all(bench))
        return [
            one.model_dump(mode="json", by_alias=True, exclude_defaults=True) for one in entries
        ]

    def adjust(self, bench: Workbench) -> Run:
        run, nodes, overrides = cast(Run, bench.run), Nodes.of(bench), self._applied(bench)
        count, columns, floors = len(bench.history), bench.spec.forecast_columns, _floors(bench)
        if not np.diff(nodes.summing.indptr)[nodes.active].all():
            raise InputError(
                "overrides: this reconciler's totals do not say which series they sum."
            )
        model = nodes.values[..., 0]
        own = disaggregated(model[:count], overrides, floors)
        change = nodes.summing @ (own - model[:count])
        final = np.where(change == 0, model, nodes.summing @ own)
        floors = np.where(nodes.summing @ np.isinf(floors) > 0, -np.inf, 0)
        reasons = np.where(change == 0, "", "through its parts").astype(object)
        reasons[:count] = ""
        for one in overrides:
            cells = reasons[one.rows, one.steps]
            reasons[one.rows, one.steps] = (
                np.where(cells == "", "", cells + "; ") + one.override.reason
            )

        before, after = model[nodes.active].ravel(), final[nodes.active].ravel()
        lowest = floors[nodes.active].repeat(bench.spec.horizon)
        forecast = run.forecast.assign(mean=after)
        forecast[columns[1:]] = moved(forecast[columns[1:]].to_numpy(), before, after, lowest)
        added = {"model_mean": before, "override": reasons[nodes.active].ravel()}
        run = replace(run, forecast=beside(forecast, added))
        if run.paths is not None:
            run = replace(run, paths=_moved_paths(run.paths, nodes, before, after, lowest))
        if run.temporal is not None and len(run.temporal):
            run = replace(run, temporal=_moved_periods(run.temporal, bench, nodes, change, floors))
        return run

    def results(self, bench: Workbench) -> tuple[pd.DataFrame, Sequence[str]]:
        nodes, forecast = Nodes.of(bench), cast(Run, bench.run).forecast
        final, model = nodes.values[..., 0], np.zeros(nodes.values.shape[:2])
        name = own_name("model_mean", [*nodes.keys, bench.spec.data.time_column])
        model[nodes.active] = forecast[name].to_numpy().reshape(-1, bench.spec.horizon)
        rows = []
        for each in self._all(bench):
            one, cells = each.override, (each.rows, each.steps)
            sums = [
                own[cells].sum() if each.status == APPLIED else np.nan for own in (model, final)
            ]
            written = one.subject, one.start, each.end, one.kind, getattr(one, one.kind), one.reason
            rows.append([*written, each.status, *sums])
        statuses = Counter(one.status for one in self._all(bench))
        count, notes = len(bench.history), []
        if applied := statuses.pop(APPLIED, 0):
            old, new = model[:count].sum(), final[:count].sum()
            share = f" ({(new - old) / old:+.1%})" if old > 0 else ""
            notes.append(
                f"{pluralize(applied, 'override')} changed the forecast by "
                f"{number(new - old, '+')}{share}. The column model_mean has the model's own."
            )
        for status, times in statuses.items():
            first = next(one.override for one in self._all(bench) if one.status == status)
            count_of = pluralize(times, "override")
            notes.append(
                f"Not applied ({status}): {count_of}, such as {first.reason!r} for {first.subject}."
            )
        return pd.DataFrame(rows, columns=_COLUMNS), notes

    def _all(self, bench: Workbench) -> list[Placed]:
        if self._placed is None:
            self._placed = list(placed(self.overrides, bench))
        return self._placed

    def _applied(self, bench: Workbench) -> list[Placed]:
        return [one for one in self._all(bench) if one.status == APPLIED]


def _floors(bench: Workbench) -> Floats:
    """Zero for the series that cannot be negative, and else minus infinity, as (series,)."""
    history, bounds = bench.history, bench.spec.data.bounds
    is_signed = history.reduce(np.fmin, history.values) < 0
    if bounds:
        is_signed[:] = bounds[0] is None or bounds[0] < 0
    return np.where(is_signed, -np.inf, 0)


def _moved_paths(
    table: pd.DataFrame, nodes: Nodes, before: Floats, after: Floats, floors: Floats
) -> pd.DataFrame:
    """Each series' paths follow its mean, and a total's are the sums of its series'."""
    names, count = table.columns[len(nodes.keys.columns) + 1 :], nodes.summing.shape[1]
    paths = moved(table[names].to_numpy(), before, after, floors)
    going = np.flatnonzero(nodes.active[:count])
    leaves = paths.reshape(int(nodes.active.sum()), -1)[: len(going)]
    paths = (nodes.summing[nodes.active][:, going] @ leaves).reshape(paths.shape)
    return pd.concat([table.drop(columns=names), pd.DataFrame(paths, table.index, names)], axis=1)


def _moved_periods(
    table: pd.DataFrame, bench: Workbench, nodes: Nodes, change: Floats, floors: Floats
) -> pd.DataFrame:
    """Add the change in each period's steps to the totals of `reconcile.temporal`."""
    time, period, observed = table.columns[len(nodes.keys.columns) :][:3]
    clock, times = Clock.of(bench), bench.history.calendar.times(nodes.ticks[0])
    rows, added = positions(nodes.keys, table, list(nodes.keys.columns)), np.zeros(len(table))
    for name, start in table[[period, time]].drop_duplicates().to_numpy():
        own = np.flatnonzero((table[period] == name) & (table[time] == start))
        first, length = clock.instants(pd.Index([start]), "temporal")[0], _LENGTHS[name]
        added[own] = change[rows[own]][:, (times >= first) & (times < first + length)].sum(axis=1)
    columns, seen = bench.spec.forecast_columns[1:], table[observed].to_numpy()[:, None]
    rest = table["mean"].to_numpy() - seen[:, 0]
    table = table.assign(mean=table["mean"] + added)
    bands = seen + moved(table[columns].to_numpy() - seen, rest, rest + added, floors[rows])
    table[columns] = np.where(added[:, None] == 0, table[columns], bands)
    return table
