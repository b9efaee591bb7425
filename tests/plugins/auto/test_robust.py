"""The key `robust`, on generated histories whose right forecast is known."""

import re
from pathlib import Path

import holidays
import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

import manycast
from manycast import Future, InputError, Panel, Task
from manycast.testing import MODEL_CHECKS
from manycast_auto.robust.treatment import Treatment
from support import noted, run

ETS = {"use": "smoothing", "robust": True}
SEASONS = {"MS": 12, "QS": 4, "W-MON": 365.25 / 7, "D": 7, "B": 5, "h": 24}


def generated(frequency="MS", length=60, horizon=12, last="2024-12-01", seed=0):
    """`truth` is a level with a mild season. `ago` is 0 at the origin, and negative after it."""
    first = pd.date_range(end=last, periods=length, freq=frequency)[0]
    dates = pd.date_range(first, periods=length + horizon, freq=frequency)
    steps = np.arange(len(dates))
    truth = 500 * (1 + 0.12 * np.sin(2 * np.pi * steps / SEASONS[frequency] + seed))
    noise = np.random.default_rng(seed).normal(1, 0.04, len(dates))
    columns = {"date": dates, "truth": truth, "noise": noise, "ago": length - 1 - steps}
    return pd.DataFrame({"id": "a", **columns})


def forecast(table, model=ETS, **data):
    table = table.assign(y=(table["truth"] * table["noise"]).where(table["ago"] >= 0))
    horizon = int(-table["ago"].min())
    return run(table[["id", "date", "y", *data.get("known", [])]], model, horizon, data=data)


def error(table, result):
    truth = table.loc[table["ago"] < 0, "truth"].to_numpy()
    return np.abs(result.forecast["q0.5"].to_numpy() - truth).mean() / truth.mean()


def date_of(table, ago):
    return str(table.loc[table["ago"] == ago, "date"].item()).removesuffix(" 00:00:00")


def weeks_holding(table, days):
    return table["date"].isin(pd.DatetimeIndex(days).to_period("W").start_time)


@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_model_contract(check):
    check(ETS)


@pytest.mark.parametrize(("frequency", "length"), [("MS", 60), ("QS", 32), ("B", 200), ("h", 400)])
@pytest.mark.parametrize(
    ("ago", "factor", "flag"),
    [(0, 10, "suspect last period"), (0, 0.3, "suspect last period"), (1, 0, "outlier set aside")],
)
def test_a_wild_value_leaves_the_forecast_and_is_flagged(frequency, length, ago, factor, flag):
    table = generated(frequency, length, 6)
    table.loc[table["ago"] == ago, "noise"] *= factor
    result = forecast(table)
    assert error(table, result) < 0.06
    assert result.series["flag"].item() == f"{flag} ({date_of(table, ago)})"


def test_a_recovery_from_a_stock_out_does_not_lift_the_history_before_it():
    sales = np.random.default_rng(0).poisson(400, 60) * 1.0
    sales[40:50] = [0] * 6 + [2, 3, 2, 3]
    task = Task(3, seasons=(12,))
    assert np.nanmax(Treatment.of(Panel.of([sales]), Future(3), task).history.values) < 600


@pytest.mark.parametrize(("last", "is_kept"), [(300, True), (30_000, False)])
def test_an_hourly_queue_may_jump_to_a_level_that_it_has_often_had(last, is_kept):
    rng = np.random.default_rng(0)
    is_busy = np.repeat([0, 1] * 5 + [0], rng.integers(80, 200, 11))
    swell = np.exp(np.convolve(rng.normal(size=len(is_busy)), np.hanning(12), "same") / 20)
    queue = np.append(np.where(is_busy, 300, 5) * swell, last)
    dates = pd.date_range("2024-01-01", periods=len(queue), freq="h")
    result = run(pd.DataFrame({"id": "a", "date": dates, "y": queue}), {**ETS, "use": "naive"})
    assert result.forecast["mean"].iloc[0] == pytest.approx(last * is_kept, abs=20)


