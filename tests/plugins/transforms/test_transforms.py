"""What each transform does to the target, and how it behaves in a run."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.tsa.seasonal import STL

import manycast
from manycast import Forecast, Future, InputError, Panel, Task
from manycast.testing import TRANSFORM_CHECKS
from manycast_transforms import manycast_transforms
from manycast_transforms.differences import Difference
from manycast_transforms.power import BoxCox, Log
from manycast_transforms.scale import Scale
from manycast_transforms.seasonal import Mstl, Stl
from manycast_transforms.spikes import Despike
from manycast_transforms.svd import Svd
from manycast_transforms.trend import Detrend
from support import direct, monthly, noted, of, run, seasonal, table


def applied(transform, series, seasons=(1,), horizon=3):
    history = Panel.of(series)
    task = Task(horizon, transform.levels or (0.5,), seasons)
    return transform.apply(history, Future(horizon), task, transform.learn(history, task))


def undone(changed, transform, mean):
    levels = transform.levels or (0.5,)
    return changed.undo(Forecast.normal(mean, np.zeros_like(mean), levels)).mean


# One of each kind of undoing in CI; the rest with `-m slow`.
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ("box_cox", "difference") else pytest.mark.slow)
        for name in manycast_transforms()
    ],
)
def test_the_contract_is_kept(name):
    for check in TRANSFORM_CHECKS:
        check({"use": "svd", "rank": 2} if name == "svd" else name)


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), lag=st.integers(1, 4))
def test_ragged_gappy_series_match_pandas_and_are_treated_apart(seed, lag):
    rng = np.random.default_rng(seed)
    series = [rng.gamma(2, 10, length) for length in rng.integers(1, 40, 4)]
    for values in series:
        values[1:][rng.random(len(values) - 1) < 0.15] = np.nan
    columns = [pd.Series(values) for values in series]
    oracles = {
        Difference(lag=lag): lambda y: y.diff(lag),
        Log(): np.log,
        Scale(method="mean"): lambda y: y / y.mean(),
        Scale(): lambda y: (y - y.mean()) / (y.std(ddof=0) or 1),
        Scale(method="robust"): lambda y: (
            (y - y.median()) / (y.quantile(0.75) - y.quantile(0.25) or 1)
        ),
        Scale(method="minmax"): lambda y: (y - y.min()) / (y.max() - y.min() or 1),
    }
    for transform, oracle in oracles.items():
        expected = pd.concat(map(oracle, columns))
        assert_allclose(applied(transform, series).values, expected, atol=1e-9)
    for transform in (BoxCox(), Detrend(), Stl(), Despike(threshold=1)):
        alone = [applied(transform, [values], (lag,)).values for values in series]
        assert_allclose(applied(transform, series, (lag,)).values, np.concatenate(alone), atol=1e-9)


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_guerrero_finds_the_power_that_made_the_series(power):
    even = seasonal(240, level=0, swing=0.1, noise=0.01) + np.linspace(1, 5, 240)
    values = even ** (1 / power) if power else np.exp(even)
    found = BoxCox().learn(Panel.of([values]), Task(3, seasons=(12,)))
    assert found[0, 0] == pytest.approx(power, abs=0.06)


def test_a_damped_trend_flattens_and_a_season_is_no_trend():
    values = 2.0 * np.arange(24) + np.tile(10.0 * np.arange(12), 2)
    transform = Detrend(damping=0.5)
    changed = applied(transform, [values], (12,))
    assert_allclose(changed.values, np.tile(10.0 * np.arange(12) - 55, 2), atol=1e-9)
    assert_allclose(undone(changed, transform, np.zeros((1, 3))), [[102, 102.5, 102.75]])


def test_stl_matches_the_library_and_mstl_finds_both_seasons():
    values = seasonal(70, season=7)
    own = STL(values, 7, seasonal=11, seasonal_deg=0).fit(inner_iter=2).seasonal
    assert_allclose(applied(Stl(), [values], (7,)).values, values - own)

    both = seasonal(303, season=5, noise=0) + seasonal(303, season=30, level=0, noise=0)
    changed = applied(Mstl(), [both[:300]], (5, 30, 365))
    assert_allclose(changed.values, 100, atol=0.5)
    assert_allclose(undone(changed, Mstl(), np.full((1, 3), 100.0))[0], both[300:], atol=0.5)


def test_despiking_takes_spikes_and_leaves_seasons_shifts_and_sparse_sales():
    clean = seasonal(96) + 3 * np.arange(96)
    spiked = clean + 40 * np.isin(np.arange(96), [30, 95]) - 40 * (np.arange(96) == 50)
    assert_allclose(applied(Despike(), [spiked], (12,)).values, clean, atol=5)
    flat = seasonal(96, swing=0)
    kept = [
        flat + 50 * (np.arange(96) >= 50),
        flat + 50 * (np.arange(96) >= 94),
        (flat + 50 * (np.arange(96) % 12 == 5))[:30],
        *np.random.default_rng(0).poisson(0.35, (20, 60)) * 9.0,
    ]
    assert_allclose(applied(Despike(), kept, (12,)).values, np.concatenate(kept))


def test_svd_recovers_a_shared_pattern_despite_sizes_gaps_and_late_starts():
    rng = np.random.default_rng(0)
    sizes, pattern = np.logspace(0, 4, 30), 10 + 3 * rng.normal(size=80)
    noisy = pattern + rng.normal(size=(30, 80))
    noisy[:, 20:][rng.random((30, 60)) < 0.05] = np.nan
    series = [
        size * row[start % 10 :] for start, (size, row) in enumerate(zip(sizes, noisy, strict=True))
    ]
    history = Panel.of(series)
    smooth = history.last(60, applied(Svd(rank=1), series).values) / sizes[:, None]
    assert np.nanstd(smooth - pattern[-60:]) < 0.35
    assert (np.isnan(smooth) == np.isnan(noisy[:, 20:])).all()


def promoted(lift):
    """Daily sales of three sizes, with a promotion on the horizon's fourth day alone."""
    rng = np.random.default_rng(1)
    flags = np.column_stack([rng.random((3, 140)) < 0.06, np.tile(np.arange(7) == 3, (3, 1))])
    base = {f"s{i}": seasonal(147, i, 7, swing=5, noise=1) * 10**i for i in range(3)}
    frame = table(base, "D").assign(promo=flags.ravel() * 1.0)
    expected = lift(frame["y"], frame["promo"], frame.groupby("id")["y"].transform("mean"))
    ahead = frame.groupby("id").cumcount() >= 140
    return frame.assign(y=expected.mask(ahead)), expected[ahead].to_numpy()


