"""What report.html says, against figures worked out from the run's own tables."""

import html
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import Deferred, Evaluator, Forecast
from manycast_analysis.scores import meaning
from manycast_report import catalogue
from manycast_report.page import report
from support import direct, monthly, plugin, run, seasonal, table

SAVED = sorted(Path(__file__).parents[2].glob("core/saved_runs/*/run"))


def words(result):
    body = report(result).decode().partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", body)).split())


def data(page, name):
    return json.loads(re.search(f'id="{name}">(.*?)</script>', page.decode())[1])


def constant(level, reach):
    def forecast(history, future, task):
        mean = np.full((len(history), future.horizon), float(level))
        return Forecast(mean, mean[..., None] + reach * np.sign(np.array(task.quantiles) - 0.5))

    return direct(forecast, quantiles=True)


@pytest.fixture(scope="module")
def noise():
    random = np.random.default_rng(0)
    return table({f"s{i}": random.normal(100, 10, 60) for i in range(30)})


def test_a_saved_run_has_the_same_report_as_when_loaded(tmp_path):
    run(monthly(), folds=2).save(tmp_path / "run")
    assert (tmp_path / "run/report.html").read_bytes() == report(manycast.load(tmp_path / "run"))


def test_saving_does_not_import_plotly(python):
    done = python("-c", "import sys, manycast_report.page; print('plotly' in sys.modules)")
    assert done.stdout.strip() == "False"


def test_the_first_screen_gives_the_leaderboards_figures(noise):
    result = run(noise, "custom", folds=3, plugins=[constant(100, 12.816)])
    scores, text = result.leaderboard.set_index("model"), words(result)
    assert "y for 30 series, 6 months ahead: 2025-01-01 to 2025-06-01" in text
    assert "3 earlier dates and comparing with 540 actual values" in text
    assert f"Typically by {scores.wape['m']:.1%}" in text
    assert "simple rule? Yes Repeating what happened 12 months earlier" in text
    assert f"was typically off by {scores.wape['seasonal_naive']:.1%}" in text
    assert f"hold? Yes {scores.coverage['m']:.0%} of actual values" in text
    assert "Biased" not in text


@pytest.mark.parametrize(
    ("level", "reach", "expected"),
    [
        (100, 4, ["hold? No: too narrow"]),
        (100, 25, ["hold? Yes, with room to spare"]),
        (130, 12, ["simple rule? No Repeating", "Biased: 30", "% too high"]),
    ],
)
def test_a_poor_forecast_is_called_one(noise, level, reach, expected):
    text = words(run(noise, "custom", folds=3, plugins=[constant(level, reach)]))
    assert [phrase for phrase in expected if phrase not in text] == []


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"folds": 0}, "Not tested It was not tested on the past"),
        ({"folds": 1}, "Too few tests to say"),
        ({"folds": 1, "quantiles": [0.9]}, "It has no range"),
        ({"folds": 1, "model": "seasonal_naive"}, "No: it is that rule"),
    ],
)
def test_it_claims_no_more_than_was_tested(keys, expected):
    assert expected in words(run(monthly(1), **keys))


def test_the_models_table_says_how_sure_each_difference_is(noise):
    models = {"last": "naive", "m": "custom"}
    result = run(noise, models, folds=5, plugins=[constant(100, 12.816)])
    row, text = result.leaderboard.set_index("model").loc["last"], words(result)
    shown = re.search(r"last \S+ (\S+) \((\S+) to (\S+)\) worse", text).groups()
    expected = row[["difference", "difference_low", "difference_high"]].to_numpy(float)
    np.testing.assert_allclose(np.array(shown, float), expected, atol=0.005)
    assert "too little evidence" not in text


def test_a_gap_that_varies_between_folds_is_said_to_be_perhaps_chance():
    # Seasonal naive is exact in the first two folds, and far off in the last.
    values = np.append(np.tile(seasonal(12), 4), np.full(6, 100.0))
    frame = table({"a": values, "b": values + 1})
    text = words(run(frame, "mean", folds=3, metric="mae"))
    assert re.search(r"seasonal_naive [\d.]+ -[\d.]+ \(-[\d.]+ to \+[\d.]+\) cannot tell", text)
    assert "The gap varied enough between tests that it may be chance" in text


