"""The spec's `lead_time`: demand until the next delivery, and the stock that covers it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from manycast import Floats, InputError, Options, Section, Workbench, pluralize, suggest
from manycast_analysis.values import beside
from manycast_planning.dependence import Dependence
from manycast_planning.nodes import Matrix, Nodes, shared_value
from manycast_planning.sum_backtest import SumBacktest, held, saved_calibration
from manycast_planning.sums import Calibration, Sums


def _number_or_name(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float | str | None):
        raise ValueError(f"give a number, or the name of a static column; got {value!r}.")
    return value


class LeadTime(Options):
    """Demand over a lead time. A number or a column's name alone stands for `steps`."""

    steps: Annotated[float | str, BeforeValidator(_number_or_name)]
    """The number of steps to sum, or a static column that gives each series'."""
    service_level: Annotated[float | str | None, BeforeValidator(_number_or_name)] = None
    """The chance of not running out, such as 0.95, or a static column of them."""


class LeadTimeSection(Section[Workbench]):
    """The mean and quantiles of each series' sum over its lead time."""

    at_predict = True

    lead_time: Annotated[
        LeadTime, BeforeValidator(lambda one: one if isinstance(one, dict) else {"steps": one})
    ]

    def check(self, bench: Workbench) -> None:
        steps, horizon = self._each("steps", bench), bench.spec.horizon
        self._refuse("steps", ~(steps > 0), "and must be above zero", bench)
        # `predict` may be asked for fewer steps than the run, and then leaves such series out.
        horizon = bench.run.spec.horizon if bench.run else horizon
        beyond = f"which is beyond the horizon of {pluralize(horizon, 'step')}. Forecast further"
        self._refuse("steps", steps > horizon, beyond, bench)
        if self.lead_time.service_level is None:
            return
        level = self._each("service_level", bench)
        within = "and must lie between 0 and 1, as 0.95 does"
        self._refuse("service_level", ~((level > 0) & (level < 1)), within, bench)
        if len(levels := bench.spec.quantiles) == 1 and abs(levels[0] - 0.5) < 0.2:
            raise InputError(
                "lead_time.service_level: safety stock is set from the forecast's spread, which "
                "the median alone does not give. Add a level such as 0.9 to `quantiles`."
            )

    def backtest(self, bench: Workbench) -> tuple[pd.DataFrame, Sequence[str]] | None:
        record = SumBacktest.of(bench, lambda summing: [self._weights(bench, summing)])
        if record is None:
            return None
        table, asked = record.table(bench.spec.quantiles), self.lead_time.service_level
        count = f"{len(record.actual):,} lead times in the backtest"
        if asked is None:
            level = bench.spec.quantiles[-1]
            share = table.set_index("quantile")["achieved"][level]
            return table, [f"The {level:g} quantile of demand held in {share:.1%} of {count}."]
        levels = self._of_nodes("service_level", bench, record.summing)
        stock = record.forecasts(lambda sums, own, rows: _order_up_to(sums, own, levels[rows]))
        target, achieved = levels[record.series].mean().round(12), held(record.actual, stock).mean()
        note = f"The service level achieved was {achieved:.1%} of {count}, against {target:.1%}."
        return table.assign(service_level=target, service_achieved=achieved), [note]

    def results(self, bench: Workbench) -> tuple[pd.DataFrame, Sequence[str]]:
        nodes, spec = Nodes.of(bench), bench.spec
        weights = self._weights(bench, nodes.summing)
        rows = np.flatnonzero(nodes.active & weights.any(axis=1))
        notes = []
        if lacking := int(nodes.active.sum()) - len(rows):
            why = "it is beyond this horizon, or differs among a total's parts"
            notes.append(f"No demand over a lead time for {pluralize(lacking, 'series')}: {why}.")
        summing, weights, season = (
            nodes.summing[rows],
            weights[rows],
            (spec.data.seasons or (1,))[0],
        )
        dependence = Dependence.of(bench.history, summing, season, weights)
        sums = Sums.of(nodes.values[rows], weights, dependence, spec)
        calibration = saved_calibration(bench, "lead_time")
        values = sums.mean, *sums.quantiles(spec.quantiles, calibration).T
        columns: dict[str, Any] = dict(zip(spec.forecast_columns, values, strict=True))
        if self.lead_time.service_level is not None:
            levels = self._of_nodes("service_level", bench, summing)
            stock = _order_up_to(sums, calibration, levels)
            columns |= {"steps": weights.sum(axis=1), "service_level": levels}
            columns |= {"safety_stock": stock - sums.mean, "order_up_to": stock}
        return beside(nodes.keys.iloc[rows].reset_index(drop=True), columns), notes

    def _weights(self, bench: Workbench, summing: Matrix) -> Floats:
        """Each step's share in each row's lead time, as (row, step). A row with none has zeros."""
        steps, horizon = self._of_nodes("steps", bench, summing), bench.spec.horizon
        usable = steps <= horizon
        if self.lead_time.service_level is not None:
            usable &= ~np.isnan(self._of_nodes("service_level", bench, summing))
        return np.clip(np.where(usable, steps, 0)[:, None] - np.arange(horizon), 0, 1)

    def _of_nodes(self, key: str, bench: Workbench, summing: Matrix) -> Floats:
        """A total has the value that its series share, if they do."""
        if not isinstance(value := getattr(self.lead_time, key), str):
            return np.full(summing.shape[0], value)
        going = np.flatnonzero(~bench.stopped)
        return shared_value(summing[:, going], self._each(key, bench)[going])

    def _each(self, key: str, bench: Workbench) -> Floats:
        value, history = getattr(self.lead_time, key), bench.history
        if not isinstance(value, str):
            return np.full(len(history), value)
        numeric = history.static.keys() - history.categories.keys()
        if value not in numeric:
            raise InputError(
                f"lead_time.{key}: {value!r} is not a static column of numbers. List it under "
                f"`data.static`. {suggest(value, numeric) if numeric else ''}".strip()
            )
        return history.static[value]

    def _refuse(self, key: str, wrong: Any, fault: str, bench: Workbench) -> None:
        if len(rows := np.flatnonzero(wrong & ~bench.stopped)):
            name, value = getattr(self.lead_time, key), self._each(key, bench)[rows[0]]
            whose = f"{name!r} of {bench.history.name(rows[0])}" if isinstance(name, str) else "it"
            shown = "empty" if np.isnan(value) else f"{value:g}"
            raise InputError(f"lead_time.{key}: {whose} is {shown}, {fault}.")


def _order_up_to(sums: Sums, calibration: Calibration, levels: Floats) -> Floats:
    """Each sum's quantile at its own service level, as (sum,)."""
    stock = np.empty(len(levels))
    order = np.argsort(levels)
    distinct, starts = np.unique(levels[order], return_index=True)
    for level, rows in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
        stock[rows] = sums.take(rows).quantiles([level], calibration)[:, 0]
    return stock
