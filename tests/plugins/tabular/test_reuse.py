"""A fit that has forecast a history reuses its tracks for earlier origins, and for nothing else."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from manycast import Future, Panel, Task
from manycast_lightgbm.model import LightGBM
from manycast_tabular import training_set

TASK = Task(5, seasons=(7,))


def generated(is_sparse):
    rng, lengths = np.random.default_rng(0), (150, 120, 90)
    sale, heat = 1.0 * (rng.random(360) < 0.2), rng.normal(size=360)
    values = rng.poisson((0.7 if is_sparse else 40) * (1 + sale)).astype(float)
    values[rng.random(360) < 0.15] = np.nan
    panel = Panel.of(np.split(values, np.cumsum(lengths)[:-1]))
    return replace(panel, known={"sale": sale}, past={"heat": heat})


def at(panel, back):
    sale = panel.last(back, panel.known["sale"])[:, : TASK.horizon]
    return panel.cut(back), Future(TASK.horizon, {"sale": sale})


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("strategy", ["stepwise", "recursive"])
def test_earlier_origins_are_forecast_as_a_fresh_fit_would(strategy, is_sparse, monkeypatch):
    panel = generated(is_sparse)
    fitted = LightGBM(rows=1_000, trees=20, strategy=strategy).fit(panel.cut(40), TASK)
    history, future = at(panel, 12)
    cases = [at(panel, back) for back in range(5, 25)]
    cases += [(history, Future(TASK.horizon, {"sale": 1 - future.known["sale"]}))]
    cases += [at(replace(panel, values=panel.values + 1), 13)]
    cases += [at(replace(panel, values=panel.values + 1, past={"heat": -panel.past["heat"]}), 14)]
    fresh = [replace(fitted).predict(*case) for case in cases]
    made, signals = [], training_set.Signals
    monkeypatch.setattr(training_set, "Signals", lambda *given: made.append(1) or signals(*given))
    for case, expected in zip(cases, fresh, strict=True):
        found = fitted.predict(*case)
        assert_allclose(found.bands, expected.bands, rtol=1e-9)
        assert_allclose(found.mean, expected.mean, rtol=1e-9)
    assert len(made) == 4
