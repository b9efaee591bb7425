from dataclasses import replace

import numpy as np
import pytest

from manycast import Future, Panel, Task
from manycast_statsforecast import manycast_models


@pytest.fixture
def monthly():
    """Makes a series with a level near 110, a trend, a season of 12 and noise of deviation 2."""

    def make(length=60, seed=0):
        time = np.arange(length)
        noise = np.random.default_rng(seed).normal(0, 2, length)
        return 100 + 0.3 * time + 10 * np.sin(2 * np.pi * time / 12) + noise

    return make


@pytest.fixture
def task():
    return Task(6, seasons=(12,))


@pytest.fixture
def model():
    """Configures a model by the library's class name, through the plugin's hook."""
    return lambda name, **options: manycast_models()[f"statsforecast.{name}"].load()(**options)


@pytest.fixture
def forecast(task):
    """Fits and forecasts some arrays. Covariates are a row per series, horizon included."""

    def run(model, series, task=task, known=None):
        columns = {name: np.atleast_2d(rows).astype(float) for name, rows in (known or {}).items()}
        past = {name: rows[:, : -task.horizon].ravel() for name, rows in columns.items()}
        # In the opposite order, since nothing may be matched by position.
        ahead = {name: columns[name][:, -task.horizon :] for name in reversed(columns)}
        history = replace(Panel.of(series), known=past)
        return model.fit(history, task).predict(history, Future(task.horizon, ahead))

    return run
