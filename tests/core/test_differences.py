"""The leaderboard's interval on each model's difference from the delivered one."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manycast
from manycast import DirectModel, Forecast
from manycast.engine.differences import interval
from support import monthly, plugin, run, spec, table

stats = pytest.importorskip("scipy.stats")
COLUMNS = ["difference", "difference_low", "difference_high"]
MODELS = {"last": "naive", "m": "mean"}


def ends(result, model):
    return result.leaderboard.set_index("model").loc[model, COLUMNS].to_numpy(float)


def paired_t(backtest, model, delivered):
    """SciPy's paired t interval on the folds' mean absolute errors."""
    errors = (backtest["actual"] - backtest["q0.5"]).abs()
    by_fold = errors.groupby([backtest["model"], backtest["fold"]]).mean()
    test = stats.ttest_rel(by_fold[model], by_fold[delivered])
    return [(by_fold[model] - by_fold[delivered]).mean(), *test.confidence_interval(0.95)]


@pytest.mark.parametrize("folds", [2, 3, 5])
def test_it_is_the_paired_t_interval_over_folds(folds):
    result = run(monthly(), MODELS, folds=folds, metric="mae")
    assert_allclose(ends(result, "last"), paired_t(result.backtest, "last", "m"), atol=2e-3)
    assert_allclose(ends(result, "m"), [0, np.nan, np.nan])


def test_a_hierarchy_compares_its_leaves_with_the_reconciled_forecast():
    result = run(monthly(), MODELS, folds=3, metric="mae", reconcile={"levels": [[]]})
    leaves = result.backtest[result.backtest["level"] != "total"]
    assert_allclose(ends(result, "last"), paired_t(leaves, "last", "m (reconciled)"), atol=2e-3)


@pytest.mark.parametrize("metric", ["sql", "wape", "rmse", "wrmsse"])
def test_the_difference_is_that_of_the_metrics_column(metric):
    result = run(monthly(), MODELS, folds=3, metric=metric, reconcile={"levels": [[]]})
    scores = result.leaderboard.set_index("model")[metric]
    gap, low, high = ends(result, "last")
    assert low < gap < high
    assert gap == pytest.approx(scores["last"] - scores["m (reconciled)"])


@pytest.mark.parametrize("freedom", [1, 2, 5, 8, 15, 40, 500])
def test_the_critical_value_is_within_a_percent_of_students(freedom):
    by_fold = np.random.default_rng(0).normal(size=freedom + 1)
    _, high = interval(by_fold.mean(), by_fold, np.arange(freedom + 1), 1)
    expected = stats.t.ppf(0.975, freedom) * stats.sem(by_fold)
    assert high - by_fold.mean() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("frame", "keys"),
    [
        (monthly(1), {"folds": 1}),
        (monthly(50), {"folds": 1}),
        (monthly(), {"folds": 3, "backtest": {"step": 1}}),
        (table({"flat": np.append(np.ones(5), np.zeros(55))}), {"folds": 3, "metric": "mae"}),
    ],
    ids=["one series and fold", "one fold", "overlapping folds", "no variation"],
)
def test_too_little_evidence_gives_no_interval(frame, keys):
    result = run(frame, **keys)
    gap, *limits = ends(result, "seasonal_naive")
    assert np.isfinite(gap)
    assert np.isnan(limits).all()
    assert "too little evidence" in repr(result)


def test_with_no_backtest_the_columns_are_empty():
    assert run(monthly()).leaderboard[COLUMNS].isna().all(axis=None)


def test_it_is_printed_unless_the_run_was_saved_without_it():
    result = run(monthly(), MODELS, folds=3, metric="wape")
    assert "{:+.1%} ({:+.1%} to {:+.1%})".format(*ends(result, "last")) in repr(result)
    older = repr(replace(result, leaderboard=result.leaderboard.drop(columns=COLUMNS)))
    assert "interval" not in older
    assert "evidence" not in older


@pytest.mark.parametrize(("folds", "step"), [(2, 12), (3, 12), (10, 12), (7, 4), (40, 1)])
def test_it_covers_the_true_difference_when_folds_overlap_or_not(folds, step):
    """Each step has a shock, and a fold's difference is the mean of those in its horizon."""
    rng, origins, horizon, covered = np.random.default_rng(0), step * np.arange(folds), 12, []
    for shocks in rng.normal(size=(1_000, origins[-1] + horizon)):
        by_fold = 1 + shocks[origins[:, None] + np.arange(horizon)].mean(axis=1)
        low, high = interval(by_fold.mean(), by_fold, origins, horizon)
        covered.append(low <= 1 <= high)
    assert 0.93 <= np.mean(covered) <= 0.995


class Constant(DirectModel):
    level: float

    def forecast(self, history, future, task):
        return Forecast(np.full((len(history), future.horizon), self.level))


def test_backtests_cover_the_true_difference_under_shared_and_lasting_shocks():
    """Every value is normal around 100, so the true errors of 100 and of 101 are known."""
    rng, deviation, covered = np.random.default_rng(0), np.sqrt(2), []
    truth = deviation * (stats.foldnorm.mean(1 / deviation) - stats.halfnorm.mean())
    models = {name: {"use": "constant", "level": at} for name, at in [("high", 101), ("m", 100)]}
    own = spec(models, folds=3, metric="mae", quantiles=[0.1], cache=False)
    plugins = [plugin(models={"constant": Constant})]
    for _ in range(24):
        # One shock for all series and all steps of a fold, beside each point's own noise.
        values = 100 + rng.normal(size=4).repeat(6) + rng.normal(size=(10, 24))
        board = manycast.backtest(own, table(dict(enumerate(values))), plugins=plugins)
        _, low, high = board.set_index("model").loc["high", COLUMNS]
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.8
