"""What the totals' models are handed."""

import numpy as np
import pandas as pd
import pytest

from hierarchies import KEYS, assert_coherent, at, long_table, reconciled, sales
from support import direct, noted, run


def handed(frame, data=None, horizon=2, **reconcile):
    """The totals' history and future at the present, and the run."""
    seen = []

    def forecast(history, future, task):
        if "level" in history.keys:
            seen.append((history, future))
        return np.ones((len(history), future.horizon))

    able = dict.fromkeys(["known", "past", "static", "categories", "missing", "any_scale"], True)
    able["vectorised"] = True
    data, reconcile = {"id": "shop"} | (data or {}), {"levels": [[]]} | reconcile
    result = run(
        frame, "custom", horizon, 0, data, plugins=[direct(forecast, **able)], reconcile=reconcile
    )
    return *seen[0], result


def shops(values):
    return long_table(np.array(values, float), "abcdefgh", ["shop"])


def with_covariates():
    frame = shops([[1] * 8, [3] * 8])
    first = frame["shop"] == "a"
    frame["y"] = frame["y"].where(frame["date"] < "2024-11")
    frame["price"] = np.where(first, 10, 2) + np.tile(np.arange(8), 2)
    frame["event"] = np.where(first | (frame["date"].dt.month % 2 == 0), "sale", "none")
    return frame.assign(tax=0.1, visits=np.where(first, 5, 7), region="north", kind=frame["shop"])


@pytest.mark.parametrize(("rule", "first"), [(None, 4), ("mean", 6), ("sum", 12)])
def test_numbers_are_weighted_by_size_unless_told_and_labels_kept_where_all_agree(rule, first):
    data = {"known": ["price", "event", "tax"], "past": "visits", "static": ["region", "kind"]}
    history, future, _ = handed(with_covariates(), data, covariates={"price": rule} if rule else {})
    prices = np.append(history.known["price"], future.known["price"])
    np.testing.assert_allclose(prices, first + np.arange(8) * (2 if rule == "sum" else 1))
    np.testing.assert_allclose(history.past["visits"], 6.5)
    assert len({*history.known["tax"], *future.known["tax"][0]}) == 1
    np.testing.assert_array_equal(np.isnan(history.known["event"]), [True, False] * 3)
    assert history.categories["region"][int(history.static["region"][0])] == "north"
    assert np.isnan(history.static["kind"][0])


def test_a_gap_in_a_leaf_is_never_a_dip_in_its_total():
    values = np.array([[100.0] * 8, [5] * 8, [50] * 8])
    values[1, 2], values[2, 4], values[1, 7] = np.nan, np.nan, np.nan
    history, _, result = handed(shops(values))
    np.testing.assert_array_equal(history.values, [155] * 4 + [np.nan] + [155] * 3)
    assert noted(result, "2 past values of totals", "1 are unknown")


def test_a_leaf_is_part_of_its_total_only_while_it_lasts():
    values = np.array([[100.0] * 40, [5] * 40, [2] * 40])
    values[1, :3], values[2, 10:] = np.nan, np.nan
    history, _, _ = handed(shops(values))
    np.testing.assert_array_equal(history.values, [102] * 3 + [107] * 7 + [105] * 30)


@pytest.mark.parametrize("method", ["auto", "ols", "top_down"])
@pytest.mark.parametrize(("absent", "total"), [(slice(-13, None), 200), (slice(-4), 300)])
def test_a_total_that_lately_lost_or_gained_a_large_leaf_follows_its_leaves(method, absent, total):
    values = np.full((3, 60), 100.0)
    values[2, absent] = np.nan
    result = reconciled(shops(values), "mean", levels=[[]], method=method)
    np.testing.assert_allclose(at(result.forecast, "total"), total)
    assert noted(result, "their own forecasts are not used")


@pytest.mark.parametrize("folds", [0, 3])
@pytest.mark.parametrize(
    ("leaves", "absent", "left"),
    [(15, slice(-20), 30), (15, slice(-40, None), 15), (2, slice(-9, None), 28)],
    ids=["launched", "closed", "two closed"],
)
def test_an_older_or_smaller_change_neither_biases_nor_widens_a_total(leaves, absent, left, folds):
    values = 100 + np.random.default_rng(0).normal(0, 2, (30, 200))
    values[:leaves, absent] = np.nan
    frame = long_table(values, [(f"s{i}",) for i in range(30)], ["shop"], freq="D")
    result = reconciled(frame, "mean", 7, folds, levels=[[]], temporal="week")
    mean, low, high = at(result.forecast, "total", ["mean", "q0.1", "q0.9"]).T
    np.testing.assert_allclose(mean, 100 * left, atol=6)
    np.testing.assert_allclose(high - low, 2.56 * 2 * np.sqrt(left), rtol=0.35)


def test_static_columns_make_levels_and_whole_number_ids_stay_whole():
    frame = long_table(sales(leaves=3), [(2**60 + 1,), (7,), (8,)], ["shop"])
    frame["region"] = frame["shop"].map({7: "north", 8: "north"})
    forecast = reconciled(frame, data={"static": "region"}, levels=["region"]).forecast
    assert list(forecast) == ["level", "region", "shop", "date", "mean", "q0.1", "q0.5", "q0.9"]
    assert forecast["shop"][::4].tolist() == [7, 8, 2**60 + 1, pd.NA, pd.NA]
    assert forecast["region"][::4].tolist() == ["north", "north", "", "", "north"]
    assert_coherent(forecast)


def test_a_global_model_learns_the_leaves_from_the_leaves_alone():
    frame, model = long_table(sales()), {"use": "linear", "base": "none"}
    plain = run(frame, model, 4, 0, {"id": KEYS}).forecast
    result = reconciled(frame, model, folds=0, method="bottom_up")
    np.testing.assert_allclose(result.forecast["mean"][: len(plain)], plain["mean"])


def test_the_leaves_bounds_do_not_cap_a_totals_own_forecast():
    result = reconciled(long_table(sales()), "mean", data={"bounds": [0, 150]}, method="top_down")
    np.testing.assert_allclose(at(result.forecast, "total"), sales().sum(axis=0).mean())
