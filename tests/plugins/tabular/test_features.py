"""The vectorised features, against loops over one series at a time."""

from dataclasses import replace
from math import ceil, isnan, nan

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from manycast import Calendar, Panel, Task
from manycast_tabular.dates import date_positions, useful_fields
from manycast_tabular.declared import Declared
from manycast_tabular.history import long_run_ratios
from manycast_tabular.layout import Layout
from manycast_tabular.rows import Rows, sample_rows, time_folds
from manycast_tabular.signals import Signals
from manycast_tabular.training_set import Source
from manycast_tabular.view import View

BASES = ["season", "trend", "recent", "overall", "ratio"]
HOUR = 3_600_000_000


def ragged_panel():
    rng = np.random.default_rng(0)
    series = [
        size * (5 + rng.random(length)) for length, size in [(45, 1), (3, 9), (0, 1), (30, 1e6)]
    ]
    series[0][[0, 1, 17, 21, 22, 25, 29, 40]] = nan
    panel = Panel.of(series)
    points = len(panel.values)
    return replace(panel, known={"x": rng.normal(size=points)}, past={"z": rng.random(points)})


def layout_of(season):
    return Layout(horizon=6, season=season, window=8, long_seasons=(12,), known=("x",), past=("z",))


def every_row(panel, horizon=6):
    return sample_rows(panel, range(1, horizon + 1), 10**6, np.random.default_rng(0))


def mean(values):
    known = [value for value in values if not isnan(value)]
    return sum(known) / len(known) if known else nan


def back(values, lag):
    return values[-1 - lag] if lag < len(values) else nan


def window(values, width, lag=0):
    return mean([back(values, lag + more) for more in range(width)])


def fill(values, season):
    values = list(values)
    for lag in (season, 1):
        for index in range(lag, len(values)):
            if isnan(values[index]):
                values[index] = values[index - lag]
    return values


def base_of(values, base, season, step):
    if base == "season":
        same_point = back(values, -step % season)
        return back(values, 0) if isnan(same_point) else same_point
    if base == "trend":
        drift = mean([values[t] - values[t - season] for t in range(season, len(values))])
        return base_of(values, "season", season, step) + ceil(step / season) * np.nan_to_num(drift)
    recent, overall = window(values, 8), mean(values)
    return {"recent": recent, "overall": overall, "ratio": 0.75 * recent + 0.25 * overall}[base]


def oracle(raw, x, z, target, step, base, season):
    """One row's shift, scale and features, from lists that end at its origin."""
    seen = list(raw[: target - step + 1])
    while isnan(seen[-1]):
        seen, step = seen[:-1], step + 1
    y, x_seen, z = fill(seen, season), list(x[: len(seen)]), list(z[: len(seen)])
    memory, lag = max(4 * season, 6), -step % season
    times = range(len(seen))
    misses = [seen[t] - base_of(y[:t], base, season, 1) for t in times]
    overall, recent = mean(np.abs(misses)), window(np.abs(misses), memory)
    level = base_of(y, base, season, step)
    shift, scale = (0, level) if base == "ratio" else (level, (recent + overall) / 2)

    levels = {f"lag_{k}": back(y, k) for k in range(6)}
    levels |= {"mean_short": window(y, 3), "mean_long": window(y, 32), "mean_all": mean(y)}
    levels["long_12_1"] = back(y, 24 - step)
    levels["long_12_grown"] = back(y, 12 - step) + window(y, 8) - window(y, 8, 12)
    changes = {
        "slope_1": window(y, season, season) - window(y, season, 2 * season),
        "drift": mean([seen[t] - y[t - season] for t in times if t >= season]),
    }
    if season > 1:
        profile = [back(y, lag + k * season) - window(y, season, k * season) for k in range(8)]
        changes |= {"profile_2": profile[2], "profile": mean(profile)}
        changes["growth_1"] = back(seen, 1) - back(y, 1 + season)
        levels["season_mean_4"] = window(y, season, 4 * season)
        levels["mean_in_season"] = window(y, season) + mean(profile[:4])
    moved = [(x[t] - base_of(x_seen[:t], base, season, 1), misses[t]) for t in times]
    slope = mean([a * b for a, b in moved]) / mean([a * a + 0 * b for a, b in moved])
    x_change = x[target] - base_of(x_seen, base, season, step)
    changes["known_effect:x"] = slope * x_change
    features = {
        "step": step,
        "recent_error": recent / overall,
        "known:x": x[target],
        "known_before:x": x[target - 1],
        "known_after:x": x[target + 1] if step < 6 and target + 1 < len(x) else x[target],
        "known_change:x": x_change,
        "known_excess:x": x[target] - window(x_seen, memory),
        "past:z": z[-1],
        "past_1:z": (z[-2] - window(z, memory)) / mean(np.abs(np.diff(z))),
    }
    features |= {name: (value - level) / scale for name, value in levels.items()}
    features |= {name: value / scale for name, value in changes.items()}
    return shift, scale, features