def test_one_fold_gives_no_interval_and_says_why(noise):
    text = words(run(noise, folds=1))
    assert "too little evidence to say how sure" in text
    assert "95% interval" not in text


def test_values_that_are_all_zero_get_no_percentage():
    text = words(run(table({"a": np.zeros(40)}), folds=2))
    assert "Every actual value in the tests was zero" in text
    assert "nan" not in text


def test_fallen_back_new_and_stopped_series_are_listed():
    frame = pd.concat(
        [
            table({"old": seasonal(60), "short": seasonal(2)}),
            table({"closed": seasonal(30)}, end="2021-01-01"),
            table({"launch": np.full(6, np.nan)}, end="2025-06-01"),
        ]
    )
    text = words(run(frame, "smoothing"))
    assert re.search("backup model: 1 .* short : m fell back", text)
    assert re.search("New: 1 .* launch : no history", text)
    assert re.search("Stopped: 1 .* closed : last observed at 2021-01-01", text)


def test_a_hierarchys_headline_is_not_flattered_by_its_totals(noise):
    result = run(noise, "mean", folds=2, reconcile={"levels": [[]]})
    scores = result.scores(by="level").set_index(["model", "level"]).wape["m (reconciled)"]
    text = words(result)
    assert "y for 30 series and 1 total" in text
    assert f"Typically by {scores['id']:.1%}" in text
    assert f"The grand total was off by {scores['total']:.1%}" in text
    assert "m (reconciled) (used)" in text


def verdicts_of(result, name):
    listed = data(report(result), "series")
    cards = listed["cards"][listed["verdicts"][listed["name"].index(name)]]
    return [answer for _, answer, _, _ in cards]


def test_each_series_has_the_verdicts_of_its_own_tests(noise):
    random = np.random.default_rng(1)
    odd = {"wild": random.normal(100, 60, 60), "calm": random.normal(100, 1, 60)}
    frame = pd.concat([noise, table(odd | {"regular": np.tile(seasonal(12), 5)})])
    result = run(frame, "custom", folds=6, plugins=[constant(100, 12.816)])
    assert "hold? Yes" in words(result)
    assert verdicts_of(result, "wild")[2] == "No: too narrow"
    assert verdicts_of(result, "calm")[1:] == ["Yes", "Yes, with room to spare"]
    assert verdicts_of(result, "regular")[1] == "No"
    few = run(frame, "custom", folds=3, plugins=[constant(100, 12.816)])
    assert verdicts_of(few, "wild")[2] == "So far, no"
    assert verdicts_of(few, "calm")[1:] == ["So far, yes", "Too few tests to say"]


def test_ranges_that_hold_for_the_parts_are_not_said_to_hold_for_their_total(noise):
    result = run(noise, "mean", folds=6, reconcile={"levels": [[]]})
    backtest = result.backtest.copy()
    is_total = backtest["level"] == "total"
    for column in ("q0.1", "q0.9"):
        backtest.loc[is_total, column] += 0.7 * (backtest["q0.5"] - backtest[column])[is_total]
    own = backtest[is_total & (backtest["model"] == "m (reconciled)")]
    held = own["actual"].between(own["q0.1"], own["q0.9"]).mean()
    narrow = replace(result, backtest=backtest)
    assert verdicts_of(narrow, "Total")[2] == "No: too narrow"
    assert "hold? Not for the totals" in words(narrow)
    assert f"held only {held:.0%} at the level total" in words(narrow)


def idle(result):
    listed = data(report(result), "series")
    names = dict(zip(map(str, listed["row"]), listed["name"], strict=True))
    return {
        names[row]: listed["reasons"][at] for row, at in listed["flags"].get("idle", {}).items()
    }


def test_a_series_that_stopped_selling_is_listed_and_a_slow_or_seasonal_one_is_not():
    steady = np.full(48, 50.0)
    series = {
        "steady": steady,
        "gone": np.append(steady[:-4], np.zeros(4)),
        "silent": np.append(steady[:-5], np.full(5, np.nan)),
        "blip": np.append(steady[:-1], 0),
        "slow": np.tile([0, 0, 1, 0, 0, 0], 8),
        "summer": np.tile([0, 0, 0, 0, 9, 9, 9, 9, 0, 0, 0, 0], 4),
    }
    result = run(table(series), data={"gaps": "missing"})
    assert idle(result) == {
        "gone": "zero for 4 months from 2024-09-01, after averaging 50",
        "silent": "no value for 5 months from 2024-08-01, after averaging 50",
    }
    assert "Stopped selling, or fallen to zero: 2" in words(result)


