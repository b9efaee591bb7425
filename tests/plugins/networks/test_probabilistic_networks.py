"""What DeepState, DeepFactor, DeepVAR and HINT all do, on generated data."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from manycast.testing import MODEL_CHECKS
from support import QUANTILES, monthly, needs, run, seasonal, spec, table

pytestmark = needs("manycast_neuralforecast")
SMALL = {
    "deepstate": {"hidden_size": 8},
    "deepfactor": {"hidden_size": 8},
    "deepvar": {"hidden_size": 8, "learning_rate": 0.02},
    "neuralforecast.HINT": {"mlp_units": [[32, 32]]},
}
every_model = pytest.mark.parametrize("name", SMALL)


def entry(name, steps, **options):
    return {"use": name, "max_steps": steps, "windows_batch_size": 16, **SMALL[name], **options}


@every_model
def test_paths_survive_saving_and_do_not_depend_on_the_other_series(name, tmp_path):
    frame = monthly(3, 66).assign(price=np.arange(198) % 5, event=["none", "sale", "none"] * 66)
    frame["region"] = frame["id"] == "s0"
    frame.loc[(frame["date"] > "2024-06-01") | (frame.index == 50), "y"] = np.nan
    data = {"known": ["price", "event"], "static": ["region"]}
    result = run(frame, entry(name, 3, paths=50, early_stop_patience_steps=1), data=data)
    assert set(result.series["status"]) == {"ok"}
    paths = result.paths.filter(like="path").to_numpy()
    assert paths.shape == (18, 50)
    np.testing.assert_allclose(paths.mean(axis=1), result.forecast["mean"], rtol=1e-3)
    np.testing.assert_allclose(np.median(paths, axis=1), result.forecast["q0.5"])

    result.save(tmp_path / "run")
    alone = manycast.load(tmp_path / "run").predict_in_full(frame[frame["id"] == "s1"]).paths
    np.testing.assert_allclose(alone.filter(like="path"), paths[6:12], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use": "deepstate", "loss": "mae"}, "remove `loss`: this model has a likelihood"),
        ({"use": "deepstate", "periods": [1]}, "periods.0: must be greater than or equal to 2"),
        ({"use": "deepfactor", "random_effect": "gp"}, "must be 'state_space' or 'gaussian"),
        ({"use": "deepvar", "paths": 2}, "paths: must be greater than or equal to 20"),
        ({"use": "deepvar", "input_size": 60}, "the longest series has 60 points"),
    ],
)
def test_a_wrong_option_is_refused_before_any_fit(options, message):
    with pytest.raises(InputError, match=f"models.m.*{message}"):
        manycast.check(spec(options), monthly())


@pytest.mark.slow
@every_model
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(name, check):
    check(entry(name, 60, early_stop_patience_steps=-1))


@pytest.mark.slow
@every_model
def test_awkward_series_are_forecast_and_it_blends(name):
    rng = np.random.default_rng(0)
    series = {
        "long": seasonal(90),
        "negative": seasonal(40, level=-50),
        "young": seasonal(9),
        "flat": np.full(30, 4.0),
        "counts": rng.poisson(0.4, 70),
        "gappy": np.where(rng.random(80) < 0.3, np.nan, seasonal(80)),
        "long gap": np.where(np.arange(90) % 89 < 30, seasonal(90), np.nan),
        "too short": seasonal(3),
    }
    frame = table(series)
    models = {"m": entry(name, 10), "naive": {"use": "seasonal_naive"}}
    result = run(frame, models, folds=1, forecast="m")
    assert list(result.series.loc[result.series["status"] != "ok", "id"]) == ["too short"]
    assert np.isfinite(result.paths.filter(like="path")).all(axis=None)
    counts = result.forecast.loc[result.forecast["id"] == "counts", QUANTILES]
    pd.testing.assert_frame_equal(counts, counts.round())

    models["blend"] = {"use": "ensemble", "members": ["m", "naive"]}
    assert run(frame, models, forecast="blend").paths is not None
    # The smallest task: one series, of the fewest points, one step ahead.
    assert list(run(table({"a": seasonal(8)}), entry(name, 3), 1).series["status"]) == ["ok"]
