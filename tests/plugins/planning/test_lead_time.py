"""Demand over a lead time, against sums whose true distribution is known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import manycast
from manycast import Forecast, InputError
from support import QUANTILES, direct, monthly, noted, run, spec, table

SERVED = {"steps": 7, "service_level": 0.95}


def autocorrelated(memory, length=207, seed=0):
    """Daily series around 100 with a deviation of 10, and the true sums of their last 7 days."""
    rng, memory = np.random.default_rng(seed), np.asarray(memory)
    noise = rng.normal(size=(length, len(memory)))
    for step in range(1, length):
        noise[step] = memory * noise[step - 1] + noise[step] * np.sqrt(1 - memory**2)
    values = 100 + 10 * noise.T
    return table(dict(enumerate(values[:, :-7])), "D"), values[:, -7:].sum(axis=1)


def true_deviation(memory, steps=7):
    lags = np.abs(np.subtract.outer(range(steps), range(steps)))
    return 10 * np.sqrt((memory**lags).sum())


def flat(history, future, task):
    """Each step's true distribution, given no history."""
    mean = np.full((len(history), future.horizon), 100.0)
    return Forecast.normal(mean, mean / 10, task.quantiles)


@pytest.mark.parametrize("folds", [0, 3])
def test_each_series_gets_the_spread_of_its_own_sum(folds):
    frame, _ = autocorrelated([0.0, 0.7] * 150)
    plugins = [direct(flat, quantiles=True)]
    found = run(frame, "custom", 7, folds, plugins=plugins, lead_time=SERVED).lead_time
    assert found["mean"].tolist() == [700] * 300
    for memory, own in ((0.0, found[::2]), (0.7, found[1::2])):
        expected = stats.norm.ppf(0.95) * true_deviation(memory)
        assert own["safety_stock"].mean() == pytest.approx(expected, rel=0.12)
    np.testing.assert_allclose(found["order_up_to"], found["mean"] + found["safety_stock"])


@pytest.mark.parametrize(
    "models",
    [
        "smoothing",
        {"use": "smoothing", "transforms": ["log", "detrend"]},
        {"a": "naive", "b": "mean", "e": {"use": "ensemble", "members": ["a", "b"]}},
    ],
)
def test_the_quantiles_hold_their_share_of_true_sums(models):
    frame, truth = autocorrelated([0.7] * 800)
    result = run(frame, models, 7, 3, lead_time=SERVED)
    found = result.lead_time
    assert 0.925 <= np.mean(truth <= found["order_up_to"]) <= 0.975
    assert 0.07 <= np.mean(truth <= found["q0.1"]) <= 0.13
    assert 0.92 <= result.sections["lead_time_backtest"]["service_achieved"][0] <= 0.98
    assert noted(result, "service level achieved", "2,400 lead times", "against 95.0%")


def test_the_achieved_level_shows_a_model_that_is_too_low():
    def low(history, future, task):
        return flat(history, future, task).rescaled(1.0, np.array([-15.0]))

    frame, _ = autocorrelated([0.0] * 100)
    result = run(frame, "custom", 7, 1, plugins=[direct(low, quantiles=True)], lead_time=SERVED)
    assert result.sections["lead_time_backtest"]["service_achieved"][0] < 0.1


def test_sparse_counts_get_the_quantiles_of_a_poisson_sum():
    counts = np.random.default_rng(0).poisson(0.3, (200, 300))
    found = run(
        table(dict(enumerate(counts)), "D"), "mean", 14, 3, lead_time=SERVED | {"steps": 10}
    )
    stock = found.lead_time["order_up_to"]
    assert (stock % 1 == 0).all()
    assert stock.median() == stats.poisson.ppf(0.95, 3)


def test_one_step_has_the_forecasts_own_quantiles_and_the_columns_are_as_documented():
    result = run(monthly(), "smoothing", 6, 2, lead_time=1)
    assert list(result.lead_time) == ["id", "mean", *QUANTILES]
    first = result.forecast.groupby("id").head(1).drop(columns="date").reset_index(drop=True)
    pd.testing.assert_frame_equal(result.lead_time, first)


def by_column():
    frame = monthly()
    columns = {"days": [1, 2.5, 2.5, 6], "aim": [0.8, 0.99, 0.99, 0.9], "region": list("nssn")}
    return frame.assign(**{name: np.repeat(own, 60) for name, own in columns.items()})


