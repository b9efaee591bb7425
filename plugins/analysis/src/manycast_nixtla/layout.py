"""Converting a run's tables to the columns `unique_id`, `ds`, `cutoff`, `y` and one per model."""

from __future__ import annotations

from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd

from manycast import InputError, Run, Spec
from manycast_analysis.keys import key_columns, labels

_RESERVED = "unique_id", "ds", "cutoff", "y"
_ESCAPES = str.maketrans({"%": "%25", "/": "%2F", "=": "%3D"})


def to_nixtla(
    run: Run,
    table: object = None,
    *,
    point: Literal["mean", "median"] = "mean",
    totals: bool = True,
) -> Any:
    """Convert a table to the layout that Nixtla's utilsforecast scores and plots.

    `table` is the run's forecast by default. It may also be what `run.predict` returns,
    `run.backtest`, `run.history`, or your own table or file of history. A Polars or Arrow table
    gives one of the same kind. `point` chooses what a model's own column holds, and each pair of
    quantiles such as 0.1 and 0.9 becomes `MODEL-lo-80` and `MODEL-hi-80`. With `totals=False`, the
    totals of a hierarchy are left out.

    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "units": range(30)})
    >>> run = manycast.run({"horizon": 2, "models": {"line": "drift"}}, sales)
    >>> list(run.to_nixtla().columns)
    ['unique_id', 'ds', 'line', 'line-lo-80', 'line-hi-80']
    """
    suffixes, library = _suffixes(run.spec, point), type(table).__module__.partition(".")[0]
    frames = None
    if library in run.registry.entries("frame"):
        frames = run.registry.get("frame", library, "table")
    given = frames.to_pandas(table) if frames else run.forecast if table is None else table
    if not isinstance(given, pd.DataFrame | str | PathLike):
        raise InputError(f"table: give a table or a file; got {type(table).__name__}.")
    if not isinstance(given, pd.DataFrame) or not _is_result(given, run):
        given = run.on(given, needs_future=False).actuals()
    result = _converted(given, run, suffixes, totals)
    if frames is None:
        return result
    return frames.like(table)(result)


def _is_result(table: pd.DataFrame, run: Run) -> bool:
    """Whether it is one of manycast's tables, and not the user's data."""
    spec = run.spec
    keys = [*key_columns(run.forecast, spec), spec.data.time_column]
    if not set(keys) <= set(table.columns):
        return False
    own = _own_columns(table, keys)
    is_history = list(own) == ["actual"]
    return is_history or own.keys() >= set(spec.forecast_columns)


def _own_columns(table: pd.DataFrame, keys: list[str]) -> dict[str, pd.Series[Any]]:
    """manycast's columns by their plain names. One gains an underscore where a key has its name."""
    return {str(name).lstrip("_"): table[name] for name in table if name not in keys}


def _suffixes(spec: Spec, point: str) -> dict[str, str]:
    """For each of Nixtla's endings of a model's name, the forecast's column that it holds."""
    if point not in ("mean", "median"):
        raise InputError(f"point: must be 'mean' or 'median'; got {point!r}.")
    if point == "median" and 0.5 not in spec.quantiles:
        raise InputError("point: the run has no median. Add 0.5 to the spec's `quantiles`.")
    lows = [low for low in spec.quantiles if low < 0.5 and round(1 - low, 12) in spec.quantiles]
    widths = {low: f"{100 - 200 * low:.10g}" for low in lows}
    return (
        {"": "mean" if point == "mean" else "q0.5"}
        | {f"-lo-{widths[low]}": f"q{low}" for low in lows}
        | {f"-hi-{widths[low]}": f"q{round(1 - low, 12)}" for low in reversed(lows)}
    )


def _converted(
    table: pd.DataFrame, run: Run, suffixes: dict[str, str], totals: bool
) -> pd.DataFrame:
    spec, keys = run.spec, key_columns(run.forecast, run.spec)
    is_total = _is_total(table, run, keys)
    if not totals:
        table, is_total = table[~is_total], is_total[~is_total]
    table = table.reset_index(drop=True)
    own = _own_columns(table, [*keys, spec.data.time_column])
    ids = _unique_ids(table, run, keys, is_total)
    points = pd.DataFrame({"unique_id": ids, "ds": _times(table[spec.data.time_column])})
    if "mean" not in own:
        return points.assign(y=own["actual"]).dropna(subset="y", ignore_index=True)
    values = pd.DataFrame({suffix: own[column] for suffix, column in suffixes.items()})
    if not own.keys() >= {"model", "origin", "actual"}:
        return points.join(values.add_prefix(_column_name(spec.delivered_name)))
    points = points.assign(cutoff=_times(own["origin"]), y=own["actual"])
    # utilsforecast would count a point with no actual value as a miss.
    scored = points["y"].notna()
    index = pd.MultiIndex.from_frame(points[scored])
    values, models = values[scored].set_axis(index), own["model"][scored].to_numpy()
    blocks = [values[models == name].add_prefix(_column_name(name)) for name in pd.unique(models)]
    if not blocks:
        raise InputError("table: this backtest has no actual values. Give the spec some folds.")
    wide = pd.concat(blocks, axis=1).reset_index()
    return wide.sort_values(["unique_id", "cutoff", "ds"], ignore_index=True)


def _column_name(model: str) -> str:
    return f"_{model}" if model in _RESERVED else model


def _is_total(table: pd.DataFrame, run: Run, keys: list[str]) -> Any:
    """Flag the rows of a hierarchy's totals. A run's table of series starts with a leaf."""
    if not run.spec.reconcile or not set(keys) <= set(table.columns):
        return np.zeros(len(table), bool)
    if level := _level_column(run, keys):
        return (table[level] != run.series[level].iloc[0]).to_numpy(bool)
    return table[keys].isna().any(axis=1).to_numpy(bool)


def _level_column(run: Run, keys: list[str]) -> str | None:
    theirs = *(run.spec.data.id or ()), *run.spec.data.static
    return next((key for key in keys if key.lstrip("_") == "level" and key not in theirs), None)


def _unique_ids(table: pd.DataFrame, run: Run, keys: list[str], is_total: Any) -> Any:
    """Name a leaf by its ids, as `north/7`, and a total by what it sums, as `region=north`."""
    ids = list(run.spec.data.id or ())
    if len(ids) == 1 and not run.spec.reconcile:
        return table[ids[0]]
    if not ids:
        return np.full(len(table), run.spec.data.target_column, object)
    columns = [key for key in keys if key in table and key != _level_column(run, keys)]
    # Each series is named once, since a backtest repeats it many times.
    groups = table.groupby([is_total, *columns], sort=False, dropna=False, observed=True)
    codes = groups.ngroup().to_numpy()
    first = np.unique(codes, return_index=True)[1]
    texts = {key: labels(table[key].iloc[first]) for key in columns}
    is_taken = len(ids) == 1 and "total" in labels(run.series[ids[0]])

    def name(row: int) -> str:
        own = {key: text[row].translate(_ESCAPES) for key, text in texts.items()}
        if not is_total[first[row]]:
            return "/".join(own[key] for key in ids)
        named = (f"{key}={own[key]}" for key in columns if pd.notna(table[key].iloc[first[row]]))
        return "/".join(named) or ("_total" if is_taken else "total")

    return np.array([name(row) for row in range(len(first))], object)[codes]


def _times(column: pd.Series[Any]) -> pd.Series[Any]:
    """Nixtla's libraries take timestamps or whole numbers, and no periods or dates."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if pd.api.types.is_numeric_dtype(column):
        return column
    # Polars joins only times of one unit.
    return pd.to_datetime(column).dt.as_unit("us")
