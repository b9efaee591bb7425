import json

import numpy as np
import pandas as pd
import pytest

import manycast
from hierarchies import assert_coherent
from manycast import InputError
from manycast_report.page import report
from support import direct, noted, run, spec

HORIZON = 7
DATA = {"known": ["promo", "price", "event"], "static": "region"}


def shops(count=4, days=280, freq="D"):
    """Generated: a promotion lifts sales by 25%. None is planned."""
    rng, dates = np.random.default_rng(0), pd.date_range(end="2025-01-07", periods=days, freq=freq)
    frame = pd.MultiIndex.from_product(
        [[f"s{i}" for i in range(count)], dates], names=["id", "date"]
    ).to_frame(index=False)
    is_past = frame["date"] <= dates[-HORIZON - 1]
    frame["promo"] = (rng.random(len(frame)) < 0.15) * is_past * 1.0
    frame["price"] = np.where(is_past, rng.choice([9.0, 10, 11], len(frame)), 10)
    frame["event"] = np.where(is_past & (rng.random(len(frame)) < 0.1), "fair", "none")
    frame["region"] = np.where(frame["id"] < "s2", "north", "south")
    level = np.repeat(rng.uniform(50, 200, count), days) * (
        1 + 0.1 * (frame["date"].dt.dayofweek > 4)
    )
    sales = level * (1 + 0.25 * frame["promo"]) * rng.lognormal(0, 0.05, len(frame))
    return frame.assign(y=sales.where(is_past))


# Its forecast shows the covariates that it was given.
ECHO = direct(
    lambda history, future, task: (
        100 * future.known["promo"]
        + future.known["price"]
        + 1_000 * (future.known["event"] == history.categories["event"].index("fair"))
    ),
    known=True,
    categories=True,
    any_scale=True,
    vectorised=True,
)
FRAME = shops(days=40)


def echoed(scenarios, frame=FRAME, **keys):
    return run(frame, "custom", HORIZON, data=DATA, plugins=[ECHO], scenarios=scenarios, **keys)


def grid(table, name, column="mean"):
    return table.loc[table["scenario"] == name, column].to_numpy().reshape(-1, HORIZON)


@pytest.mark.parametrize(
    "model", ["smoothing", {"use": "lightgbm", "base": "recent", "rows": 20_000}]
)
def test_a_planted_lift_of_25_percent_is_recovered(model):
    promotion = {"set": {"promo": 1}, "from": "2025-01-03", "to": "2025-01-04"}
    result = run(shops(), model, HORIZON, data=DATA, scenarios={"promotion": promotion})
    base, lifted = (grid(result.scenarios, name) for name in ("base", "promotion"))
    np.testing.assert_allclose(base.ravel(), result.forecast["mean"], rtol=1e-6)
    assert lifted[:, 2:4].sum() / base[:, 2:4].sum() == pytest.approx(1.25, abs=0.04)
    assert lifted[:, 0].sum() / base[:, 0].sum() == pytest.approx(1, abs=0.02)


def test_changes_reach_just_their_series_and_steps_in_order():
    changes = [
        {
            "multiply": {"price": 0.5},
            "add": {"price": 1},
            "where": {"region": "north"},
            "from": "2025-01-06",
        },
        {
            "set": {"event": "fair", "promo": True},
            "where": {"id": ["s0", "s3"]},
            "to": "2025-01-01",
        },
    ]
    result, expected = echoed({"both": changes}), np.full((4, HORIZON), 10.0)
    expected[:2, 5:], expected[[0, 3], 0] = 6, 1_110
    np.testing.assert_array_equal(grid(result.scenarios, "both"), expected)
    np.testing.assert_array_equal(grid(result.scenarios, "both", "change"), expected - 10)
    assert noted(result, "Scenario both: +2,184 (+780.0%) over the horizon", "at the 6 points")
    assert noted(result, "'price' leaves the range of its history in 2 series", "has had 9 to 11")
    assert not noted(result, "'promo' leaves")


def test_a_date_as_the_end_includes_its_hours():
    frame = shops(days=60, freq="6h")
    table = echoed({"a": {"add": {"price": 1}, "to": "2025-01-06"}}, frame).scenarios
    assert list(grid(table, "a", "change")[0]) == [1] * 6 + [0]


@pytest.mark.parametrize(
    ("freq", "span", "expected"),
    [
        ("D", ("2025-01", "2025-01"), [1] * 7),
        ("D", ("2025-W01", "2025-W01"), [1] * 5 + [0] * 2),
        ("B", ("2024-12-31", "2025-01-05"), [0, 1, 1, 1, 1, 0, 0]),
        ("W-SUN", ("2024-12-23", "2024-12-29"), [0] * 5 + [1, 0]),
        ("ME", ("2024-07-15", "2024 Q3"), [0, 1, 1, 1, 0, 0, 0]),
    ],
)
def test_from_and_to_take_in_the_rows_dated_within_them(freq, span, expected):
    change = {"add": {"price": 1}, "from": span[0], "to": span[1]}
    table = echoed({"a": change}, shops(days=40, freq=freq)).scenarios
    assert list(grid(table, "a", "change")[0]) == expected


def test_forecasts_outside_the_guardrails_are_flagged():
    scenarios = {
        "high": {"set": {"price": 12}, "guardrail": "best"},
        "low": {"set": {"price": 11}, "where": {"id": "s1"}, "guardrail": "worst"},
        "wild": {"set": {"promo": 1}, "from": "2025-01-07"},
    }
    result = echoed(scenarios)
    assert list(grid(result.scenarios, "base", "guardrail")[:, 0]) == ["", "below", "", ""]
    assert list(grid(result.scenarios, "wild", "guardrail")[0]) == [""] * 6 + ["above"]
    assert noted(result, "The forecast is outside the guardrails at 7 points of 1 series")
    alone = echoed({"high": scenarios["high"]}).scenarios
    assert set(alone["guardrail"]) == {""}


