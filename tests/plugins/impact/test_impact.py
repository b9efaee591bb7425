"""`manycast impact` on generated shops, whose true effect is known."""

import json

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast_impact import impact
from support import spec

DAYS = pd.date_range("2024-01-01", periods=120)
START = "2024-04-10"  # the 101st day


def shops(lift=20.0, names=("a", "b", "c"), times=DAYS):
    random, steps = np.random.default_rng(0), np.arange(120)
    market = 100 + random.normal(0, 2, 120).cumsum() + 5 * (steps % 7 == 5)
    frames = [
        pd.DataFrame({"id": name, "date": times, "y": market + random.normal(size=120)})
        for name in names
    ]
    frames[0].loc[100:, "y"] += lift
    return pd.concat(frames, ignore_index=True)


def study(frame, start=START, data=None, models="naive", **keys):
    bench = manycast.read(spec(models, data=data), frame)
    return impact(bench, start, **{"treated": "a", "placebos": 0} | keys)


def test_a_planted_lift_is_recovered_and_the_columns_agree():
    frame = shops()
    result = study(frame)
    assert result.effect.lower < 400 < result.effect.upper
    assert result.effect.value == pytest.approx(400, rel=0.1)
    assert result.relative.value == pytest.approx(400 / (frame.y[100:120].sum() - 400), rel=0.1)
    assert result.p_value < 0.01
    after = result.steps[100:]
    assert list(after.date) == list(DAYS[100:])
    assert after.effect.cumsum().to_numpy() == pytest.approx(after.cumulative.to_numpy())
    totals = after.actual.sum() - result.paths.sum(axis=1)
    assert [result.effect.lower, result.effect.upper] == pytest.approx(
        np.quantile(totals, [0.05, 0.95])
    )


def test_the_counterfactual_never_sees_the_treated_values_after_the_start():
    without = study(shops(0))
    assert np.array_equal(without.paths, study(shops(500)).paths)
    assert str(without).startswith("No clear effect")


def test_an_end_and_gaps_limit_the_total_to_what_was_observed():
    result = study(shops().drop([30, 99, 103, 160]), end="2024-04-19")
    assert result.period == (START, "2024-04-19")
    assert result.effect.value == pytest.approx(9 * 20, rel=0.1)
    assert "leave out 1 step" in str(result)
    assert "Gaps in 1 control" in str(result)


@pytest.mark.parametrize("minute", ["00", "30"])
def test_an_end_with_no_time_of_day_takes_in_that_day(minute):
    hours = pd.date_range(f"2024-01-01 00:{minute}", periods=120, freq="h", tz="Europe/Berlin")
    frame = shops(times=hours)
    assert study(frame, hours[72], end="2024-01-04").paths.shape[1] == 24
    assert study(frame, hours[72], end=hours[75]).paths.shape[1] == 4


def test_several_treated_series_are_summed_and_stopped_ones_are_no_controls():
    frame = shops(names="abcd")[:-40].assign(zone=lambda rows: rows.id.isin(["a", "b"]) * 1)
    result = study(frame, data={"id": ["zone", "id"]}, treated={"zone": 1})
    assert result.actual == pytest.approx(frame.query("zone == 1 and date >= @START").y.sum())
    assert result.controls == ("zone='0' id='c'",)


def store(kept):
    """Store 1 has the items a, b and c, and a has only the days at `kept`."""
    frame = shops(0, names="abcde").assign(store=lambda rows: 1 + (rows.id > "c"))
    frame = changed(frame, "abc", 20)
    return frame[(frame.id != "a") | frame.date.isin(DAYS[kept])]


@pytest.mark.parametrize(
    ("kept", "words"),
    [
        (slice(60), "last value on 2024-02-29"),
        (slice(98), "last value on 2024-04-07"),
        (slice(105), "last value on 2024-04-14"),
        (slice(115), "last value on 2024-04-24"),
        (slice(95, None), "first value on 2024-04-05"),
        (slice(110, None), "first value on 2024-04-20"),
    ],
)
def test_a_discontinued_or_new_item_is_left_out_of_its_store_and_named(kept, words):
    frame = store(kept)
    result = study(frame, data={"id": ["store", "id"]}, treated={"store": 1})
    assert result.period == (START, "2024-04-29")
    assert result.actual == pytest.approx(
        frame.query("id in ['b', 'c'] and date >= @START").y.sum()
    )
    assert result.effect.value == pytest.approx(800, rel=0.1)
    assert result.controls == ("store='2' id='d'", "store='2' id='e'")
    assert f"store='1' id='a' ({words})" in str(result)
    assert "(1 more left out)" in result.subject


