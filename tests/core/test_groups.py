"""`by`: one model for each group of series."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manycast
from manycast import Capabilities, Fitted, Forecast, InputError, Model
from support import noted, of, plugin, run, table

LEVELS = {"a": 10.0, "b": 20.0, "c": 100.0, "d": 300.0}
DATA = {"static": "region"}


@dataclass
class Level(Fitted):
    value: float

    def predict(self, history, future):
        return Forecast(np.full((len(history), future.horizon), self.value))

    def save(self, folder):
        (folder / "level.json").write_text(json.dumps(self.value))


class Pooled(Model):
    """The mean of all that it is fitted on."""

    def capabilities(self, task):
        return Capabilities(scope="global", any_scale=True)

    def fit(self, history, task):
        if history.values.min() < 0:
            raise ValueError("negative")
        return Level(history.values.mean())

    def load(self, folder, task):
        return Level(json.loads((folder / "level.json").read_text()))


PLUGINS = [plugin(models={"pooled": Pooled})]


def regions(*names, levels=LEVELS):
    frame = table({name: np.full(24, level) for name, level in levels.items()})
    return frame.assign(region=frame["id"].map(dict(zip(levels, names, strict=True))))


def grouped(frame, by="region", **keys):
    return run(frame, {"use": "pooled", "by": by}, data=DATA, plugins=PLUGINS, **keys)


@pytest.mark.parametrize("names", ["nnss", [7, 7, 2.5, 2.5], ["n", "n", None, None]])
def test_each_group_learns_from_its_own_series(names):
    result = grouped(regions(*names), folds=2, backtest={"mode": "no-refit"})
    assert_allclose(result.forecast["mean"][::6], [15, 15, 200, 200])
    assert set(result.backtest.query("model == 'm'")["mean"]) == {15, 200}


def test_id_and_static_columns_combine():
    result = grouped(regions(*"nnss"), ["region", "id"])
    assert_allclose(result.forecast["mean"][::6], list(LEVELS.values()))


def test_a_failing_group_falls_back_alone():
    result = grouped(regions(*"nnss", levels=LEVELS | {"d": -1.0}))
    assert list(result.series["status"]) == ["ok", "ok", "fallback", "fallback"]
    assert_allclose(result.forecast["mean"][::6], [15, 15, 100, -1])


def test_a_saved_run_finds_groups_by_label_and_fits_a_new_one(tmp_path):
    grouped(regions(*"nnss")).save(tmp_path / "run")
    # The new label sorts first and the old first is gone, so every code and position moves.
    later = regions("s", "s", "a", "b", levels={"c": 1.0, "new": 2.0, "x": 3.0, "y": 4.0})
    found = manycast.load(tmp_path / "run", plugins=PLUGINS).predict_in_full(later)
    assert_allclose(found.forecast["mean"][::6], [200, 200, 3, 4])
    assert noted(found, "no model for 2 groups of region", '["a"]')


def test_a_local_model_is_unchanged():
    result = run(regions(*"nnss"), {"use": "mean", "by": "region"}, data=DATA)
    assert len(result.trained.models["m"].parts) == 1
    assert_allclose(of(result.forecast, "b"), 20)


def test_mistakes_are_named():
    with pytest.raises(InputError, match=r"models.m.by: 'regoin' is not an id or static.*'region'"):
        grouped(regions(*"nnss"), "regoin")
    blend = {"use": "ensemble", "members": ["seasonal_naive"], "by": "region"}
    with pytest.raises(InputError, match=r"models.m.by: an ensemble"):
        run(regions(*"nnss"), blend, data=DATA)
