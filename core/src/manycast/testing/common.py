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
COVARIATES = {"known": ["price", "promo"], "past": ["visits"], "static": ["size"]}


def sample_table() -> pd.DataFrame:
    """Generate three quarterly series with covariates of each kind, and rows for the horizon."""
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


def spec_for(model: Entry, **keys: Any) -> dict[str, Any]:
    """Make a spec for the sample table, with one model named `subject` and no covariates."""
    data = {"id": "id", "time": "date", "target": "y", "known": [], "bounds": [None, None]}
    spec = {"data": data | keys.pop("data", {}), "horizon": HORIZON, "models": {"subject": model}}
    # The checks watch what the model does, so it must really run, and in this process.
    return spec | {"backtest": {"folds": 0}, "executor": {"workers": 0}, "cache": False} | keys


def run_on(table: pd.DataFrame, model: Entry, plugins: Plugins, **keys: Any) -> Run:
    """Run one model on a table."""
    return manycast.run(spec_for(model, **keys), table, plugins=plugins, progress=False)


def require(holds: object, reason: str) -> None:
    """Fail a check with this reason, unless the condition holds."""
    if not holds:
        raise AssertionError(reason)


def require_close(found: ArrayLike, expected: ArrayLike, within: float, reason: str) -> None:
    """Fail a check unless two arrays have one shape, and differ by at most `within`."""
    one, other = np.asarray(found, float), np.asarray(expected, float)
    require(one.shape == other.shape, f"{reason}: shape {one.shape}, not {other.shape}")
    gap = np.abs(one - other).max()
    require(gap <= within, f"{reason}: off by {gap:.3g}, where {within:.3g} is allowed")


def require_near_levels(run: Run) -> None:
    """Fail a check unless each series' forecast is near that series' level."""
    levels = run.forecast["id"].map(LEVELS)
    require_close(run.forecast["mean"], levels, 45, "a forecast is far from its series")


def with_misspelt_option(entry: Entry) -> dict[str, Any]:
    """Add to an entry an option that nothing takes."""
    return {**({"use": entry} if isinstance(entry, str) else entry), "no_such_option": 1}


def require_refusal(spec: Mapping[str, Any], table: pd.DataFrame | None, plugins: Plugins) -> None:
    """Fail a check unless the spec is refused, in a message that names the misspelt option."""
    try:
        manycast.check(spec, table, plugins=plugins)
    except InputError as error:
        require("no_such_option" in str(error), f"the refusal does not name the option: {error}")
    else:
        raise AssertionError("an unknown option was accepted")