@pytest.mark.parametrize(("factor", "edge"), [(0.4, "q0.1"), (2.5, "q0.9")])
def test_the_interval_covers_both_readings_of_the_last_value(factor, edge):
    table = generated()
    table.loc[table["ago"] == 0, "noise"] *= factor
    result, truth = forecast(table), table["truth"].to_numpy()[-12:]
    for level in (truth, factor * truth):
        assert ((result.forecast["q0.1"] < level) & (level < result.forecast["q0.9"])).mean() > 0.6
    assert np.allclose(result.forecast[edge], factor * truth, rtol=0.25)


@pytest.mark.parametrize("steps", [2, 4, 15])
@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_lasting_step_is_followed_and_is_no_trend(steps, factor):
    table = generated()
    table.loc[table["ago"] < steps, "truth"] *= factor
    result = forecast(table, ETS | {"trend": "theta"})
    assert error(table, result) < 0.08
    assert result.series["flag"].item() == f"level shift ({date_of(table, steps - 1)})"


@pytest.mark.parametrize("is_on_a_promotion", [False, True])
@pytest.mark.parametrize(("steps", "factor"), [(15, 3), (50, 0.3), (160, 3)])
def test_an_old_fit_follows_a_step_among_promotions(steps, factor, is_on_a_promotion):
    table = generated("D", 800, 7)
    table["promo"] = 1.0 * (np.random.default_rng(0).random(len(table)) < 0.12)
    table.loc[table["ago"].isin([steps - 1, -2]), "promo"] = [float(is_on_a_promotion), 1]
    table["truth"] *= (1 + 0.5 * table["promo"]) * np.where(table["ago"] < steps, factor, 1)
    table["y"] = (table["truth"] * table["noise"]).where(table["ago"] >= 0)
    given = table[["id", "date", "y", "promo"]]
    earlier = given[:607].assign(y=given["y"][:600])
    trees = {"use": "lightgbm", "base": "overall", "rows": 4_000, "trees": 100, "robust": True}
    found = run(earlier, trees, 7, data={"known": ["promo"]}).predict(given)
    assert np.allclose(found["mean"], table["truth"][-7:], rtol=0.2)


def test_a_step_that_comes_with_a_new_price_is_left_to_the_model():
    table = generated("D", 400, 7).assign(price=5.0)
    table.loc[table["ago"].between(300, 320) | table["ago"].between(200, 210), "price"] = 4.9
    table.loc[table["ago"] < 20, "price"] = 4.8
    table.loc[table["ago"] < 20, "truth"] *= 3
    assert "level shift" not in str(forecast(table, known=["price"]).series["flag"].item())


def test_a_slump_that_is_over_leaves_no_mark_on_the_season():
    table = generated()
    table.loc[table["ago"].between(22, 29), "truth"] *= 0.3
    assert error(table, forecast(table, ETS | {"trend": "theta"})) < 0.06


@pytest.mark.parametrize(("rate", "within"), [(1.015, 0.05), (0.92, 0.15)])
def test_steady_growth_and_decay_are_followed_and_not_flagged(rate, within):
    table = generated()
    table["truth"] *= rate ** -table["ago"].clip(upper=40 if rate < 1 else None).astype(float)
    result = forecast(table)
    assert error(table, result) < within
    assert result.series["flag"].isna().all()


@pytest.mark.parametrize("weeks", [2, 3, 5])
def test_a_promotion_of_a_few_weeks_never_rescales_the_ordinary_ones(weeks):
    rng = np.random.default_rng(weeks)
    values = rng.poisson(15 * rng.lognormal(0, 0.25, (300, 130))).astype(float)
    for row in values:
        for start in rng.integers(10, 115, 3):
            row[start : start + weeks] *= 20
    treated = Treatment.of(Panel.of(values), Future(4), Task(4, seasons=(52,))).history
    for steps in (slice(10), slice(-10, None)):
        ratios = np.median(treated.last(130)[:, steps], 1) / np.median(values[:, steps], 1)
        assert 0.25 < ratios.min() <= ratios.max() < 4