def test_a_long_weekend_is_no_stop_but_one_before_the_kept_history_is():
    sales = np.random.default_rng(0).poisson(20, 400)
    ends = {"open": 0, "weekend": 4, "fortnight": 14, "long ago": 300}
    series = {name: sales * (np.arange(400) < 400 - days) for name, days in ends.items()}
    assert list(idle(run(table(series, "D")))) == ["fortnight", "long ago"]


def test_chance_alone_stops_almost_no_slow_mover():
    random = np.random.default_rng(0)
    series = {f"s{i}": random.poisson(random.uniform(0.05, 1), 120) for i in range(500)}
    assert len(idle(run(table(series, "D")))) <= 2


def worst_miss(outcomes, forecast):
    """The largest miss of <all>."""
    return np.nanmax(np.abs(outcomes.actual - forecast.mean))


def test_every_score_is_explained_and_a_plugins_in_its_own_words():
    own = {
        "worst": Evaluator(worst_miss),
        "told": Deferred("manycast.models.metrics:MAE", "Our own miss."),
        "mute": Evaluator.of_sums(lambda outcomes, forecast: (outcomes.actual, 1), is_loss=False),
    }
    text = words(run(monthly(), folds=2, metric="worst", plugins=[plugin(evaluators=own)]))
    assert "Error score (worst): The largest miss of <all>. Less is better." in text
    assert "told: Our own miss." in text
    assert "mute: A score from a plugin, which does not describe it." in text
    assert "sql: Scaled quantile loss." in text
    registry = manycast.Registry()
    assert not [
        name for name in registry.entries("evaluator") if "plugin" in meaning(name, registry)
    ]


def test_scenarios_outside_their_guardrails_are_listed():
    result = run(monthly(2))
    base = result.forecast.assign(scenario="base", change=0.0, guardrail="")
    sale = base.assign(scenario="sale", guardrail=np.where(base.index > 9, "above", ""))
    text = words(
        replace(result, sections={"scenarios": pd.concat([base, sale], ignore_index=True)})
    )
    assert re.search("Outside guardrails: 1 .* s1 : scenario sale is above", text)
    assert "for 2 months" in text


def test_over_its_budget_it_charts_the_total_the_largest_and_the_flagged(monkeypatch):
    frame = pd.concat([monthly(40), table({"closed": seasonal(30)}, end="2021-01-01")])
    result = run(frame, reconcile={"levels": [[]]})
    monkeypatch.setattr(catalogue, "_CHART_BYTES", 6_000)
    page = report(result)
    listed, charted = data(page, "series"), data(page, "pieces")["series"]
    names = {
        name for row, name in zip(listed["row"], listed["name"], strict=True) if str(row) in charted
    }
    assert {"Total", "s39", "closed"} <= names
    assert "s0" not in names
    assert len(listed["name"]) == 42
    assert f"this page charts {len(names)} of 42 series" in words(result)


def test_it_says_how_many_forecasts_it_has_no_room_for(monkeypatch):
    monkeypatch.setattr(catalogue, "_MOST_CHARTED", 2)
    result = run(monthly(40))
    assert len(data(report(result), "forecasts")["row"]) == 38
    monkeypatch.setattr(catalogue, "_FORECAST_BYTES", 1_000)
    held = len(data(report(result), "forecasts")["row"])
    assert 0 < held < 38
    assert f"{38 - held} of those have no table here" in words(result)


def test_long_ids_cannot_take_it_past_15_mb():
    frame = table({f"{i}{'<' * 20_000}": seasonal(3) for i in range(150)})
    page = report(run(frame, horizon=1))
    assert len(page) < 15e6
    assert f"Search covers {len(data(page, 'series')['name'])} of them".encode() in page


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: folder.parent.name)
def test_a_run_saved_without_history_draws_its_tested_values(folder):
    result = replace(manycast.load(folder), history=None)
    assert "saved without its history" in words(result)
    tested = result.backtest.query("store == '007' and model == 'seasonal_naive'")
    [drawn] = result.plot("007").select_traces({"name": "Actual"})
    np.testing.assert_array_equal(drawn.y, tested["actual"])
