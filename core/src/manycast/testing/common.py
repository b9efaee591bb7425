"""Generated data and assertions that the suites share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import manycast
from manycast import InputError, Run

Entry = str | Mapping[str, Any]
Plugins = Sequence[object]
HORIZON, LENGTH, SWING = 4, 48, 10.0
# As text these sort in another order than as numbers.
LEVELS = {"10": 100.0, "2": 300.0, "9": 200.0}
LAST_OBSERVED = pd.Timestamp("2023-10-01")


def sample_table() -> pd.DataFrame:
    """Three generated quarterly series with covariates of each kind, and rows for the horizon."""
    rng = np.random.default_rng(0)
    dates = pd.date_range(end="2024-10-01", periods=LENGTH + HORIZON, freq="QS")
    index = pd.MultiIndex.from_product([list(LEVELS), dates], names=["id", "date"])
    table = index.to_frame(index=False)
    table["price"], table["promo"], table["visits"] = rng.normal(size=(3, len(table)))
    table["size"] = table["id"].map(LEVELS) / 100
    wave = SWING * np.sin(table["date"].dt.quarter.to_numpy() * np.pi / 2)
    table["y"] = table["id"].map(LEVELS) + wave + rng.normal(0, 2, len(table))
    table["y"] = table["y"].where(table["date"] <= LAST_OBSERVED)
    return table


def run_on(table: pd.DataFrame, model: Entry, plugins: Plugins, **keys: Any) -> Run:
    data = {"id": "id", "time": "date", "target": "y", "bounds": [None, None]} | keys.pop(
        "data", {}
    )
    spec = {"data": data, "horizon": HORIZON, "models": {"subject": model}}
    # The checks watch what the model does, so it must really run, and in this process.
    spec |= {"backtest": {"folds": 0}, "executor": {"workers": 0}, "cache": False}
    return manycast.run(spec | keys, table, plugins=plugins, progress=False)


def require(holds: object, reason: str) -> None:
    if not holds:
        raise AssertionError(reason)


def require_close(found: ArrayLike, expected: ArrayLike, within: float, reason: str) -> None:
    one, other = np.asarray(found, float), np.asarray(expected, float)
    require(one.shape == other.shape, f"{reason}: shape {one.shape}, not {other.shape}")
    gap = np.abs(one - other).max()
    require(gap <= within, f"{reason}: off by {gap:.3g}, where {within:.3g} is allowed")


def with_misspelt_option(entry: Entry, key: str = "use") -> dict[str, Any]:
    return {**({key: entry} if isinstance(entry, str) else entry), "no_such_option": 1}


def require_refusal(spec: Mapping[str, Any], table: pd.DataFrame | None, plugins: Plugins) -> None:
    try:
        manycast.check(spec, table, plugins=plugins)
    except InputError as error:
        require("no_such_option" in str(error), f"the refusal does not name the option: {error}")
    else:
        raise AssertionError("an unknown option was accepted")