def test_a_balance_that_was_once_small_and_negative_may_take_an_ordinary_step():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(0, 5, 60).cumsum(), 1000 + rng.normal(0, 5, 9), [1200]])
    treated = Treatment.of(Panel.of([values]), Future(4), Task(4))
    assert treated.history.values[-1] == 1200


def test_a_discontinued_product_stays_at_zero_but_a_seasonal_one_and_a_slow_one_do_not():
    ended, seasonal, slow = (generated().assign(id=name) for name in "abc")
    ended.loc[ended["ago"] < 5, "truth"] = 0
    seasonal.loc[seasonal["date"].dt.month > 7, "truth"] = 0
    slow = slow.assign(truth=np.where(slow["ago"] % 6 == 5, 3.0, 0), noise=1)
    result = forecast(pd.concat([ended, seasonal, slow]), {"use": "mean", "robust": True})
    totals = result.forecast.groupby("id")["mean"].sum()
    assert totals["a"] == 0 < min(totals["b"], totals["c"])
    assert result.series["flag"].notna().tolist() == [True, False, False]


def test_a_closure_that_is_over_does_not_lower_the_level():
    table = generated("D", 200, 14)
    table.loc[table["ago"].between(5, 30), "noise"] = 0
    result = forecast(table, {"use": "seasonal_naive", "robust": True})
    assert error(table, result) < 0.08
    assert result.series["flag"].item() == f"closure set aside ({date_of(table, 30)})"


def test_a_launch_that_has_levelled_off_stays_level():
    table = generated(length=12)
    table["truth"] = 565 / (1 + np.exp(1.1 * (table["ago"] - 5)))
    assert error(table, forecast(table)) < 0.15


def test_a_peak_seen_once_comes_back_but_a_mistyped_month_does_not():
    table = generated(length=16, last="2025-06-01")
    table.loc[table["date"].dt.month == 12, "truth"] *= 3
    table.loc[table["ago"] == 10, "noise"] *= 10
    assert error(table, forecast(table)) < 0.2


@pytest.mark.parametrize(("month", "comes_back"), [(12, True), (6, False)])
def test_three_busy_days_seen_once_come_back_only_at_the_end_of_the_year(month, comes_back):
    table = generated("D", 450, 28, f"2024-{month:02}-05")
    busy = (table["date"].dt.month == month) & table["date"].dt.day.between(20, 22)
    table.loc[busy & (comes_back | (table["ago"] >= 0)), "truth"] *= 3
    assert error(table, forecast(table)) < 0.06


@pytest.mark.parametrize(
    ("frequency", "length", "is_special"),
    [
        ("D", 400, lambda table: table["date"].dt.is_month_end),
        ("D", 400, lambda table: table["date"].dt.day.isin([1, 15])),
        ("D", 1100, lambda table: table["date"].dt.strftime("%m%d").between("1210", "1224")),
        ("B", 300, lambda t: t["date"].isin(pd.date_range("2020", "2026", freq="BME"))),
        ("W-MON", 340, lambda t: weeks_holding(t, [f"{y}-12-24" for y in range(2015, 2026)])),
    ],
)
def test_a_peak_that_follows_the_date_lands_on_it(frequency, length, is_special):
    table = generated(frequency, length, 35)
    table.loc[is_special(table), "truth"] *= 3
    result = forecast(table)
    assert np.allclose(result.forecast["mean"], table["truth"][-35:], rtol=0.2)
    assert result.series["flag"].isna().all()


