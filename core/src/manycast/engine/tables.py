"""Results as tables, with the user's own id and time columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from manycast.contract.forecast import Forecast
from manycast.contract.panel import Panel
from manycast.data.read import Data
from manycast.engine.origins import Origin
from manycast.engine.plan import Plan
from manycast.engine.store import BacktestStore, Forecasts

NO_HISTORY = "no history: forecast from the other series' recent values"


def beside(keys: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Our columns after the user's. Where a name is taken, ours gains a leading underscore."""
    ours = {}
    for name, column in columns.items():
        while name in keys:
            name = f"_{name}"
        ours[name] = column
    return pd.concat([keys, pd.DataFrame(ours, index=keys.index)], axis=1)


def _points(data: Data, origin: Origin) -> pd.DataFrame:
    """The id and time columns for each series and delivered step."""
    ticks = origin.history.future_ticks(origin.task.horizon)[:, data.steps]
    rows = np.repeat(np.arange(len(ticks)), ticks.shape[1])
    table = origin.history.keys.iloc[rows].reset_index(drop=True)
    table[data.spec.time_column] = data.styled_times(ticks.ravel())
    return table


def _values(data: Data, forecast: Forecast, plan: Plan) -> dict[str, Any]:
    arrays = [forecast.mean, *np.moveaxis(forecast.bands, -1, 0)]
    columns = zip(plan.spec.forecast_columns, arrays, strict=True)
    return {name: array[:, data.steps].ravel() for name, array in columns}


def history_table(data: Data, history: Panel, keys: pd.DataFrame) -> pd.DataFrame:
    """Make a table of the history: the id and time columns, and `actual`."""
    table = keys.iloc[np.repeat(np.arange(len(history)), history.lengths)].reset_index(drop=True)
    table[data.spec.time_column] = data.styled_times(history.ticks())
    return beside(table, {"actual": history.values})


def forecast_table(data: Data, origin: Origin, forecast: Forecast, plan: Plan) -> pd.DataFrame:
    """Make the forecast's table: the id and time columns, `mean` and the quantiles."""
    return beside(_points(data, origin), _values(data, forecast, plan))


def paths_table(data: Data, origin: Origin, forecast: Forecast) -> pd.DataFrame | None:
    """The forecast table's rows, with a column per sample path."""
    if forecast.paths is None:
        return None
    columns = forecast.paths[:, data.steps].reshape(-1, forecast.paths.shape[-1]).T
    named = {f"path{number}": column for number, column in enumerate(columns, 1)}
    return beside(_points(data, origin), named)


def backtest_table(
    data: Data, keys: pd.DataFrame, store: BacktestStore, plan: Plan
) -> pd.DataFrame:
    """Make a table of every model's forecasts in every fold, beside the actual values."""
    steps, names = np.arange(plan.task.horizon)[data.steps] + 1, plan.spec.forecast_columns
    # A block of rows for each fold and model. The table is made once, since folds may be many.
    blocks: list[dict[str, Any]] = []
    for fold, results in zip(store.folds, store.results, strict=True):
        actual = fold.outcomes.actual[:, data.steps].ravel()
        shared: dict[str, Any] = {"row": fold.origin.rows, "origin": fold.origin.history.origins}
        shared |= {"fold": fold.outcomes.fold, "actual": actual}
        for name, result in results.items():
            model = np.full(len(fold.origin.rows), name, object)
            blocks.append(shared | {"model": model} | _values(data, result.forecast, plan))

    def joined(key: str, times: int = len(steps)) -> Any:
        return np.concatenate([steps[:0], *(block[key] for block in blocks)]).repeat(times)

    origins, ahead = joined("origin"), np.tile(steps, len(joined("row", 1)))
    points = keys.iloc[joined("row")].reset_index(drop=True)
    points[data.spec.time_column] = data.styled_times(origins + ahead * data.history.calendar.step)
    columns = {key: joined(key) for key in ("model", "fold")}
    columns |= {"origin": data.styled_times(origins), "step": ahead}
    return beside(points, columns | {key: joined(key, 1) for key in ("actual", *names)})


def series_table(
    data: Data, origin: Origin, forecasts: Forecasts, plan: Plan, new: list[int]
) -> pd.DataFrame:
    """What forecast each series, and why. `new` ones were not there to be fitted on."""
    history = data.history
    status = np.where(data.stopped, "stopped", "ok").astype(object)
    model = np.where(data.stopped, "", plan.delivered).astype(object)
    note = np.full(len(history), "", object)

    def stand_in(name: str, row: int) -> str:
        while row in forecasts[name].forecast.failures and (after := plan.nodes[name].fallback):
            name = after
        return name

    def sources(name: str, row: int) -> set[str]:
        """The models, other than blends, that did forecast the series."""
        node = plan.nodes[stand_in(name, row)]
        if node.members:
            return set().union(*(sources(member, row) for member in node.members))
        return set() if row in forecasts[node.name].forecast.failures else {node.name}

    for node in plan.feeding():
        if node.name in forecasts[plan.delivered].left_out:
            continue
        for row, reason in forecasts[node.name].forecast.failures.items():
            index, used = origin.rows[row], stand_in(node.name, row)
            status[index] = "fallback"
            if node.name == plan.delivered:
                model[index] = used
            remark = f"{node.name} fell back to {used} ({reason})"
            note[index] += f"; {remark}" if note[index] else remark

    empty = history.observed == 0
    status[new] = "new"
    note[empty] = np.where(data.stopped[empty], "no value in this table", NO_HISTORY)
    model[empty & ~data.stopped] = "peers"
    for row in np.flatnonzero(origin.history.observed == 0).tolist():
        if makers := sorted(sources(plan.delivered, row)):
            model[origin.rows[row]] = stand_in(plan.delivered, row)
            note[origin.rows[row]] = f"no history: forecast by {', '.join(makers)}"
    silence = history.silence()
    ended = np.flatnonzero(data.stopped & ~empty)
    last = history.origins[ended] - silence[ended].astype(np.int64) * history.calendar.step
    labels = {tick: history.calendar.label(tick) for tick in np.unique(last)}
    note[ended] = [f"last observed at {labels[tick]}" for tick in last]
    note[list(data.remarks)] = list(data.remarks.values())
    return beside(history.keys, {"status": status, "model": model, "note": note})