def test_columns_give_each_series_its_own_and_totals_that_of_their_parts():
    data, asked = {"static": ["days", "aim", "region"]}, {"steps": "days", "service_level": "aim"}
    reconcile = {"levels": [[], ["region"]]}
    result = run(by_column(), "drift", 6, 2, data=data, lead_time=asked, reconcile=reconcile)
    found, means = result.lead_time, result.forecast["mean"].to_numpy().reshape(-1, 6)
    shares = np.clip(np.array([1, 2.5, 2.5, 6])[:, None] - np.arange(6), 0, 1)
    np.testing.assert_allclose(found["mean"][:4], (means[:4] * shares).sum(axis=1))
    np.testing.assert_allclose(found["order_up_to"][3], found["q0.9"][3])
    assert found[["level", "region", "steps"]][4:].values.tolist() == [["region", "s", 2.5]]
    assert found["mean"][4] == pytest.approx(found["mean"][1:3].sum())
    assert noted(result, "No demand over a lead time for 2 series")


def test_a_saved_run_has_the_table_and_predict_makes_it_again(cli, tmp_path):
    frame = monthly()
    result = run(frame, "smoothing", 6, 3, lead_time={"steps": 3, "service_level": 0.9})
    result.save(tmp_path / "run")
    assert {"lead_time.csv", "lead_time.parquet"} <= {
        one.name for one in (tmp_path / "run").iterdir()
    }
    saved = manycast.load(tmp_path / "run")
    pd.testing.assert_frame_equal(saved.predict_in_full(frame).lead_time, saved.lead_time)
    frame.assign(y=2 * frame["y"]).to_csv("newer.csv", index=False)
    done = cli(
        "predict", "run", "--data", "newer.csv", "--out", "f.csv", "--table", "lead_time", "l.csv"
    )
    assert done.status == 0, done.err
    doubled = pd.read_csv("l.csv")["order_up_to"]
    np.testing.assert_allclose(doubled, 2 * saved.lead_time["order_up_to"], rtol=0.01)
    assert len(saved.predict(frame, horizon=2)) == 8
    assert (
        "no such table"
        in cli(
            "predict", "run", "--data", "newer.csv", "--out", "g.csv", "--table", "notes", "n.csv"
        ).err
    )


def test_it_works_on_one_series_without_ids_and_gives_polars_tables():
    frame = pl.from_pandas(monthly(1).drop(columns="id"))
    result = manycast.run(spec("naive", 6, 3, data={"id": []}, lead_time=2), frame)
    assert result.lead_time["mean"].to_list() == [2 * frame["y"][-1]]
    assert isinstance(result.predict_in_full(frame).lead_time, pl.DataFrame)


@pytest.mark.parametrize(
    "keys", [{"quantiles": 0.9}, {"backtest": {"gap": 2}}, {"data": {"origin": "own"}}]
)
def test_other_quantiles_gaps_and_origins(keys):
    frame = monthly().drop(index=[59, 58, 119]) if "data" in keys else monthly()
    result = run(frame, "drift", 4, 3, lead_time={"steps": 4, "service_level": 0.9}, **keys)
    np.testing.assert_allclose(
        result.lead_time["mean"], result.forecast.groupby("id")["mean"].sum()
    )
    assert (result.lead_time["safety_stock"] > 0).all()


@pytest.mark.parametrize(
    ("asked", "keys", "words"),
    [
        (7, {}, "it is 7, which is beyond the horizon of 5 steps"),
        ("days", {}, "'days' of series id='s3' is 6, which is beyond"),
        ("dais", {}, "'dais' is not a static column.*Did you mean 'days'"),
        (-1, {}, "must be above zero"),
        (True, {}, "give a number"),
        ({"steps": 2, "service_level": 95}, {}, "is 95, and must lie between 0 and 1"),
        ({"steps": 2, "service": 0.9}, {}, "Did you mean 'service_level'"),
        ({"steps": 2, "service_level": 0.9}, {"quantiles": 0.5}, "Add a level"),
    ],
)
@pytest.mark.parametrize("call", [manycast.run, manycast.backtest])
def test_bad_lead_times_are_refused_before_any_fit(asked, keys, words, call):
    calls = []
    asked = spec("custom", 5, 1, data={"static": "days"}, lead_time=asked, **keys)
    with pytest.raises(InputError, match=words):
        call(asked, by_column(), plugins=[direct(lambda *given: calls.append(given))])
    assert not calls
