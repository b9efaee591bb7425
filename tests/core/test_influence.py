"""One odd series does not make a choice for all the others."""

import numpy as np
import pytest

from support import direct, of, run, seasonal, table

MEMBERS = {"s": "seasonal_naive", "n": "naive"}
QUIET = 1.0 * (np.arange(60) == 30)
ODD = {
    "takes off in the fold": QUIET + 500 * (np.arange(60) >= 56),
    "takes off just before it": QUIET + 500 * (np.arange(60) >= 53),
    "takes off from nothing": 1e6 * (np.arange(60) >= 56),
    "nearly stops": np.where(np.arange(60) < 55, seasonal(60, 99, noise=3), 1e-3),
}


def panel(count=12, **odd):
    return table({f"s{i}": seasonal(60, i, swing=30, noise=2) for i in range(count)} | odd)


def weights(frame, members=MEMBERS, rule="learned", **keys):
    blend = {"use": "ensemble", "members": list(members), "weights": rule}
    return run(frame, members | {"blend": blend}, **({"folds": 1} | keys)).weights["blend"]


@pytest.mark.parametrize("odd", ODD)
@pytest.mark.parametrize(
    ("rule", "metric"),
    [
        *(("learned", one) for one in ("sql", "mase", "rmsse", "mae", "rmse", "wql", "mape")),
        *((one, "sql") for one in ("greedy", "least_squares", "inverse_error")),
    ],
)
def test_the_others_keep_their_weights(odd, rule, metric):
    assert weights(panel(z=ODD[odd]), rule=rule, metric=metric)["s"] > 0.85


@pytest.mark.parametrize(("count", "launches"), [(2, 1), (40, 10)])
def test_few_series_or_many_launches_change_nothing(count, launches):
    odd = {f"z{i}": ODD["takes off in the fold"] * (1 + i) for i in range(launches)}
    assert weights(panel(count, **odd))["s"] > 0.85


def test_a_large_series_still_counts_for_more_in_the_targets_units():
    walk = 1e6 + 2e4 * np.arange(60) + seasonal(60, swing=0, noise=1e3)
    assert weights(panel(big=walk), metric="mae")["n"] > 0.85


def test_a_member_that_is_wild_on_some_series_still_loses_weight():
    def wild(history, future, task):
        rare = history.keys["id"].isin(["s0", "s1", "s2"]).to_numpy()[:, None]
        return history.last(12)[:, : future.horizon] * np.where(rare, 100, 1)

    members = {"s": "seasonal_naive", "w": "custom"}
    assert weights(panel(30), members, metric="mase", plugins=[direct(wild)])["w"] < 0.1


@pytest.mark.parametrize("metric", ["sql", "rmsse", "mae"])
@pytest.mark.parametrize("rule", ["learned", "least_squares", "inverse_error"])
def test_a_member_with_no_error_gets_all_the_weight(rule, metric):
    frame = table({i: np.tile(np.arange(12.0) ** 2 + i, 5) for i in range(3)})
    assert weights(frame, rule=rule, metric=metric)["s"] > 0.999


def test_exact_series_are_heard_beside_one_that_has_a_scale():
    exact = {f"e{i}": np.tile(np.arange(12.0) ** 2 + i, 5) for i in range(10)}
    assert weights(table(exact | {"line": np.arange(60.0)}))["s"] > 0.9


def test_so_it_does_where_the_metric_is_undefined():
    frame = table({"a": np.append(np.full(50, 9.0), np.zeros(10))})
    assert weights(frame, {"m": "mean", "n": "naive"}, metric="wape")["n"] > 0.9


def test_tuning_chooses_for_the_many():
    model = {"use": "seasonal_naive", "tune": {"space": {"season": [1, 12]}, "folds": 1}}
    result = run(panel(z=ODD["takes off just before it"]), model | {"season": 5})
    assert result.details["m"]["tuning"]["options"] == {"season": 12}


def test_the_bootstrap_lends_no_launch_to_other_series():
    models = {"s": "seasonal_naive", "paths": {"use": "bootstrap", "member": "s"}}
    result = run(panel(6, z=ODD["takes off in the fold"]), models, folds=1, quantiles=[0.5, 0.99])
    assert (of(result.forecast, "s0", "q0.99") - of(result.forecast, "s0")).max() < 15
