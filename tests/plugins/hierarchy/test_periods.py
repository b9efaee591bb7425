import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from hierarchies import assert_coherent, at, long_table, reconciled, sales
from support import QUANTILES, direct, noted, run


def shops(values, **keys):
    return long_table(values, "abc", ["shop"], **keys)


def sums(frame, column, rule):
    """By shop, for the periods of a pandas rule."""
    starts = frame["date"].dt.tz_localize(None).dt.to_period(rule).dt.start_time
    return frame.groupby(["shop", starts])[column].sum()


CALENDARS = [
    ({"freq": "MS", "end": "2024-11-01"}, 130, 14, {"temporal": "quarter"}, "Q", 5),
    (
        {"freq": "ME", "end": "2024-12-31"},
        130,
        15,
        {"temporal": "year", "year_starts": 4},
        "Y-MAR",
        2,
    ),
    ({"freq": "QS", "end": "2024-10-01"}, 50, 9, {"temporal": "year"}, "Y", 2),
    ({"freq": "D", "end": "2024-03-06"}, 90, 20, {"temporal": "week"}, "W-SUN", 3),
    (
        {"freq": "D", "end": "2024-03-09"},
        90,
        14,
        {"temporal": "week", "week_starts": "Sun"},
        "W-SAT",
        2,
    ),
    ({"freq": "B", "end": "2024-01-31"}, 300, 42, {"temporal": "month"}, "M", 2),
    (
        {"freq": "h", "end": "2024-03-30 05:00", "tz": "Europe/Berlin"},
        300,
        41,
        {"temporal": "day"},
        "D",
        2,
    ),
    (
        {"freq": "30min", "end": "2024-03-30 05:00", "tz": "Asia/Kolkata"},
        99,
        5,
        {"temporal": "hour"},
        "h",
        3,
    ),
]


@pytest.mark.parametrize(("dates", "length", "horizon", "how", "rule", "count"), CALENDARS)
def test_each_finished_period_is_the_sum_of_its_steps(dates, length, horizon, how, rule, count):
    frame = shops(sales(length, leaves=2), **dates)
    result = reconciled(frame, horizon=horizon, folds=1, levels=[[]], **how)
    assert_coherent(result.temporal)
    ahead = result.forecast.query("level == 'shop'").rename(columns={"mean": "y"})
    expected = sums(pd.concat([frame, ahead]), "y", rule)
    found = result.temporal.query("level == 'shop'")
    assert found["date"].dt.tz == frame["date"].dt.tz
    found = found.set_index(["shop", found["date"].dt.tz_localize(None)])["mean"]
    assert len(found) == 2 * count
    np.testing.assert_allclose(found, expected[found.index], rtol=1e-12)


def test_a_periods_model_sees_only_complete_periods():
    seen = []

    def forecast(history, future, task):
        if history.calendar.unit == "month":
            seen.append((history, future, task))
        return np.ones((len(history), future.horizon))

    values = np.ones((2, 400))
    values[1, :60], values[0, 100], values[0, 120:130] = np.nan, np.nan, np.nan
    frame = shops(values, freq="D", end="2024-03-20").assign(promo=1.0)
    frame["y"] = frame["y"].where(frame["date"] <= "2024-02-10")
    how = {"temporal": "month", "covariates": {"promo": "sum"}}
    plugins = [direct(forecast, vectorised=True, missing=True, any_scale=True, known=True)]
    run(frame, "custom", 39, 0, {"id": "shop", "known": "promo"}, plugins=plugins, reconcile=how)
    [(history, future, task)] = seen
    # The table starts on 15 February 2023, and the second shop on 16 April.
    np.testing.assert_allclose(history.series(0), [30] * 3 + [np.nan] + [30] * 7)
    np.testing.assert_allclose(history.series(1), [30] * 9)
    assert (future.known["promo"][0, 0], task.seasons) == (30, (12,))


@pytest.mark.parametrize("folds", [0, 2])
def test_a_short_month_does_not_raise_its_days(folds):
    frame = shops(np.full((2, 400), 100.0), freq="D", end="2025-01-31")
    result = reconciled(frame, "naive", 31, folds, levels=[[]], temporal="month")
    np.testing.assert_allclose(at(result.forecast, "total"), 200)
    np.testing.assert_allclose(at(result.temporal, "total"), 28 * 200)


