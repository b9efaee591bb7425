import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hierarchies import (
    CROSSED,
    KEYS,
    LEAVES,
    METHODS,
    NESTED,
    PEAK,
    assert_coherent,
    at,
    long_table,
    reconciled,
    sales,
)
from manycast import InputError
from support import QUANTILES, direct, run

FRAME = long_table(sales())


def arrays(result, frame):
    """The summing matrix, history, base forecasts and backtest, in hierarchicalforecast's order."""
    nodes = result.series[["level", *KEYS]]
    nodes = pd.concat([nodes[len(LEAVES) :], nodes[: len(LEAVES)]], ignore_index=True)
    keys = nodes[KEYS].to_numpy()[:, None]
    summing = ((keys == np.array(LEAVES, object)) | pd.isna(keys)).all(axis=2).astype(float)
    history = summing @ frame["y"].to_numpy().reshape(len(LEAVES), -1)
    base = history[:, -3:].max(axis=1)[:, None] + np.arange(4)

    def wide(table, column):
        return nodes.merge(table)[column].to_numpy().reshape(len(nodes), -1)

    folds = result.backtest.query("model == 'm'")
    tags = {level: rows.to_numpy() for level, rows in nodes.groupby("level").groups.items()}
    mean = wide(result.forecast, "mean")
    return summing, history, base, wide(folds, "actual"), wide(folds, "mean"), tags, mean


@pytest.mark.parametrize("levels", [NESTED, CROSSED], ids=["nested", "crossed"])
@pytest.mark.parametrize("method", ["ols", "wls_struct", "wls_var", "mint_shrink"])
def test_least_squares_equals_hierarchicalforecast(method, levels):
    from hierarchicalforecast.methods import MinTrace

    result = reconciled(FRAME, folds=6, levels=levels, method=method)
    summing, _, base, actual, fitted, _, mean = arrays(result, FRAME)
    expected = MinTrace(method).fit_predict(
        S=summing, y_hat=base, y_insample=actual, y_hat_insample=fitted
    )["mean"]
    assert np.abs(expected - base).max() > 1
    np.testing.assert_allclose(mean, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("forecast", "forecast_proportions"),
        ("historical", "proportion_averages"),
        ("average", "average_proportions"),
    ],
)
@pytest.mark.parametrize("middle", [None, "state"])
def test_top_down_and_middle_out_equal_hierarchicalforecast(ours, theirs, middle):
    from hierarchicalforecast.methods import MiddleOut, TopDown

    method = "middle_out" if middle else "top_down"
    result = reconciled(FRAME, method=method, proportions=ours, middle=middle)
    summing, history, base, _, _, tags, mean = arrays(result, FRAME)
    tags = dict(sorted(tags.items(), key=lambda tag: len(tag[1])))
    peer = MiddleOut(middle, theirs) if middle else TopDown(theirs)
    expected = peer.fit_predict(S=summing, y_hat=base, tags=tags, y_insample=history)["mean"]
    np.testing.assert_allclose(mean, expected, rtol=1e-6)


def test_bottom_up_leaves_the_leaves_as_they_were():
    result = reconciled(FRAME, method="bottom_up")
    plain = run(FRAME, "custom", 4, 2, {"id": KEYS}, plugins=[PEAK]).forecast
    pd.testing.assert_frame_equal(result.forecast[: len(plain)].drop(columns="level"), plain)
    assert_coherent(result.forecast)


def fixed(leaves, total):
    def forecast(history, future, task):
        return np.array([total] if "level" in history.keys else leaves, float)[:, None]

    return [direct(forecast, vectorised=True)]


@pytest.mark.parametrize(
    ("method", "bounds", "total", "expected"),
    [
        # Unbounded, least squares gives 6.25, 6.25 and -3.75; cutting that off would give 12.5.
        ("ols", None, 5, [5, 5, 0]),
        ("ols", [0, 11], 40, [11, 11, 9]),
        ("top_down", [0, 11], 30, [11, 11, 8]),
        ("top_down", [0, 11], 40, [11, 11, 11]),
        ("top_down", [-20, 20], -10, [-5, -5, 0]),
    ],
)
def test_a_bound_moves_the_other_leaves_and_not_the_sum(method, bounds, total, expected):
    frame = long_table(sales(leaves=3) / 20, "abc", ["shop"])
    data, how = {"id": "shop", "bounds": bounds}, {"levels": [[]], "method": method}
    result = run(frame, "custom", 1, 0, data, plugins=fixed([10, 10, 0], total), reconcile=how)
    np.testing.assert_allclose(result.forecast["mean"], [*expected, sum(expected)], atol=1e-8)