def test_easter_and_a_named_moving_holiday_land_in_the_right_week():
    table, years = generated("W-MON", 330, 13, "2026-02-23"), range(2018, 2027)
    named = holidays.country_holidays("AE", years=years, language="en_US")
    eids = [day for day, name in named.items() if "Fitr" in name]
    for days, data in ((list(map(easter, years)), {}), (eids, {"holidays": "AE"})):
        own = table.assign(truth=table["truth"] * np.where(weeks_holding(table, days), 2.5, 1))
        assert own["truth"][-13:].max() > 1000
        assert np.allclose(forecast(own, **data).forecast["mean"], own["truth"][-13:], rtol=0.25)


def test_a_holiday_takes_nothing_from_a_day_that_is_already_quiet():
    table = generated("D", 1500, 28, "2021-12-12")
    is_off = (table["date"].dt.dayofweek > 4) | (table["date"].dt.strftime("%m%d") == "1225")
    table["truth"] = np.where(is_off, 100.0, 500.0)
    assert np.allclose(forecast(table).forecast["mean"], table["truth"][-28:], rtol=0.15)


def test_a_promotions_spike_is_no_outlier():
    table = generated("W-MON", 100, 4).assign(promo=0.0)
    table.loc[table["ago"].isin([30, 0, -3]), "promo"] = 1
    table["truth"] *= 1 + 4 * table["promo"]
    result = forecast(table, known=["promo"])
    assert error(table, result) < 0.15
    assert result.series["flag"].isna().all()


@pytest.mark.parametrize("is_planned", [True, False])
def test_a_yearly_promotion_follows_the_plan_and_not_the_date(is_planned):
    table = generated("D", 1100, 28)
    is_on = table["date"].dt.strftime("%m%d").between("1210", "1217")
    table["promo"] = (is_on & (is_planned | (table["ago"] >= 0))) * 1.0
    table["truth"] *= 1 + 2 * table["promo"]
    found = forecast(table, known=["promo"]).forecast["mean"]
    assert np.allclose(found, table["truth"][-28:], rtol=0.25)


def test_a_price_beyond_its_history_acts_by_the_evidence_for_it():
    table = generated("W-MON", 104, 8)
    prices = np.where(table["ago"] < 0, 18, np.random.default_rng(1).uniform(9, 11, len(table)))
    elastic = table.assign(price=prices, truth=table["truth"] * (prices / 10) ** -1.5)
    assert error(elastic, forecast(elastic, known=["price"])) < 0.25
    prices = np.select([table["ago"] < 0, table["ago"] < 40], [11, 10], 9.99)
    penny = table.assign(price=prices, truth=table["truth"] * np.where(table["ago"] < 40, 1.1, 1))
    assert error(penny, forecast(penny, {"use": "linear", "robust": True}, known=["price"])) < 0.15


def test_equal_values_get_an_interval_that_narrows_with_their_number():
    widths = []
    for length in (8, 60):
        table = pd.DataFrame({"date": pd.date_range("2020", periods=length, freq="MS"), "y": 40.0})
        found = manycast.run({"horizon": 3, "executor": {"workers": 0}}, table).forecast
        assert np.allclose(found["mean"], 40)
        widths.append((found["q0.9"] - found["q0.1"]).mean())
    assert 20 > widths[0] > 4 * widths[1] > 0


def test_flags_are_ranked_by_volume_and_reach_the_files_and_the_report(tmp_path):
    parts = []
    for name, size in {"<small>": 1, "clean": 50, "large": 20}.items():
        part = generated(seed=size)[:60].assign(id=name)
        parts.append(part.assign(y=size * part["truth"] * part["noise"]))
    table = pd.concat(parts, ignore_index=True)[["id", "date", "y"]]
    table.loc[[40, 179], "y"] *= 10
    result = run(table, ETS, reconcile={"levels": [[]]})
    result.save(tmp_path / "run")
    saved = pd.read_csv(tmp_path / "run/series.csv")
    np.testing.assert_array_equal(saved["flag_rank"], [2, np.nan, 1, np.nan])
    assert saved["at_stake"][0] == pytest.approx(0.9 * table["y"][40], rel=0.02)
    assert noted(result, "2 series", "id='large'", "suspect last period (2024-12-01)")
    page = (tmp_path / "run/report.html").read_text()
    listed = re.findall(r">([^<>]*)</button>: (suspect last period|outlier set aside)", page)
    assert listed == [("large", "suspect last period"), ("&lt;small&gt;", "outlier set aside")]
    again = manycast.load(tmp_path / "run").predict_in_full(table)
    assert again.series["flag"].equals(result.series["flag"])


