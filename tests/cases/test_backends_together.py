"""Models of every backend in one ensemble."""

import json

import numpy as np
import pandas as pd
import pytest

from support import EVERY_BACKEND, QUANTILES, monthly, run, spec

pytestmark = EVERY_BACKEND
MEMBERS = {
    "net": {"use": "neuralforecast.NHITS", "max_steps": 5},
    "trees": {"use": "lightgbm", "trees": 20},
    "ets": "statsforecast.AutoETS",
    "theta": "darts.FourTheta",
    "pretrained": {"use": "chronos", "model": "amazon/chronos-bolt-tiny"},
}


def test_a_fixed_blend_of_five_backends_is_the_weighted_sum_of_each_run_alone():
    weights, columns = [0.1, 0.3, 0.2, 0.15, 0.25], ["mean", *QUANTILES]
    blend = {"use": "ensemble", "members": list(MEMBERS), "weights": weights}
    together = run(monthly(), MEMBERS | {"blend": blend})
    alone = [run(monthly(), member).forecast[columns] for member in MEMBERS.values()]
    assert set(together.series["status"]) == {"ok"}
    np.testing.assert_allclose(together.forecast[columns], np.average(alone, 0, weights), rtol=1e-5)


@pytest.mark.parametrize("order", [["net", "trees"], ["trees", "net"]], ids="-".join)
def test_torch_and_lightgbm_finish_together_on_several_threads(order, python, tmp_path):
    models = {name: MEMBERS[name] for name in order} | {"b": {"use": "ensemble", "members": order}}
    monthly().to_csv(tmp_path / "t.csv", index=False)
    content = spec(models, data={"path": "t.csv"}, executor="local")
    (tmp_path / "spec.yaml").write_text(json.dumps(content))
    done = python("-m", "manycast", "run", "spec.yaml", "--out", "run", timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    assert set(pd.read_csv(tmp_path / "run/series.csv")["status"]) == {"ok"}