@pytest.mark.parametrize(
    "transform",
    ["despike", "stl", "detrend", "difference", "seasonal_difference", {"use": "svd", "rank": 1}],
)
def test_a_promotion_is_neither_erased_nor_spread(transform):
    frame, expected = promoted(lambda y, promo, level: y + promo * level)
    result = run(
        frame, {"use": "seasonal_naive", "transforms": [transform]}, 7, data={"known": "promo"}
    )
    assert_allclose(result.forecast["mean"], expected, rtol=0.07)


def test_log_makes_a_promotion_multiply():
    frame, _ = promoted(lambda y, promo, level: y)
    growth = np.exp(0.02 * frame.groupby("id").cumcount())
    frame["y"] = (growth * (1 + 0.25 * frame["promo"])).where(frame["y"].notna())
    result = run(frame, {"use": "drift", "transforms": "log"}, 7, data={"known": "promo"})
    expected = np.exp(0.02 * np.arange(140, 147)) * np.where(np.arange(7) == 3, 1.25, 1)
    assert_allclose(of(result.forecast, "s0"), expected, rtol=1e-3)


def test_zeros_are_shifted_and_negatives_fall_back_alone():
    counts = np.random.default_rng(0).poisson(3, 60)
    frame = table({"counts": counts, "signed": seasonal(60, level=0), "plain": seasonal(60)})
    result = run(frame, {"use": "naive", "transforms": "log"})
    assert counts.min() == 0
    assert_allclose(of(result.forecast, "counts", "q0.5"), counts[-1])
    assert list(result.series["status"]) == ["ok", "ok", "fallback"]
    assert noted(result, "negative value", "shift")
    with pytest.raises(InputError, match=r"models.m: no series is left.*negative value"):
        run(frame[frame["id"] == "signed"], {"use": "naive", "transforms": "log"})
    shifted = run(frame, {"use": "naive", "transforms": {"use": "log", "shift": 20}})
    assert_allclose(of(shifted.forecast, "signed", "q0.5"), frame["y"][119])

    frame.loc[179, "y"] = 0
    assert (of(result.predict(frame), "plain", "q0.5") > 0).all()


