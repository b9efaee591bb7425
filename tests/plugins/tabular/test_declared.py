"""Declared features, on random ragged panels, against pandas on one series at a time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.stattools import pacf

from manycast import Calendar, Future, Panel, Task
from manycast_tabular import lags
from manycast_tabular.dates import calendar_field, fourier_terms
from manycast_tabular.declared import Declared
from manycast_tabular.groups import with_groups
from manycast_tabular.layout import Layout
from manycast_tabular.rows import Rows, sample_rows
from manycast_tabular.strategies import Rollout
from manycast_tabular.training_set import Source, frames_of

SEASON, HORIZON = 7, 5
STATISTICS = ("mean", "std", "min", "max")
FIELDS = ("weekday", "day", "day_of_year", "month", "quarter", "year", "days_in_month")
DECLARED = Declared(
    lags=(1, 2, 14),
    differences=(1, 3),
    rolling=dict.fromkeys(STATISTICS, (3, 10)),
    expanding=STATISTICS,
    ewm={"mean": (0.1, 0.6), "std": (0.3,)},
    calendar=(*FIELDS, "week"),
    fourier={7: 1, 30.5: 2},
    events=True,
    descriptors=True,
)


def random_panel(seed, gaps=True):
    rng = np.random.default_rng(seed)
    series = [rng.poisson(2, length) * rng.uniform(1, 50) for length in rng.integers(15, 60, 4)]
    panel = Panel.of(series)
    points = len(panel.values)
    if gaps:
        panel.values[(rng.random(points) < 0.1) & (panel.steps_to_origin() < 12)] = np.nan
    return replace(
        panel,
        calendar=Calendar("day"),
        origins=np.full(4, rng.integers(10_000, 20_000)),
        known={"sale": 1.0 * (rng.random(points) < 0.15), "price": rng.uniform(1, 3, points)},
        past={"visits": rng.random(points)},
    )


def layout_of(panel):
    return Layout.choose(panel, Task(HORIZON, seasons=(SEASON,)), DECLARED)


def entropy(y):
    triples = pd.Series([tuple(np.argsort(-y[t - 3 : t], kind="stable")) for t in y.index[2:] + 1])
    shares = triples.value_counts(normalize=True)
    return -(shares * np.log(shares)).sum() / np.log(6) if len(triples) else np.nan


def oracle(frame, origin, target):
    """The features of one row, in the target's own units, from one series' frame."""
    seen = frame["y"][: origin + 1]
    seen = seen[: seen.last_valid_index() + 1]
    y = seen.copy()
    for t in y.index[SEASON:]:
        y[t] = y[t - SEASON] if np.isnan(y[t]) else y[t]
    y, last = y.ffill(), seen.index[-1]
    now = frame.loc[target]
    found = {f"lag:{lag}": y.shift(lag - 1)[last] for lag in (1, 2)}
    found["lag:14"] = y.get(target - 7 * -(-(target - last) // 7) - 7, np.nan)
    found |= {f"difference:{lag}": y.diff(lag)[last] for lag in (1, 3)}
    for name in STATISTICS:
        how = (lambda window: window.std(ddof=0)) if name == "std" else getattr(pd.Series, name)
        found |= {f"rolling_{name}:{width}": how(y.tail(width)) for width in (3, 10)}
        found[f"expanding_{name}"] = how(y)
    found |= {f"ewm_mean:{weight}": y.ewm(alpha=weight).mean()[last] for weight in (0.1, 0.6)}
    found["ewm_std:0.3"] = y.ewm(alpha=0.3).std(bias=True)[last]
    found |= {f"calendar:{field}": getattr(now["date"], field) for field in FIELDS[1:]}
    found["calendar:weekday"] = now["date"].weekday()
    found["calendar:week"] = now["date"].isocalendar().week
    days = (now["date"] - pd.Timestamp("1970-01-01")).days
    found["sin_30.5_2"] = np.sin(2 * np.pi * 2 * days / 30.5)

    sales = frame.index[frame["sale"] > 0]
    found["since_event:sale"] = min([14, *(target - t for t in sales if t <= target)])
    found["until_event:sale"] = min(
        [14, *(t - target for t in sales if target <= t <= max(last + HORIZON, target))]
    )
    sold = seen.index[seen > 0]
    found["since_release"] = target - sold[0]
    found["zero_run"] = np.log1p(last - sold[-1])
    found["known_of_peak:price"] = now["price"] / frame["price"][: target + 1].max()

    change, departure = seen - y.shift(), y - y.rolling(SEASON, min_periods=1).mean()
    growth = seen - y.shift(SEASON)
    found["sparsity"] = (seen.dropna() == 0).mean()
    found["autocorrelation"] = (change * change.shift()).mean() / (change**2).mean()
    found["season_strength"] = (departure * departure.shift(SEASON)).mean() / (departure**2).mean()
    found["trend_strength"] = 1 - np.minimum((growth**2).mean() / (2 * y.var(ddof=0)), 1)
    found["entropy"] = entropy(y)
    swing = (
        departure.shift(SEASON)
        .to_frame()
        .join([departure.shift(cycle * SEASON).rename(cycle) for cycle in (2, 3, 4)])
    )
    same_point = target - 7 * -(-(target - last) // 7)
    usual = departure.reindex([same_point - 7 * cycle for cycle in range(4)]).mean()
    found["smoothed_0.2"] = (y - swing.mean(axis=1)).ewm(alpha=0.2).mean()[last] + usual
    return found


@pytest.mark.parametrize("seed", range(4))
def test_features_equal_pandas(seed):
    panel = random_panel(seed)
    rows = sample_rows(panel, range(1, HORIZON + 1), 25, np.random.default_rng(seed))
    table = Source(panel, layout_of(panel)).frames(rows, ["none"])["none"].table
    assert len(table) == 25
    for row, series in enumerate(rows.series):
        span = panel.span(series)
        frame = pd.DataFrame({name: column[span] for name, column in panel.known.items()})
        frame = frame.assign(y=panel.series(series), date=panel.calendar.times(panel.ticks()[span]))
        expected = oracle(frame, rows.origin[row] - span.start, rows.target[row] - span.start)
        for name, value in expected.items():
            assert_allclose(table.column(name)[row], value, rtol=1e-5, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("base", ["none", "log"])
@pytest.mark.parametrize("block", [1, 2])
def test_a_rollout_fed_the_true_values_sees_what_a_later_origin_would(base, block):
    panel = random_panel(0, gaps=False)
    panel = replace(panel, values=panel.values + 20)
    source = Source(panel, layout_of(panel))
    origins = sample_rows(panel, range(1, 2), 30, np.random.default_rng(0))
    rollout = Rollout(source.signals, origins, HORIZON, block)
    for _ in range(rollout.blocks):
        view = rollout.view()
        rolled = frames_of(view, [base])[base]
        later = source.frames(Rows(view.rows.series, view.rows.target, view.step), [base])[base]
        # What describes a series, or is unknown ahead, stays as it was at the true origin.
        moving = ("lag", "mean", "rolling", "ewm", "diff", "slope", "profile", "growth", "smooth")
        names = [name for name in later.table.names if name.startswith((*moving, "known:", "date"))]
        assert len(names) > 40
        assert_allclose(rolled.shift, later.shift)
        for name in names:
            assert_allclose(rolled.table.column(name), later.table.column(name), 1e-4, 1e-3)
        rollout.advance(view, panel.values[view.rows.target])


@pytest.mark.parametrize("seed", range(2))
def test_group_columns_equal_a_groupby(seed):
    panel = replace(random_panel(seed), static={"shop": np.array([0, 1, 0, np.nan])})
    plan = np.random.default_rng(seed).uniform(1, 3, (4, 2))
    history, future = with_groups(panel, Future(2, {"price": plan}), ["shop"], ["price"])
    frame = pd.DataFrame({"y": panel.values, "price": panel.known["price"], "day": panel.ticks()})
    means = frame.groupby([panel.spread_out(panel.static["shop"]), "day"]).transform("mean")
    name = "price over the mean of its shop"
    assert_allclose(history.past["group mean: shop"], means["y"])
    assert_allclose(history.known[name], frame["price"] / means["price"])
    assert_allclose(future.known[name][:2], [2 * plan[0] / (plan[0] + plan[2]), [1, 1]])


@pytest.mark.parametrize(
    ("calendar", "start", "frequency"),
    [
        (Calendar("month"), "2023-01-01", "M"),
        (Calendar("month", day=31), "2023-01-31", "M"),
        (Calendar("month", 3), "2023-01-01", "Q"),
        (Calendar("month", 3, day=31), "2023-03-31", "Q"),
    ],
)
def test_trading_days_are_the_weekdays_of_the_period(calendar, start, frequency):
    ticks = calendar.ticks(pd.DatetimeIndex([start])) + calendar.step * np.arange(15)
    periods = pd.period_range(start, periods=15, freq=frequency)
    expected = [len(pd.bdate_range(period.start_time, period.end_time)) for period in periods]
    assert calendar_field(calendar, ticks, "trading_days").tolist() == expected


@pytest.mark.parametrize(("period", "terms"), [(2, 1), (4, 3), (7, 6), (12, 11), (52.18, 20)])
def test_no_fourier_term_is_above_the_nyquist_limit(period, terms):
    waves = [wave for _, wave in fourier_terms(np.arange(500), period, 10)]
    assert len(waves) == np.linalg.matrix_rank(waves) == terms


def test_partial_autocorrelation_equals_statsmodels_and_finds_the_planted_lags():
    y = np.random.default_rng(0).normal(size=3000)
    for t in range(9, len(y)):
        y[t] += 0.4 * y[t - 2] + 0.4 * y[t - 9]
    panel = Panel.of([y])
    assert_allclose(lags.partial_autocorrelation(panel, 12), pacf(y, 12, "ldb")[1:], atol=1e-9)
    chosen = lags.by_pacf(panel, Layout.choose(panel, Task(1), Declared()))
    assert {2, 9} <= set(chosen)
    assert len(chosen) < 8
