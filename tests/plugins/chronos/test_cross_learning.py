"""Series read together, against the real Chronos-2."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from manycast import InputError, Panel
from manycast.testing import MODEL_CHECKS
from support import QUANTILES, monthly, of, run, seasonal, table

groups = pytest.importorskip("manycast_chronos.groups").groups

TOGETHER = {"use": "chronos", "cross_learning": True, "precision": "float32"}
LEVELS = [0.1, 0.5, 0.9]


@pytest.fixture(scope="module")
def library():
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2")


def planned(flags):
    """Three series of 70 values and 6 steps to forecast, each lifted by its row of `flags`."""
    values = np.array([seasonal(76, seed) for seed in range(3)]) + 30 * flags
    values[:, 70:] = np.nan
    return values[:, :70], table(dict(zip("abc", values, strict=True))).assign(flag=flags.ravel())


COMMON = np.tile(np.random.default_rng(0).random(76) < 0.3, (3, 1)) * 1.0
OWN = (np.random.default_rng(0).random((3, 76)) < 0.3) * 1.0


@pytest.mark.slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check(TOGETHER)


def test_it_equals_the_library_with_each_series_own_covariate(library):
    values, frame = planned(OWN)
    inputs = [
        {"target": y, "past_covariates": {"x": x[:70]}, "future_covariates": {"x": x[70:]}}
        for y, x in zip(values, OWN, strict=True)
    ]
    expected, _ = library.predict_quantiles(inputs, 6, LEVELS, cross_learning=True)
    forecast = run(frame, TOGETHER | {"batch_size": 2}, data={"known": "flag"}).forecast
    np.testing.assert_allclose(forecast[QUANTILES], np.concatenate(expected).reshape(-1, 3), 1e-4)


@pytest.mark.parametrize("choice", [True, "auto"])
def test_with_a_common_covariate_it_equals_one_multivariate_series(library, choice):
    values, frame = planned(COMMON)
    sides = {"past_covariates": {"x": COMMON[0, :70]}, "future_covariates": {"x": COMMON[0, 70:]}}
    [expected], _ = library.predict_quantiles([{"target": values} | sides], 6, LEVELS)
    forecast = run(frame, TOGETHER | {"cross_learning": choice}, data={"known": "flag"}).forecast
    np.testing.assert_allclose(forecast[QUANTILES], expected.reshape(-1, 3), rtol=1e-4)


def test_auto_keeps_series_with_their_own_plans_apart():
    auto, apart = (
        run(planned(OWN)[1], TOGETHER | {"cross_learning": choice}, data={"known": "flag"}).forecast
        for choice in ("auto", False)
    )
    pd.testing.assert_frame_equal(auto, apart)


def test_explain_scenarios_and_predicting_some_series_work():
    frame = planned(COMMON)[1]
    result = run(frame, TOGETHER, data={"known": "flag"})
    both = result.what_if({"on": {"set": {"flag": 1}}, "off": {"set": {"flag": 0}}}, frame)
    means = both.groupby("scenario")["mean"].mean()
    assert means["on"] - means["off"] == pytest.approx(30, abs=5)
    assert "flag" in str(result.explain(frame, series="id=a"))
    some = result.predict(frame[frame["id"] != "c"])
    np.testing.assert_allclose(of(some, "a"), of(result.forecast, "a"), rtol=0.05)


def test_a_series_never_reads_one_that_ends_later():
    frame = table({"a": seasonal(48), "b": seasonal(48, 1), "late": seasonal(54, 2)})
    frame.loc[frame["id"] == "late", "date"] += pd.DateOffset(months=6)
    with_late, without = (
        run(rows, TOGETHER, data={"origin": "own"}).forecast
        for rows in (frame, frame[frame["id"] != "late"])
    )
    np.testing.assert_allclose(of(with_late, "a"), of(without, "a"), rtol=1e-6)


@pytest.mark.parametrize(
    ("covariate", "sizes"),
    [(np.zeros(420), [70] * 3), (np.arange(420.0), [42] * 5)],
    ids=["common", "own"],
)
def test_groups_are_even_runs_of_sorted_ids_in_any_order(covariate, sizes):
    names = [f"s{number:03}" for number in range(210)]
    panel = Panel.of([[1, 2]] * 210)
    panel = replace(panel, keys=pd.DataFrame({"id": names}), known={"x": covariate})
    shuffled = panel.take(np.random.default_rng(0).permutation(210))
    found = [shuffled.keys["id"][rows].tolist() for rows in groups(shuffled)]
    assert found == [part.tolist() for part in np.split(np.array(names), np.cumsum(sizes)[:-1])]


def test_bolt_refuses_it_but_takes_auto():
    bolt = TOGETHER | {"model": "amazon/chronos-bolt-tiny"}
    with pytest.raises(InputError, match="`cross_learning` needs Chronos-2"):
        run(monthly(), bolt)
    assert set(run(monthly(), bolt | {"cross_learning": "auto"}).series["status"]) == {"ok"}