@pytest.mark.filterwarnings("ignore:Converted matrix")
@pytest.mark.parametrize("method", ["ols", "mint_shrink"])
def test_bounded_least_squares_is_the_optimum_that_a_quadratic_solver_finds(method):
    from hierarchicalforecast.methods import MinTrace

    rng = np.random.default_rng(3)
    values = rng.gamma(0.7, 10, (len(LEAVES), 48)) + 0.1
    values[[0, 4], -3:] = 0.1
    frame = long_table(values)
    result = reconciled(frame, folds=6, levels=CROSSED, method=method)
    summing, _, base, actual, fitted, _, mean = arrays(result, frame)
    expected = MinTrace(method, nonnegative=True).fit_predict(
        S=summing, y_hat=base, y_insample=actual, y_hat_insample=fitted
    )["mean"]
    assert (mean == 0).any()
    np.testing.assert_allclose(mean, expected, atol=1e-3)


@st.composite
def hierarchies(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    values = sales(draw(st.integers(6, 30)), rng.integers(1_000))
    if draw(st.booleans()):
        values = rng.poisson(values / 100).astype(float)
    values[0, : draw(st.integers(0, 5))] = np.nan
    levels = draw(st.lists(st.sampled_from(CROSSED[1:]), max_size=3))
    return long_table(values), [[], *levels], draw(st.sampled_from(METHODS)), rng


@settings(max_examples=12)
@given(hierarchies(), st.sampled_from([None, [0, 90], [None, None]]), st.integers(0, 2))
def test_means_and_paths_add_up_and_keep_to_the_bounds(case, bounds, folds):
    frame, levels, method, _ = case
    data = {"bounds": bounds}
    result = reconciled(frame, folds=folds, data=data, levels=levels, method=method, paths=3)
    assert_coherent(result.forecast)
    assert_coherent(result.paths, ["path1", "path2", "path3"])
    assert (np.diff(result.forecast[QUANTILES]) >= 0).all()
    low, high = np.nan_to_num(np.array(bounds or [0, None], float), nan=np.inf) * [-1, 1]
    for table, columns in ((result.forecast, ["mean", *QUANTILES]), (result.paths, ["path1"])):
        leaves = at(table, "state/shop/item", columns)
        assert (leaves >= -abs(low)).all()
        assert (leaves <= high).all()


@settings(max_examples=8)
@given(hierarchies())
def test_the_order_of_rows_levels_and_their_columns_changes_nothing(case):
    frame, levels, method, rng = case
    first = reconciled(frame, levels=levels, method=method)
    shuffled = [list(rng.permutation(levels[index])) for index in rng.permutation(len(levels))]
    second = reconciled(frame.sample(frac=1, random_state=0), levels=shuffled, method=method)
    pd.testing.assert_frame_equal(first.forecast, second.forecast, check_exact=True)


@settings(max_examples=10)
@given(hierarchies())
def test_forecasts_that_already_add_up_are_left_as_they_are(case):
    frame, levels, method, _ = case
    result = reconciled(frame, "naive", levels=levels, method=method)
    plain = run(frame, "naive", 4, 2, {"id": KEYS}).forecast
    leaves = result.forecast[: len(plain)].drop(columns="level")
    pd.testing.assert_series_equal(leaves["mean"], plain["mean"], rtol=1e-9, atol=1e-9)


def test_the_default_trusts_the_level_whose_errors_are_smaller():
    def forecast(history, future, task):
        wild = ("level" in history.keys) == wild_total
        return np.repeat(history.mean(history.values)[:, None] * (1.5 if wild else 1), 4, axis=1)

    for wild_total in (True, False):  # noqa: B007
        plugins = [direct(forecast, vectorised=True)]
        result = run(
            FRAME, "custom", 4, 3, {"id": KEYS}, plugins=plugins, reconcile={"levels": [[]]}
        )
        assert at(result.forecast, "total")[0] == pytest.approx(
            sales().sum(axis=0).mean(), rel=0.05
        )


@pytest.mark.parametrize(
    ("reconcile", "message"),
    [
        ({"levels": [["stat"]]}, "'stat' is not an id or static column.*Did you mean 'state'"),
        ({"levels": []}, "give `levels`"),
        ({"levels": [KEYS]}, "nothing would be summed"),
        ({"method": "mint"}, "reconcile.method: must be 'auto'"),
        ({"method": "middle_out"}, "go together"),
        ({"method": "middle_out", "middle": "item"}, r"starts at \['item'\]; add it"),
        ({"method": "top_down", "levels": ["state"]}, r"starts at \[\]; add it"),
        ({"proportions": "historical"}, "is for the methods top_down"),
        ({"covariates": {"price": "sum"}}, "'price' is not a numeric covariate"),
        ({"totals": "n"}, "reconcile.totals: no model is declared as 'n'"),
        ({"temporal": "week"}, "the data is monthly.*a week is not"),
    ],
)
def test_a_wrong_option_is_refused_with_its_cause(reconcile, message):
    with pytest.raises(InputError, match=message):
        reconciled(FRAME, **reconcile)


def test_series_on_calendars_of_their_own_are_not_added_up():
    with pytest.raises(InputError, match="origin: shared"):
        reconciled(FRAME[:-1], data={"origin": "own"})
