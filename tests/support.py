"""Generated data and short ways to run it, shared by the tests."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import Capabilities, DirectModel, Forecast, Panel, Reconciler, hookimpl

QUANTILES = ["q0.1", "q0.5", "q0.9"]


def needs(*modules):
    """A mark that skips a test where an optional package is absent."""
    absent = [name for name in modules if find_spec(name) is None]
    return pytest.mark.skipif(bool(absent), reason=f"needs {', '.join(absent)}")


EVERY_BACKEND = needs(
    "manycast_chronos", "manycast_neuralforecast", "manycast_darts", "catboost", "prophet"
)


def seasonal(length, seed=0, season=12, level=100.0, swing=10.0, noise=1.0, start=0):
    steps = np.arange(start, start + length)
    wave = swing * np.sin(2 * np.pi * steps / season)
    return level + wave + np.random.default_rng(seed).normal(0, noise, length)


def table(series, freq="MS", end="2024-12-01"):
    """A long table with the columns id, date and y, whose series all stop at `end`."""
    frames = [
        pd.DataFrame(
            {"id": name, "date": pd.date_range(end=end, periods=len(y), freq=freq), "y": y}
        )
        for name, y in series.items()
    ]
    return pd.concat(frames, ignore_index=True)


def monthly(count=4, length=60):
    return table({f"s{i}": seasonal(length, i, level=100.0 + 20 * i) for i in range(count)})


def spec(model="naive", horizon=6, folds=0, data=None, **keys):
    """`model` is one model's name or entry, or a whole `models` section."""
    several = isinstance(model, dict) and "use" not in model
    backtest = {"folds": folds} | keys.pop("backtest", {})
    roles = {"id": "id", "time": "date", "target": "y"} | (data or {})
    models = model if several else {"m": model}
    keys.setdefault("executor", {"workers": 0})
    return {"data": roles, "horizon": horizon, "models": models, "backtest": backtest, **keys}


def run(frame, *args, future=None, plugins=(), **keys):
    return manycast.run(spec(*args, **keys), frame, future, plugins=plugins)


def of(frame, name, column="mean"):
    return frame.loc[frame["id"] == name, column].to_numpy()


def width(frame, name):
    return of(frame, name, "q0.9") - of(frame, name, "q0.1")


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


def plugin(**kinds):
    """A plugin that announces, for example, `models={"name": Class}`."""

    class Plugin:
        pass

    for kind, entries in kinds.items():
        hook = hookimpl((lambda found: lambda: found)(entries))
        setattr(Plugin, f"manycast_{kind}", staticmethod(hook))
    return Plugin()


def direct(function, **able):
    """A plugin whose model `custom` returns `function(history, future, task)`."""

    class Custom(DirectModel):
        def capabilities(self, task):
            return Capabilities(**able)

        def forecast(self, history, future, task):
            result = function(history, future, task)
            return result if isinstance(result, Forecast) else Forecast(result)

    return plugin(models={"custom": Custom})


class BottomUp(Reconciler):
    label: str

    def add_totals(self, history, future):
        total = history.last(history.lengths.max()).sum(axis=0)
        whole = Panel.of([*map(history.series, range(len(history))), total])
        keys = pd.DataFrame({"id": [*history.keys["id"], self.label]})
        origins = np.append(history.origins, history.origins[0])
        return replace(whole, keys=keys, origins=origins, calendar=history.calendar), future

    def reconcile(self, forecast, history, bounds):
        leaves = (forecast.mean[:-1], forecast.bands[:-1])
        return Forecast(
            *(np.concatenate([part, part.sum(axis=0, keepdims=True)]) for part in leaves)
        )
