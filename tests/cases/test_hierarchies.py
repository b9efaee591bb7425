"""Hierarchies that reconcilers get wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from hierarchies import METHODS, assert_coherent, at, long_table, reconciled, sales
from support import QUANTILES, noted


def shops(values, **keys):
    return long_table(values, [(f"s{i:02}",) for i in range(len(values))], ["shop"], **keys)


@pytest.mark.parametrize("method", ["auto", "ols", "top_down", "mint_shrink"])
def test_sparse_counts_falling_to_zero_are_never_negative_or_crossing(method):
    rng = np.random.default_rng(0)
    frame = long_table(rng.poisson(np.linspace(6, -1, 48).clip(0), (7, 48)).astype(float))
    levels = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99]
    models = {"a": "smoothing", "b": "drift", "m": {"use": "ensemble", "members": ["a", "b"]}}
    result = reconciled(frame, models, folds=1, spec={"quantiles": levels}, method=method, paths=9)
    for rows in (result.forecast, result.backtest):
        bands = rows[[f"q{level}" for level in levels]].to_numpy()
        assert (bands >= 0).all()
        assert (rows["mean"] >= 0).all()
        assert (np.diff(bands) >= 0).all()
    assert (result.paths.filter(like="path") >= 0).all(axis=None)
    assert_coherent(result.forecast)


def test_sums_of_rare_counts_have_the_quantiles_of_a_count():
    frame = shops(np.random.default_rng(0).poisson(0.3, (40, 200)).astype(float), freq="D")
    forecast = reconciled(frame, "mean", levels=[[]]).forecast
    assert (at(forecast, "shop", "q0.5") == 0).all()
    total = at(forecast, "total", QUANTILES)
    assert (total % 1 == 0).all()
    # Those of a Poisson count with rate 12.
    np.testing.assert_allclose(total, [[8, 12, 17]] * 4, atol=1)


@pytest.mark.parametrize("method", METHODS)
def test_a_leaf_of_zeros_a_late_leaf_and_fewer_errors_than_nodes(method):
    values = sales(48, leaves=3)
    values[0], values[1, :12] = 0, np.nan
    result = reconciled(shops(values), "seasonal_naive", 2, 1, levels=[[]], method=method)
    assert_coherent(result.forecast)
    assert np.isfinite(result.forecast[QUANTILES]).all(axis=None)
    np.testing.assert_allclose(at(result.forecast, "shop", shop="s00"), 0, atol=1e-9)


def test_a_late_leaf_gets_no_invented_history():
    values = np.array([[10.0] * 48, [np.nan] * 12 + [30.0] * 36])
    result = reconciled(
        shops(values), "mean", 4, 11, levels=[[]], method="top_down", proportions="historical"
    )
    folds = result.backtest.query("model == 'm'")
    np.testing.assert_allclose(at(folds, "total", "actual"), [10] * 8 + [40] * 36)
    # The total's mean is over all its history; the shares are over each leaf's own.
    np.testing.assert_allclose(at(result.forecast, "shop")[::4], np.array([0.25, 0.75]) * 32.5)


@pytest.mark.parametrize("method", ["auto", "mint_shrink", "top_down"])
def test_leaves_near_100_million_add_up_to_double_precision(method):
    result = reconciled(long_table((1e8 + sales()).round(2)), method=method, paths=2)
    for table, column in ((result.forecast, "mean"), (result.paths, "path1")):
        leaves = at(table, "state/shop/item", column).reshape(7, 4)
        np.testing.assert_allclose(at(table, "total", column), leaves.sum(axis=0), rtol=1e-15)
    assert 30 < np.ptp(at(result.forecast, "total", QUANTILES)[0]) < 200


def test_a_state_and_a_city_of_one_name_are_distinct_nodes():
    leaves = [("NY", "NY"), ("NY", "a/b"), ("NY/a", "b"), ("total", ""), ("total", "NY")]
    values = np.array([1.0, 10, 100, 1_000, 10_000])[:, None] * np.ones(12)
    frame = long_table(values, leaves, ["state", "shop"])
    first, second = (
        reconciled(frame, "naive", 1, levels=levels).forecast
        for levels in ([[], ["state"], ["shop"]], [["shop"], ["shop", "state"], [], ["state"]])
    )
    pd.testing.assert_frame_equal(first, second)
    assert at(first, "state", state="NY") == 11
    assert at(first, "shop", shop="NY") == 10_001
    assert at(first, "state", state="total") == 11_000
    assert at(first, "shop", shop="") == 1_000
    assert first.loc[first["level"] == "shop", "state"].isna().all()


@pytest.mark.parametrize("method", ["auto", "bottom_up", "mint_shrink"])
@pytest.mark.parametrize(("correlation", "folds"), [(0.9, 0), (0.9, 3), (0, 3), (-0.045, 3)])
def test_the_totals_interval_has_its_true_width(correlation, folds, method):
    covariance = 25 * (correlation + (1 - correlation) * np.eye(20))
    values = np.random.default_rng(1).multivariate_normal([100] * 20, covariance, 120).T
    result = reconciled(shops(values), "mean", 6, folds, levels=[[]], method=method)
    width = np.ptp(at(result.forecast, "total", QUANTILES), axis=1)
    ratio = width / (2 * norm.ppf(0.9) * np.sqrt(covariance.sum()))
    assert (ratio > 0.8).all()
    assert (ratio < 1.35).all()


def test_the_totals_interval_covers_about_80_percent_when_errors_move_together():
    rng = np.random.default_rng(2)
    values = 100 + rng.normal(0, 5, 400) + rng.normal(0, 1.5, (12, 400))
    result = reconciled(shops(values), "mean", 25, 10, levels=[[]])
    scores = result.scores("level").set_index(["level", "model"])["coverage"]
    assert 0.74 < scores["total", "m (reconciled)"] < 0.86


def test_a_month_that_is_half_over_is_not_read_as_a_collapse():
    values = 10 + np.random.default_rng(0).normal(0, 1, (2, 500))
    frame = shops(values, freq="D", end="2024-06-15")
    result = reconciled(frame, "naive", 50, levels=[[]], temporal="month", method="wls_struct")
    assert noted(result, "month from 2024-06-01 is not over", "left out")
    months = result.temporal.query("level == 'total'")
    assert list(months["date"].astype(str)) == ["2024-06-01", "2024-07-01"]
    np.testing.assert_allclose(months["mean"], [600, 620], rtol=0.1)
    np.testing.assert_allclose(months["observed"], [values[:, -15:].sum(), 0])
