"""HINT is trained on the totals, and its paths add up, on generated data."""

import numpy as np
import pytest

import manycast
from manycast import InputError
from support import needs, run, spec, table

pytestmark = needs("manycast_neuralforecast")
DATA = {"id": ["region", "store"], "seasons": [1]}
LEVELS = [[], ["region"]]
SMALL = {"use": "neuralforecast.HINT", "mlp_units": [[16, 16]], "input_size": 24}


def stores(length=400):
    """Two regions of six stores with unit variance. Those in the north correlate by 0.8."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, length))
    values[:6] = np.sqrt(0.2) * values[:6] + np.sqrt(0.8) * rng.normal(size=length)
    frame = table({f"s{i:02}": 50 + one for i, one in enumerate(values)}, "D")
    region = np.where(frame["id"] < "s06", "north", "south")
    return frame.rename(columns={"id": "store"}).assign(region=region)


def reconciled(frame, folds=0, **options):
    models = {"hint": SMALL | options, "naive": {"use": "naive"}}
    reconcile = {"levels": LEVELS, "method": "sum_paths", "totals": "naive"}
    return run(frame, models, 3, folds, DATA, forecast="hint", reconcile=reconcile)


def test_the_totals_are_the_sums_of_the_networks_own_paths():
    frame = stores(100)
    own = run(frame, SMALL | {"max_steps": 5}, 3, data=DATA).paths.drop(columns="store")
    result = reconciled(frame, max_steps=5)
    for level, keys in [("region", ["region", "date"]), ("total", ["date"])]:
        summed = own.groupby(keys).sum(numeric_only=True).to_numpy()
        rows = result.forecast["level"] == level
        np.testing.assert_allclose(result.paths[rows].filter(like="path"), summed)
        np.testing.assert_allclose(result.forecast.loc[rows, "mean"], summed.mean(axis=1))
        np.testing.assert_allclose(result.forecast.loc[rows, "q0.9"], np.sort(summed)[:, 179])


@pytest.mark.slow
def test_training_on_the_totals_gives_each_its_true_spread():
    def deviations(**options):
        options |= {"max_steps": 300, "learning_rate": 0.005, "paths": 2000}
        paths = reconciled(stores(), **options).paths
        regions = paths[paths["level"] == "region"]
        return regions.filter(like="path").std(axis=1).groupby(regions["region"]).mean().to_numpy()

    true = np.sqrt([6 + 30 * 0.8, 6])
    np.testing.assert_allclose(deviations(), true, rtol=0.2)
    assert deviations(levels=[])[0] < 0.6 * true[0]


def test_the_usual_levels_come_from_the_id_and_static_columns():
    frame = stores(40)
    frame["size"] = np.where(frame["store"].isin(["s00", "s07"]), "large", "small")
    frame["area"] = frame["region"].str.upper()
    result = run(frame, SMALL | {"max_steps": 1}, data=DATA | {"static": ["size", "area"]})
    assert result.trained.models["m"].details["levels"] == [[], ["region"], ["size"]]


@pytest.mark.parametrize(
    ("levels", "data", "message"),
    [
        (["regoin"], {}, "'regoin', which is not an id or static column.*Did you mean 'region'"),
        ([[]], {"origin": "own"}, "needs them on one calendar"),
    ],
)
def test_levels_that_cannot_be_summed_are_refused(levels, data, message):
    with pytest.raises(InputError, match=message):
        manycast.check(spec(SMALL | {"levels": levels}, data=DATA | data), stores(60))