@pytest.mark.parametrize(("excess", "flag"), [(1e-6, ""), (0.02, ""), (0.5, "above")])
def test_a_guardrail_allows_for_rounding_but_not_for_more(excess, flag):
    scenarios = {
        "high": {"set": {"price": 11}, "guardrail": "best"},
        "near": {"set": {"price": 11 + excess}},
    }
    assert set(grid(echoed(scenarios).scenarios, "near", "guardrail").ravel()) == {flag}


def test_a_step_near_zero_is_judged_on_the_scale_of_its_series():
    low = {"set": {"price": 0.002}, "to": "2025-01-01"}
    scenarios = {
        "worst": low | {"guardrail": "worst"},
        "near": low | {"set": {"price": 0.001}},
    }
    assert set(echoed(scenarios).scenarios["guardrail"]) == {""}


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ({"multiply": {"price": 0.9}}, "It lowers price by 10%."),
        (
            {"multiply": {"price": 3}, "add": {"price": -0.5}, "to": "2025-01-02"},
            "It multiplies price by 3 and lowers price by 0.5 up to 2025-01-02.",
        ),
        (
            [
                {"set": {"promo": True}, "where": {"id": ["s0", "s1"]}, "from": "2025-01-03"},
                {"set": {"event": "fair"}},
            ],
            "It sets promo to 1 where id is s0 or s1 from 2025-01-03; then it sets event to fair.",
        ),
    ],
)
def test_the_notes_and_the_report_say_what_was_changed(scenario, words):
    result = echoed({"a": scenario})
    assert noted(result, "Scenario a: ", words)
    change = result.scenarios["change"].sum()
    move = f"{'rises' if change > 0 else 'falls'} by {abs(change):,.0f}"
    effect = f"The forecast of y, added up over 7 days and all series, {move}"
    assert f"{words} {effect}" in report(result).decode()


def test_in_a_hierarchy_a_lift_adds_up_and_leaves_other_series_alone():
    scenarios = {"one": {"set": {"promo": 1}, "where": {"id": "s0"}}}
    how = {"levels": [[], ["region"]]}
    table = run(
        shops(), "smoothing", HORIZON, 1, DATA, scenarios=scenarios, reconcile=how
    ).scenarios
    assert_coherent(table, ["mean", "change"], also=["scenario"])
    change = grid(table, "one", "change")
    assert change[0].sum() / grid(table, "base")[0].sum() == pytest.approx(0.25, abs=0.04)
    assert not change[[1, 2, 3, 6]].any()
    assert (np.diff(table[["q0.1", "q0.5", "q0.9"]]) >= 0).all()


def test_another_plan_on_a_saved_run_with_the_command_and_from_python(cli, tmp_path):
    frame = shops(days=90)
    frame.to_csv(tmp_path / "t.csv", index=False)
    plan = frame[frame["y"].isna()].assign(promo=1)
    plan.to_csv(tmp_path / "b.csv", index=False)
    entry = spec(
        "mean", HORIZON, data=DATA | {"path": "t.csv"}, scenarios={"b": {"future": "b.csv"}}
    )
    (tmp_path / "s.yaml").write_text(json.dumps(entry))
    assert "Scenario b: +" in cli("run", "s.yaml", "--out", "run").out
    assert cli("scenarios", "run", "--data", "s.yaml", "--out", "again.parquet").status == 0
    loaded = manycast.load(tmp_path / "run")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "again.parquet"), loaded.scenarios)
    tried = loaded.what_if({"b": {"set": {"promo": 1}}}, frame)
    np.testing.assert_allclose(tried["mean"], loaded.scenarios["mean"])
    before = (tmp_path / "b.csv").read_text()
    for command in ("scenarios run --data", "predict run --data", "diagnose"):
        for taken in ("b.csv", "run/series.csv"):
            assert "in use" in cli(*command.split(), "s.yaml", "--out", taken).err
    assert (tmp_path / "b.csv").read_text() == before
    entry["scenarios"]["b"]["future"] = "run/scenarios.csv"
    (tmp_path / "s.yaml").write_text(json.dumps(entry))
    assert "would replace run/scenarios.csv" in cli("run", "s.yaml", "--out", "run").err
    assert "has `scenarios`" in cli("scenarios", "run", "--data", "t.csv").err


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"set": {"prmo": 1}}, "'prmo' is not under `data.known`.*Did you mean 'promo'"),
        ({"set": {"event": "fiar"}}, "has never been 'fiar'.*Did you mean 'fair'"),
        ({"set": {"price": "low"}}, "'price' holds numbers"),
        ({"add": {"event": 1}}, "can only be `set`"),
        ({"add": {"price": 1}, "where": {"id": "s9"}}, "no series has id 's9'"),
        ({"add": {"price": 1}, "from": "2026-01-01"}, "The horizon is 2025-01-01 to 2025-01-07"),
        ({"add": {"price": 1}, "to": "soon"}, "cannot read 'soon'"),
        ({"where": {"id": "s0"}}, "give `set`, `multiply` or `add`"),
        ({"sett": {}}, "Did you mean 'set'"),
        ({"future": "absent.csv"}, "There is no file"),
    ],
)
def test_a_wrong_scenario_is_refused_before_any_fit(scenario, message):
    with pytest.raises(InputError, match=f"scenarios.a.*{message}"):
        manycast.check(spec(horizon=HORIZON, data=DATA, scenarios={"a": scenario}), FRAME)