@pytest.mark.parametrize(
    ("kept", "end", "words"),
    [
        (slice(105), "2024-04-14", ""),
        (slice(119), None, "ends on 2024-04-28. Values are missing in store='1' id='a'."),
        (slice(30, None), None, "were learned from. Values are missing in store='1' id='a'."),
    ],
)
def test_an_item_that_costs_the_sum_little_stays_in_it(kept, end, words):
    result = study(store(kept), data={"id": ["store", "id"]}, treated={"store": 1}, end=end)
    assert "left out" not in str(result).lower()
    assert words in str(result)


def test_a_sum_that_gaps_make_impossible_names_the_series_that_has_them():
    with pytest.raises(manycast.InputError, match="Values are missing in store='1' id='a'"):
        study(
            store(np.r_[:3, 99:120]),
            data={"id": ["store", "id"], "gaps": "missing"},
            treated={"store": 1},
        )


@pytest.mark.parametrize(
    ("times", "start"),
    [
        (np.arange(120) * 5, 500),
        (DAYS.tz_localize("Europe/Berlin"), START),
        (DAYS.to_period(), START),
    ],
)
def test_one_series_on_any_clock_whose_time_column_has_one_of_our_names(times, start):
    frame = shops(names="a", times=times).drop(columns="id").rename(columns={"date": "effect"})
    result = study(frame, start, {"id": [], "time": "effect"}, treated=None)
    assert list(result.steps.time) == list(times)
    assert result.paths.shape[1] == 20
    assert "no controls" in str(result)
    assert json.loads(result.plot().to_json())["data"]


def test_a_known_covariate_explains_its_part_unless_it_is_ignored():
    frame = shops(0)
    deal = (frame.id == "a") & ((frame.index % 20 == 3) | (frame.date >= START))
    frame = frame.assign(y=frame.y + 20 * deal, deal=np.where(deal, "on", "off"))
    data = {"known": ["deal"]}
    assert abs(study(frame, data=data).effect.value) < 60
    assert study(frame, data=data, ignore=["deal"]).effect.value > 280


def test_among_many_controls_only_the_related_stand_alone():
    random = np.random.default_rng(1)
    unrelated = [
        pd.DataFrame({"id": f"u{number}", "date": DAYS, "y": random.normal(size=120).cumsum()})
        for number in range(40)
    ]
    result = study(pd.concat([shops(), *unrelated]))
    assert set(result.controls) == {"id='b'", "id='c'", "the average of 40 other series"}


def test_placebos_expose_controls_that_were_touched_too():
    frame = shops(names="abcd")
    assert "cast doubt" not in str(study(frame, placebos=3))
    frame.loc[(frame.id == "b") & (frame.date >= START), "y"] -= 30
    result = study(frame, placebos=3, controls=["b", "c", "d"])
    assert list(result.placebos.kind) == ["time"] * 3 + ["control"] * 3
    assert result.placebos.placebo[0] == "2024-03-21 to 2024-04-09"
    assert "cast doubt" in str(result)


def test_a_declared_model_gives_the_paths_that_it_gives_in_a_run():
    models = {"m": "mean", "paths": {"use": "bootstrap", "member": "m"}}
    frame = shops(names="a")
    result = study(frame, models=models | {"other": "not_installed"}, model="paths")
    run = manycast.run(spec(models, 20, data={"id": []}), frame[:100].drop(columns="id"))
    assert result.paths == pytest.approx(run.paths.filter(like="path").to_numpy().T)
    with pytest.raises(manycast.InputError, match="use: bootstrap, member: m"):
        study(frame, models=models, model="m")


