"""Intervals of a network that has memorised a short history."""

import numpy as np
import pytest

from manycast import Future, Panel, Task
from support import seasonal

factory = pytest.importorskip("manycast_neuralforecast.factory")


def test_they_cover_newer_values_and_survive_saving(tmp_path):
    model, task = factory.model_class("MLP")(learning_rate=0.003), Task(12, seasons=(12,))
    values, ends = seasonal(300, noise=3), range(80, 288, 6)
    fitted = model.fit(Panel.of([values[:80]]), task)
    fitted.save(tmp_path)
    newer = Panel.of([values[:end] for end in ends])
    bands = fitted.predict(newer, Future(12)).bands
    actual = np.array([values[end : end + 12] for end in ends])
    assert 0.7 < np.mean((bands[..., 0] < actual) & (actual < bands[..., 2])) < 0.95
    np.testing.assert_allclose(model.load(tmp_path, task).predict(newer, Future(12)).bands, bands)


def test_a_joint_network_on_many_short_series_covers_too():
    values = np.array([seasonal(60, seed, noise=3) for seed in range(40)])
    history, task = Panel.of(values[:, :48]), Task(12, seasons=(12,))
    fitted = factory.model_class("MLPMultivariate")().fit(history, task)
    bands, actual = fitted.predict(history, Future(12)).bands, values[:, 48:]
    assert 0.7 < np.mean((bands[..., 0] < actual) & (actual < bands[..., 2])) < 0.95
