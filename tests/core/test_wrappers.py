"""`manycast_wrappers`: a key of a model's entry that a plugin owns, and that wraps the model."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manycast
from manycast import InputError
from manycast.registry import plugins
from support import of, run, spec, table

FRAME = table({"a": np.arange(40.0) + 1})
TUNE = {"space": {"regression": [True, False]}, "trials": 2}


class Changed(manycast.DirectModel):
    inner: manycast.Model
    factor: float = 1
    shift: float = 0

    def forecast(self, history, future, task):
        own = manycast.Standalone(inner=self.inner).fit(history, task).predict(history, future)
        return manycast.Forecast(own.mean * self.factor + self.shift)


class Times(manycast.Wrapper):
    times: float

    def wrap(self, build, options):
        return Changed(inner=build(options), factor=self.times)


class Plus(manycast.Wrapper):
    order: ClassVar[int] = 1
    plus: float

    def wrap(self, build, options):
        return Changed(inner=build(options), shift=self.plus)


class Plugin:
    @manycast.hookimpl
    def manycast_wrappers(self):
        return {"plus": Plus, "times": Times}


def hide(monkeypatch, *packages):
    kept = [point for point in plugins.installed_plugins() if point.value not in packages]
    monkeypatch.setattr(plugins, "installed_plugins", lambda: kept)


def test_wrappers_lie_outside_transforms_in_their_order_and_predict_once_saved(tmp_path):
    entry = {"use": "naive", "plus": 1, "times": 2, "transforms": ["scale"]}
    result = manycast.run(spec(entry), FRAME, plugins=[Plugin()])
    assert_allclose(of(result.forecast, "a"), 40 * 2 + 1)
    result.save(tmp_path / "run")
    opened = manycast.load(tmp_path / "run", plugins=[Plugin()])
    assert_allclose(of(opened.predict(FRAME.assign(y=FRAME["y"] + 10)), "a"), 50 * 2 + 1)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"use": "naive", "tiems": 2}, "models.m.tiems: unknown key. Did you mean 'times'"),
        ({"use": "naive", "tunes": TUNE}, "models.m.tunes: unknown key. Did you mean 'tune'"),
        ({"use": "naive", "times": "two"}, "models.m.times: must be a valid number"),
        ({"use": "naive", "tune": TUNE | {"trails": 3}}, "models.m.tune.trails: unknown key"),
        ({"use": "ensemble", "members": ["n"], "times": 2}, "cannot take `times`"),
    ],
)
def test_a_wrong_entry_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        manycast.check(spec({"n": "naive", "m": entry}), FRAME, plugins=[Plugin()])


def test_empty_keys_need_no_plugin(monkeypatch):
    monkeypatch.setattr(plugins, "installed_plugins", list)
    empty = {"tune": None, "as_known": {}}
    models = {"seasonal_naive": {"use": "seasonal_naive", **empty}, "m": {"use": "naive", **empty}}
    assert_allclose(of(run(FRAME, models).forecast, "a"), 40)


@pytest.mark.parametrize(
    ("key", "value", "plugin"), [("tune", TUNE, "auto"), ("as_known", {"x": "n"}, "transforms")]
)
def test_a_run_opens_without_its_wrapper_and_predict_names_it(
    key, value, plugin, tmp_path, monkeypatch
):
    frame = FRAME.assign(x=np.arange(40) % 3)
    result = run(frame, {"n": "naive", "m": {"use": "mean", key: value}}, data={"past": ["x"]})
    result.save(tmp_path / "run")
    hide(monkeypatch, f"manycast_{plugin}")
    opened = manycast.load(tmp_path / "run")
    assert_allclose(opened.forecast["mean"], result.forecast["mean"])
    with pytest.raises(InputError, match=rf"models.m.{key}: .*pip install \./plugins/{plugin}"):
        opened.predict(frame)