def test_a_saved_run_keeps_each_series_units(tmp_path):
    def one_up(history, future, task):
        return np.ones((len(history), future.horizon))

    plugins, frame = [direct(one_up)], monthly(3)
    model = {"use": "custom", "transforms": {"use": "scale", "method": "mean"}}
    run(frame[frame["id"] != "s0"], model, plugins=plugins).save(tmp_path / "run")
    later = manycast.load(tmp_path / "run", plugins=plugins).predict(frame.assign(y=2 * frame["y"]))
    assert_allclose(later["mean"][::6], frame.groupby("id")["y"].mean() * [2, 1, 1])


def test_a_joint_model_gets_series_of_one_length():
    def last(history, future, task):
        assert len(set(history.lengths)) == 1
        return np.tile(history.last(1), future.horizon)

    frame = table({"a": 2.0 * np.arange(30), "b": 5.0 * np.arange(24)})
    model = {"use": "custom", "transforms": "difference"}
    result = run(frame, model, plugins=[direct(last, scope="joint")])
    assert_allclose(of(result.forecast, "b"), 5 * np.arange(24, 30))


def test_svd_by_group_mixes_no_groups_and_a_local_failure_stays_local():
    def last(history, future, task):
        if "s0" in set(history.keys["id"]):
            raise ValueError("no")
        return np.tile(history.last(1), future.horizon)

    frame = monthly(6).assign(side=lambda rows: rows["id"] < "s3")
    model = {"use": "custom", "transforms": {"use": "svd", "rank": 1}, "by": "side"}
    keys = {"data": {"static": "side"}, "plugins": [direct(last)]}
    both, alone = run(frame, model, **keys), run(frame[~frame["side"]], model, **keys)
    assert list(both.series["status"]) == ["fallback"] + ["ok"] * 5
    assert_allclose(both.forecast["mean"][18:], alone.forecast["mean"])
    assert abs(of(alone.forecast, "s5")[0] - frame["y"].iloc[-1]) > 0.01


@pytest.mark.parametrize(
    ("entry", "data", "message"),
    [
        ({"transforms": "lgo"}, {}, r"models.m.transforms.0: no transform 'lgo'.*log,"),
        (
            {"transforms": ["log", {"use": "stl", "window": 4}]},
            {},
            "transforms.1.window: must be odd",
        ),
        ({"transforms": "svd"}, {"origin": "own"}, "must share one calendar"),
        (
            {"use": "ensemble", "members": ["seasonal_naive"], "transforms": "log"},
            {},
            "its members",
        ),
    ],
)
def test_mistakes_are_named(entry, data, message):
    with pytest.raises(InputError, match=message):
        run(monthly(), {"use": "naive"} | entry, data=data)


def test_the_command_line_lists_them(cli):
    assert "seasonal_difference" in cli("transforms").out
    assert "lambda: null" in cli("transforms", "box_cox").out