@pytest.mark.parametrize("season", [1, 4])
@pytest.mark.parametrize("base", BASES)
def test_features_equal_a_plain_loop(base, season):
    panel = ragged_panel()
    rows = every_row(panel)
    frame = Source(panel, layout_of(season)).frames(rows, [base])[base]
    assert len(rows) > 300
    for row in range(len(rows)):
        span = panel.span(rows.series[row])
        columns = (panel.values[span], panel.known["x"][span], panel.past["z"][span])
        target = rows.target[row] - span.start
        shift, scale, expected = oracle(*columns, target, rows.step[row], base, season)
        actual = frame.table.matrix[row, [frame.table.names.index(name) for name in expected]]
        assert_allclose([frame.shift[row], frame.scale[row]], [shift, scale], rtol=1e-9)
        assert_allclose(actual, list(expected.values()), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("base", [*BASES, "log", "log_season", "none"])
def test_nothing_after_the_origin_reaches_a_feature(base):
    panel = ragged_panel()
    rows = every_row(panel)
    rows = rows.take(rows.origin == 33)
    points = np.arange(len(panel.values))
    panel = replace(panel, known={"x": 1.0 * (points == 30)})
    changed = replace(
        panel,
        values=np.where(points > 33, -99.0, panel.values),
        past={"z": np.where(points > 33, -99.0, panel.past["z"])},
        known={"x": np.where(points > 33 + 6, 99.0, panel.known["x"])},
    )
    every = ("mean", "std", "min", "max")
    declared = Declared(
        events=True,
        descriptors=True,
        rolling=dict.fromkeys(every, (5,)),
        expanding=every,
        ewm={"std": [0.3]},
    )
    layout = Layout.choose(panel, Task(6, seasons=(4, 12)), declared)
    layout = layout.model_copy(update={"usual": {"x": 0.0}, "positive": ("x",)})
    before, after = (Source(each, layout).frames(rows, [base])[base] for each in (panel, changed))
    assert len(rows) == 6
    assert_array_equal(before.table.matrix, after.table.matrix)
    assert_array_equal(before.restore(1.0), after.restore(1.0))


def test_a_small_panel_gives_every_row_with_an_observed_target_once():
    rows = every_row(Panel.of([[1, 2, nan, 4, 5], [], [6, 7], [8, 9, 10]]), horizon=2)
    expected = [(0, 3, 1), (0, 3, 2), (0, 4, 1), (0, 4, 2), (3, 9, 1)]
    assert sorted(zip(rows.series, rows.target, rows.step, strict=True)) == expected


def test_a_large_panel_gives_distinct_rows_that_lean_to_recent_times():
    rows = sample_rows(Panel.of([np.arange(10_000)]), range(1, 11), 3_000, np.random.default_rng(0))
    assert len(set(zip(rows.target, rows.step, strict=True))) == len(rows) == 3_000
    assert 0.6 < np.mean(rows.target >= 5_000) < 0.9


def test_points_with_one_date_share_a_fold():
    panel = Panel.of([np.ones(40), np.ones(25)])
    age, folds = panel.steps_to_origin(), time_folds(panel, 6, 2)
    assert set(folds) == {0, 1}
    assert len(set(zip(age, folds, strict=True))) == len(set(age))


def test_dates_follow_the_local_clock_across_its_change():
    times = pd.date_range("2024-03-30 20:00", periods=40, freq="h", tz="Europe/Berlin")
    calendar = Calendar("elapsed", HOUR, zone=times.tz)
    positions = date_positions(calendar, calendar.ticks(times), ("day", "week", "month", "year"))
    assert_allclose(positions["day"] * 24, times.hour)
    assert_allclose(positions["week"] * 7, times.weekday)
    assert_allclose(positions["month"] * 31 + 1, times.day)
    assert_array_equal(np.floor(positions["year"] * 12) + 1, times.month)


@pytest.mark.parametrize(
    ("calendar", "length", "shared", "expected"),
    [
        (Calendar("elapsed", HOUR), 24 * 30, True, ("day", "week")),
        (Calendar("day"), 800, True, ("week", "month", "year")),
        (Calendar("day"), 800, False, ()),
        (Calendar("day", 7), 30, True, ()),
        (Calendar("month"), 36, True, ("year",)),
        (Calendar(), 800, True, ()),
    ],
)
def test_only_cycles_that_the_history_repeats_become_features(calendar, length, shared, expected):
    panel = replace(Panel.of([np.ones(length)]), calendar=calendar, shared=shared)
    assert useful_fields(panel) == expected


@pytest.mark.parametrize(
    ("length", "season", "longer"), [(10, 1, (7,)), (60, 7, ()), (800, 7, (364,))]
)
def test_seasons_are_those_that_fit_the_history(length, season, longer):
    layout = Layout.choose(Panel.of([np.ones(length)]), Task(3, seasons=(7, 365)), Declared())
    assert (layout.season, layout.long_seasons) == (season, longer)


def test_long_run_ratios_are_those_of_a_loop_and_read_nothing_after_the_origin():
    rng = np.random.default_rng(0)
    series = [rng.poisson(3, length).astype(float) for length in (130, 97)]
    series[1][[5, 40]] = np.nan
    layout = Layout(horizon=5, season=4, window=4, long_seasons=(24,), long_run=True)
    panel = Panel.of(series)
    rows = Rows(np.array([0, 1, 1]), np.array([120, 210, 226]), np.array([5, 1, 4]))
    found = dict(long_run_ratios(View(Signals(panel, layout), rows), np.ones(3)))
    for row, (index, target, step) in enumerate(
        zip(rows.series, rows.target, rows.step, strict=True)
    ):
        target -= panel.offsets[index]
        seen = series[index][: target - step + 1]
        mean, same = np.nanmean(seen), seen[target % 4 :: 4]
        profile = (np.nansum(same) + 4 * mean) / (np.isfinite(same).sum() + 4) / mean
        after = np.mean(
            [np.nanmean(seen[target - lag - 3 : target - lag + 5]) for lag in (24, 48, 72)]
        )
        before = np.mean([np.nanmean(seen[-lag - 16 : -lag]) for lag in (24, 48, 72)])
        assert {name: values[row] for name, values in found.items()} == pytest.approx(
            {
                "mean_longer": np.nanmean(seen[-32:]),
                "long_run_profile": profile,
                "mean_over_24": np.nanmean(seen[-24:]),
                "long_run_change_24": (after + mean / 32) / (before + mean / 32),
            }
        )


def test_age_is_a_feature_only_where_it_is_more_than_the_date():
    def has_ages(series):
        return Layout.choose(Panel.of(series), Task(2), Declared()).ages

    together = [1 + np.arange(100.0)] * 30
    assert not has_ages(together)
    assert has_ages([one[2 * index :] for index, one in enumerate(together)])
    assert has_ages([np.where(one > 2 * index, one, 0) for index, one in enumerate(together)])