def test_a_declared_model_gets_the_controls():
    models = {"m": "smoothing"}
    models["paths"] = {"use": "bootstrap", "member": "m"}
    result = study(shops(), models=models, model="paths")
    assert result.effect.value == pytest.approx(400, rel=0.15)
    assert "made no use" not in str(result)
    models["m"] = {"use": "mean", "regression": False}
    assert "made no use" in str(study(shops(), models=models, model="paths"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"treated": None}, "--treated id=a"),
        ({"start": "2024-01-05"}, "leaves 4 values"),
        ({"start": "2025-01-01"}, "runs from 2024-01-01 to 2024-04-29"),
        ({"end": "2024-03-01"}, "before the start"),
        ({"controls": "a"}, "these are the treated"),
        ({"ignore": ["price"]}, "not a known covariate"),
        ({"model": "ets"}, "no model 'ets'"),
        ({"level": 90}, "got 90"),
    ],
)
def test_bad_questions_are_refused(keys, message):
    with pytest.raises(manycast.InputError, match=message):
        study(shops(), **keys)


def test_the_command_writes_a_table_and_a_page_where_ids_stay_text(cli, tmp_path):
    shops(names=["a", "</script><img src=x>"]).to_csv(tmp_path / "shops.csv", index=False)
    command = "impact", "shops.csv", "--treated", "a", "--start", START, "--placebos", 1
    done = cli(*command, "--out", "effect.csv", "--chart", "effect.html")
    assert done.status == 0, done.err
    assert "rise of about" in done.out
    assert pd.read_csv("effect.csv").cumulative.iloc[-1] == pytest.approx(400, rel=0.15)
    page = (tmp_path / "effect.html").read_text(encoding="utf-8")
    assert "&lt;/script&gt;&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page
    assert "<script src" not in page
    assert cli(*command, "--out", "shops.csv").status == 2


def changed(frame, names, amount):
    return frame.assign(y=frame.y + amount * (frame.id.isin(list(names)) & (frame.date >= START)))


@pytest.mark.parametrize("names", ["abc", "abcde"])
@pytest.mark.parametrize("amount", [-30, 30])
def test_a_control_that_was_touched_too_is_left_out_unless_it_is_named(names, amount):
    frame = changed(shops(names=names), "b", amount)
    result = study(frame)
    assert result.effect.value == pytest.approx(400, rel=0.1)
    assert "id='b'" not in result.controls
    assert "id='b'" in study(frame, controls=list(names[1:])).controls


def test_a_shock_to_the_whole_market_costs_no_control():
    result = study(changed(shops(names="abcde"), "abcde", -40))
    assert len(result.controls) == 4
    assert result.effect.value == pytest.approx(400, rel=0.15)


def test_where_several_controls_changed_it_asks_which_to_use():
    with pytest.raises(manycast.InputError, match=r"changed at the start.*--controls"):
        study(changed(shops(names="abcdefg"), "bc", -40))


def lines(names, first, slope):
    values = first + slope * np.arange(120) + np.random.default_rng(0).normal(size=120)
    return pd.concat(pd.DataFrame({"id": name, "date": DAYS, "y": values}) for name in names)


def test_a_series_that_was_running_out_is_not_expected_below_zero():
    frame = lines("a", 210, -2)
    result = study(frame.assign(y=frame.y.clip(lower=0)))
    assert result.paths.min() == 0
    assert result.effect.value == pytest.approx(0, abs=15)


def test_stated_bounds_hold_for_each_of_the_series_summed():
    frame = lines("ab", -5, 1)
    frame = frame.assign(y=frame.y.clip(upper=100))
    result = study(frame, data={"bounds": [None, 100]}, treated={"id": ["a", "b"]})
    assert result.paths.max() == 200
    assert result.effect.value == pytest.approx(0, abs=30)


def test_the_bound_at_zero_does_not_raise_what_a_slow_mover_is_expected_to_sell():
    sales = np.random.default_rng(0).poisson(0.2, 120)
    result = study(pd.DataFrame({"id": "a", "date": DAYS, "y": sales}))
    assert result.paths.min() >= 0
    assert result.paths.mean() == pytest.approx(sales[:100].mean(), rel=0.25)