@pytest.mark.parametrize("backtest", [{}, {"mode": "sliding", "window": 10}])
def test_the_month_under_way_counts_stopped_leaves_and_bears_a_small_gap(backtest):
    values = np.array([[100.0] * 60, [50] * 60, [1] * 60])
    values[1, -12:], values[2, -6:-1] = np.nan, np.nan
    frame = shops(values, freq="D", end="2024-11-25")
    result = reconciled(
        frame, "naive", 7, 1, spec={"backtest": backtest}, levels=[[]], temporal="month"
    )
    months = result.temporal.set_index(result.temporal["shop"].fillna("total"))
    assert months["mean"].to_dict() == pytest.approx({"a": 3_000, "b": 650, "total": 3_680})
    assert months.loc["total", "observed"] == pytest.approx(3_175)


def test_least_squares_over_time_and_groups_is_the_textbook_projection():
    values = sales(120, leaves=2)
    result = reconciled(
        shops(values), horizon=6, folds=0, levels=[[]], temporal="quarter", method="wls_struct"
    )
    across, over = np.array([[1, 0], [0, 1], [1, 1]]), np.kron(np.eye(2), np.ones(3))
    summing = np.vstack([np.kron(across, np.eye(6)), np.kron(across, over)])
    months = across @ values
    quarters = months.reshape(3, -1, 3).sum(axis=2)
    base = [
        history[:, -3:].max(axis=1)[:, None] + np.arange(steps)
        for history, steps in ((months, 6), (quarters, 2))
    ]
    root = summing.sum(axis=1) ** -0.5
    target = np.concatenate([part.ravel() for part in base])
    expected = np.linalg.lstsq(summing * root[:, None], target * root)[0]
    np.testing.assert_allclose(at(result.forecast, "shop"), expected, rtol=1e-9)


@pytest.mark.parametrize("walk", [False, True], ids=["noise", "random walk"])
def test_a_periods_interval_follows_how_errors_last(walk):
    noise = np.random.default_rng(0).normal(0, 1, (3, 700))
    frame = shops(1_000 + (noise.cumsum(axis=1) if walk else noise), freq="D", end="2024-06-30")
    result = reconciled(
        frame, "naive" if walk else "mean", 14, 3, levels=[[]], temporal="week", method="bottom_up"
    )
    # A week's sum holds a walk's first shock 7 times, its second 6 times, and so on.
    deviation = np.sqrt(3 * (140 if walk else 7))
    width = np.ptp(at(result.temporal, "total", QUANTILES)[0])
    assert 0.75 < width / (2 * norm.ppf(0.9) * deviation) < 1.35


def test_one_series_is_reconciled_over_time_alone_and_scored_by_period():
    frame = shops(sales(130, leaves=1)).drop(columns="shop")
    result = reconciled(frame, horizon=12, folds=2, levels=[], temporal=["year", "quarter"])
    assert list(result.temporal["period"]) == ["quarter"] * 4 + ["year"]
    np.testing.assert_allclose(result.temporal["mean"].sum(), 2 * result.forecast["mean"].sum())
    scores = result.scores("level").set_index(["period", "model"])["rmse"]
    folds = result.backtest.query("model == 'm (reconciled)'")
    misses = (folds["actual"] - folds["mean"]).groupby(folds["fold"]).sum()
    assert scores["year", "m (reconciled)"] == pytest.approx(np.sqrt((misses**2).mean()))
    assert scores["year", "m"] != scores["year", "m (reconciled)"]


def test_a_period_that_the_horizon_or_the_table_cuts_short_has_no_total():
    frame = shops(sales(40, leaves=2), freq="D", end="2024-06-15")
    result = reconciled(frame, horizon=20, levels=[[]], temporal=["month", "quarter", "year"])
    assert set(result.temporal["period"]) == {"month"}
    assert noted(result, "month from 2024-07-01 ends after the horizon")
    assert noted(result, "quarter from 2024-04-01", "too much of that is unknown")


def test_a_model_that_cannot_work_on_a_period_leaves_it_summed():
    def forecast(history, future, task):
        if history.calendar.step == 3:
            raise ValueError("monthly data only")
        return history.last(future.horizon)

    frame, how = shops(sales(leaves=2)), {"temporal": "quarter"}
    result = run(frame, "custom", 3, 1, {"id": "shop"}, plugins=[direct(forecast)], reconcile=how)
    assert noted(result, "Totals by quarter", "only summed", "monthly data only")
    np.testing.assert_allclose(result.temporal["mean"], sales(leaves=2)[:, -3:].sum(axis=1))
