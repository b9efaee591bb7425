"""Tables that could be read in two ways are asked about, and those that could not are not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from manycast import InputError
from reading import points, read
from support import of, run, seasonal, table


def among_others(one, freq="D", zeros=False):
    """`one` as the series "x", with no rows where it is NaN, beside 30 complete series."""
    rng = np.random.default_rng(0)
    others = {f"s{n}": rng.poisson(2 if zeros else 40, len(one)) for n in range(30)}
    return table(others | {"x": one}, freq).dropna()


def without(values, absent):
    return np.where(absent, np.nan, values)


DAY, MONTH = np.arange(140), np.arange(48)
LEVEL = seasonal(140, season=7)
SLOW = np.random.default_rng(1).poisson(0.25, 140)
BRISK = np.random.default_rng(1).poisson(1.8, 140)
TWO_READINGS = {
    "slow seller": (without(SLOW, SLOW == 0), "D"),
    "slow seller's revenue": (without(49.9 * SLOW, SLOW == 0), "D"),
    "slow seller with one return": (without(SLOW, (SLOW == 0) & (DAY != 70)), "D"),
    "brisker seller": (without(BRISK, BRISK == 0), "D"),
    "one sale, some days ago": (without(1, DAY != 135), "D"),
    "closed on Sundays": (without(LEVEL, DAY % 7 == 6), "D"),
    "closed on most Sundays": (without(LEVEL, (DAY % 7 == 6) & (DAY < 110)), "D"),
    "closed at night": (without(LEVEL, DAY % 24 > 9), "h"),
    "closed for a month a year": (without(LEVEL[:48], MONTH % 12 == 7), "MS"),
    "closed for three weeks a year": (without(50, np.arange(1200) % 365 // 21 == 9), "D"),
    "sold for two months a year": (without(LEVEL[:48], MONTH % 12 < 10), "MS"),
    "out of season once": (without(LEVEL[:48], (MONTH < 27) | (MONTH // 3 == 12)), "MS"),
    "quarterly": (without(LEVEL[:48], MONTH % 3 != 2), "MS"),
    "quarterly and often negative": (without(LEVEL[:48] - 100, MONTH % 3 != 2), "MS"),
}
SCATTERED = np.random.default_rng(2).random(140)
ONE_READING = {
    "a few lost readings": without(LEVEL, SCATTERED < 0.1),
    "an outage": without(LEVEL, (DAY > 50) & (DAY < 80)),
    "late data": without(LEVEL, DAY > 134),
    "a late start": without(LEVEL, DAY < 120),
    "zeros that are written down": without(SLOW, SCATTERED < 0.3),
    "a temperature": without(LEVEL - 100, SCATTERED < 0.3),
}


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("case", TWO_READINGS)
def test_one_series_with_doubtful_gaps_is_a_question(case, zeros):
    values, freq = TWO_READINGS[case]
    frame = among_others(values, freq, zeros)
    with pytest.raises(InputError, match=r"data.gaps: .*id='x'.*`gaps: zero`.*`gaps: missing`"):
        read(frame)
    first = np.flatnonzero(~np.isnan(values))[0]
    assert_array_equal(read(frame, gaps="zero").history.series(30), np.nan_to_num(values[first:]))
    assert_array_equal(read(frame, gaps="missing").history.series(30), values[first:])


@pytest.mark.parametrize("case", ONE_READING)
def test_gaps_that_can_only_be_unknown_are_not_asked_about(case):
    values = ONE_READING[case]
    first = np.flatnonzero(~np.isnan(values))[0]
    assert_array_equal(read(among_others(values)).history.series(30), values[first:])


@given(st.integers(0, 10**6))
def test_a_few_rows_lost_at_random_from_a_panel_are_no_question(seed):
    frame = table({f"s{n}": seasonal(90, n, season=7) for n in range(10)}, "D")
    kept = frame[np.random.default_rng(seed).random(len(frame)) > 0.015]
    assert len(points(read(kept, origin="shared"))) == len(kept)


@pytest.mark.parametrize("by_dates", [False, True])
def test_a_wide_tables_empty_cells_are_its_absent_rows(by_dates):
    values = without(SLOW, (SLOW == 0) & (DAY > 0)) + (DAY == 0)
    wide = among_others(values).pivot(index="date", columns="id", values="y").astype(object)
    wide.iloc[5, -1] = "NA"
    wide = wide.set_axis(wide.index.astype(str)).T.reset_index() if by_dates else wide.reset_index()
    with pytest.raises(InputError, match=r"data\.gaps"):
        read(wide)
    expected = without(np.nan_to_num(values), DAY == 5)
    assert_array_equal(read(wide, gaps="zero").history.series(30), expected)


def spelt(*runs):
    names = np.repeat([name for name, _ in runs], [count for _, count in runs])
    return table({"other": np.ones(60), "x": LEVEL[:60]}, "D").assign(id=["other"] * 60 + [*names])


@pytest.mark.parametrize(
    "runs",
    [
        [("aB3x", 40), ("Ab3X", 20)],
        [("abc", 58), ("ABC", 2)],
        [("A1.", 5), ("A1", 55)],
        [("ab", 1), ("AB", 1)] * 30,
    ],
)
def test_ids_that_differ_in_case_may_be_two_series(runs):
    with pytest.raises(InputError, match=f"data.id_match: .*'{runs[1][0]}'.*`id_match: exact`"):
        read(spelt(*runs))
    stated = {"gaps": "missing", "origin": "shared"}
    apart = read(spelt(*runs), id_match="exact", **stated).history
    assert set(apart.keys["id"]) == {"other", runs[0][0], runs[1][0]}
    assert_array_equal(read(spelt(*runs), id_match="loose").history.observed, [60, 60])


@pytest.mark.parametrize(
    "runs", [[("North", 40), ("North ", 20)], [("North", 30), ("NORTH", 2), ("North", 28)]]
)
def test_an_unseen_difference_or_a_slip_that_fills_a_hole_is_one_series(runs):
    history = read(spelt(*runs), id="id", static="id").history
    assert list(history.keys["id"]) == ["North", "other"]
    assert_array_equal(history.series(0), LEVEL[:60])


def test_a_plan_may_spell_a_running_series_otherwise_but_not_a_stopped_one():
    frame = table({"north": np.ones(40), "south": np.ones(40)}, "D").assign(x=2.0)
    plan = table({"NORTH": [0, 0], "south": [0, 0]}, "D", "2024-12-03").assign(x=3.0)
    assert_array_equal(read(frame, plan, known="x").future.known["x"], 3)
    with pytest.raises(InputError, match=r"data\.id_match"):
        read(frame.drop(index=range(20, 40)), plan, known="x")


def in_turn(name, labels, levels=(900, 20)):
    frame = table({"a": np.repeat(levels, 30) + LEVEL[:60] / 100}, "D").drop(columns="id")
    return frame.assign(**{name: labels}).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "frame",
    [
        in_turn("what", np.repeat(["kettle", "toaster"], 30)),
        in_turn("Product Name", np.repeat(["kettle", "toaster"], 30), (50, 50)),
        in_turn("store_no", np.repeat([7, 9], 30)),
        in_turn("sku", ["kettle", "toaster"] * 30),
    ],
)
def test_things_that_never_share_a_time_may_be_several_series(frame):
    name = frame.columns[-1]
    with pytest.raises(InputError, match=rf"data.id: '{name}'.*`id: \[{name}\]`.*`id: \[\]`"):
        read(frame)
    with pytest.raises(InputError, match=rf"`id: \[shop, {name}\]`"):
        read(pd.concat([frame.assign(shop="a"), frame.assign(shop="b")]))
    assert len(read(frame, id=[]).history) == 1


@pytest.mark.parametrize(
    "frame",
    [
        in_turn("status", ["final"] * 55 + ["provisional"] * 5, (50, 50)),
        in_turn("weather", ["sun", "rain"] * 30),
        in_turn("Fiscal year", np.repeat(["FY24", "FY25"], 30)),
        in_turn("remark", [f"text {n}" for n in range(60)]),
    ],
)
def test_a_column_that_only_describes_rows_is_no_id(frame):
    assert len(read(frame).history) == 1


@pytest.mark.parametrize("origin", ["shared", "own"])
@pytest.mark.parametrize("ahead", [0, 3])
def test_a_series_with_only_empty_rows_is_not_forecast_from_the_others(origin, ahead):
    series = {"gdp": np.append(1e11 + MONTH, [np.nan] * ahead), "rate": [np.nan] * (48 + ahead)}
    result = run(table(series), horizon=3, data={"origin": origin})
    assert set(result.forecast["id"]) == {"gdp"}
    assert result.series.iloc[1].tolist() == ["rate", "stopped", "", "no value in this table"]


def test_a_launch_in_a_full_grid_is_known_by_its_plan():
    frame = table({"old": np.append(LEVEL[:48], [np.nan] * 3), "new": [np.nan] * 51})
    frame["price"] = np.where((frame["id"] == "old") | (frame["date"] > "2024-09-01"), 5, np.nan)
    forecast = run(frame, horizon=3, data={"known": "price"}).forecast
    assert_allclose(of(forecast, "new"), 100, rtol=0.1)