def test_a_forecast_far_outside_its_history_is_flagged():
    table = pd.DataFrame({"id": "a", "date": range(12), "y": 10.0 + 5 * np.arange(12)})
    result = run(table, {"use": "drift", "robust": True}, horizon=12)
    # The history spans 55, and the line is over half of that above it after six steps.
    assert result.series["flag"].item() == "forecast far outside history (17)"


def test_the_manuals_example_and_turning_it_off():
    page = (Path(__file__).parents[3] / "docs/how-to/untidy-history.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {"__name__": "example"})
    means = names["run"].forecast.groupby("item")["mean"].mean()
    assert means.to_dict() == pytest.approx({"cocoa": 0, "milk": 100, "tea": 100}, abs=3)
    off = manycast.run(
        {"horizon": 6, "preset": {"use": "default", "robust": False}}, names["sales"]
    )
    assert "flag" not in off.series
    assert off.forecast.query("item == 'tea'")["mean"].min() > 110
    with pytest.raises(InputError, match=r"preset\.robst: unknown key\. Did you mean 'robust'"):
        manycast.check({"horizon": 6, "preset": {"use": "fast", "robst": False}}, names["sales"])


def test_an_explanation_names_the_calendars_effect_and_adds_up():
    table = generated("D", 400, 35)
    table.loc[table["date"].dt.is_month_end, "truth"] *= 3
    history = table.assign(y=table["truth"] * table["noise"])[:400][["id", "date", "y"]]
    result = run(history, ETS, 35)
    bench, rows = result.on(history), np.array([0])
    [(_, parts)] = bench.fitted("m").ask(lambda fitted, *data: fitted.drivers(*data), rows)
    assert np.allclose(sum(parts.values()), result.forecast["mean"])
    assert np.flatnonzero(parts["history", "calendar effects"][0]).tolist() == [29]


@pytest.mark.parametrize("seed", range(4))
def test_a_series_is_treated_alike_in_any_units_and_among_any_others(seed):
    rng, task = np.random.default_rng(seed), Task(6, seasons=(12,))
    series = []
    for length in rng.integers(1, 150, 25):
        values = rng.normal(100, 5, length) - rng.choice([0, 100], p=[0.8, 0.2])
        values *= rng.choice([1, 10, 0, np.nan], length, p=[0.9, 0.03, 0.03, 0.04])
        values[rng.integers(length) :] *= rng.choice([1, 3, 0])
        series.append(values)
    panel = Panel.of(series)
    together = Treatment.of(panel, Future(6), task)
    assert together.findings
    assert not np.isinf(together.history.values).any()
    for row, values in enumerate(series):
        alone = Treatment.of(Panel.of([1024 * values]), Future(6), task).history.values
        np.testing.assert_allclose(alone / 1024, together.history.series(row), 1e-4, 1e-6)
    np.testing.assert_array_equal(panel.values, np.concatenate(series))


@pytest.mark.parametrize("kind", ["noise", "walk", "counts"])
def test_clean_series_are_almost_never_touched(kind):
    rng = np.random.default_rng(0)
    shocks = rng.normal(0, 0.1, (500, 72))
    values = {
        "noise": 1 + shocks,
        "walk": np.exp(shocks.cumsum(1)),
        "counts": rng.poisson(6, (500, 72)),
    }
    found = Treatment.of(Panel.of(values[kind]), Future(12), Task(12, seasons=(12,))).findings
    assert len({one.row for one in found}) <= 10
