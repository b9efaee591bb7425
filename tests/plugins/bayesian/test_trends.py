"""LGT and DLT on series generated from their own equations, whose parameters are known."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError, ModelError
from support import needs, noted, of, run, spec, table

pytestmark = needs("manycast_bayesian")

SEASON = np.array([12.0, -4.0, -14.0, 6.0])
SMOOTHING = {"level_smoothing": 0.6, "slope_smoothing": 0.3, "season_smoothing": 0.2}
PLANTED = {
    "dlt": SMOOTHING | {"scale": 2, "global_slope": 3, "coefficient of price": -8},
    "lgt": SMOOTHING | {"scale": 2, "local_weight": 0.5, "coefficient of price": -8},
}
LENGTH, HORIZON = 250, 4
BRIEF = {"estimator": "mcmc", "chains": 2, "warmup": 10, "draws": 10}


def generated(model, errors, price, curve=lambda step: 3 * step, growth=0.15, power=0.5):
    """The paper's equations, step by step, with the values in `PLANTED`."""
    level, slope, season, values = 100.0, 0.0, list(SEASON), []
    for step, error in enumerate(errors):
        regression = -8 * price[step]
        if model == "lgt":
            y = level + 0.5 * slope + growth * level**power + season[step] + regression + error
            rest = y - regression
            new = 0.6 * (rest - season[step]) + 0.4 * level
            slope = 0.3 * (new - level) + 0.7 * slope
        else:
            y = curve(step) + level + 0.8 * slope + season[step] + regression + error
            rest = y - regression - curve(step)
            new = 0.6 * (rest - season[step]) + 0.4 * (level + 0.8 * slope)
            slope = 0.3 * (new - level) + 0.7 * 0.8 * slope
        level = new
        season.append(0.2 * (rest - level) + 0.8 * season[step])
        values.append(y)
    return np.array(values)


def panel(model, count, degrees=3, length=LENGTH, horizon=HORIZON, scale=2, **keys):
    """A quarterly table whose last rows hold only the price, and the values that those hide."""
    rng = np.random.default_rng(0)
    price = rng.normal(size=(count, length + horizon))
    errors = scale * rng.standard_t(degrees, price.shape)
    values = np.array([generated(model, *pair, **keys) for pair in zip(errors, price, strict=True)])
    hidden = np.where(np.arange(length + horizon) < length, values, np.nan)
    frame = table({f"s{row:04}": y for row, y in enumerate(hidden)}, "QS", "2024-10-01")
    return frame.assign(price=price.ravel()), values[:, length:]


def fitted(frame, model, horizon=HORIZON, **keys):
    return run(frame, model, horizon, data={"known": ["price"], "bounds": [None, None]}, **keys)


def parameters(result):
    return pd.DataFrame([one["parameters"] for one in result.details["m"]["series"].values()])


def coverage(result, actual, low, high):
    low, high = (result.forecast[f"q{level}"].to_numpy() for level in (low, high))
    return np.mean((low <= actual.ravel()) & (actual.ravel() <= high))


@pytest.mark.parametrize("model", PLANTED)
def test_the_mode_recovers_planted_parameters(model):
    found = parameters(fitted(panel(model, 32)[0], model)).median()
    for name, planted in PLANTED[model].items():
        within = {"abs": 0.08} if planted in SMOOTHING.values() else {"rel": 0.1}
        assert found[name] == pytest.approx(planted, **within), name
    assert 2.5 < found["degrees_of_freedom"] < 4.5
    light = parameters(fitted(panel(model, 16, degrees=1000)[0], model)).median()
    assert light["degrees_of_freedom"] > 15


@pytest.mark.parametrize("model", PLANTED)
def test_the_tails_of_the_next_step_are_those_of_the_errors(model):
    frame, _ = panel(model, 32)
    levels = [0.005, 0.25, 0.75, 0.995]
    first = fitted(frame, model, quantiles=levels).forecast.groupby("id").first()
    # From tables, for 3 degrees of freedom. A normal of the same variance gives 2.34 and 8.92.
    assert (first["q0.75"] - first["q0.25"]).median() / 2 == pytest.approx(2 * 0.765, rel=0.12)
    assert (first["q0.995"] - first["q0.005"]).median() / 2 == pytest.approx(2 * 5.841, rel=0.18)


@pytest.mark.slow
@pytest.mark.parametrize("model", PLANTED)
def test_intervals_cover_under_heavy_tails_where_normal_ones_do_not(model):
    frame, actual = panel(model, 1000)
    # These errors have one size. The default allows for their growing, and so is a little wider.
    entry = {"use": model, "heteroscedastic": False}
    result = fitted(frame, entry, quantiles=[0.005, 0.1, 0.25, 0.75, 0.9, 0.995])
    found = [coverage(result, actual, *ends) for ends in ((0.25, 0.75), (0.1, 0.9), (0.005, 0.995))]
    assert found[:2] == pytest.approx([0.5, 0.8], abs=0.02)
    # The mode's degrees of freedom are a little high, so the far tails are about a tenth short.
    assert 0.975 < found[2] < 0.995
    # The control has the same errors, and normal intervals with their variance.
    errors = actual - result.forecast["mean"].to_numpy().reshape(actual.shape)
    assert np.mean(np.abs(errors) < 0.6745 * errors.std(axis=0)) > 0.57
    assert np.mean(np.abs(errors) < 1.2816 * errors.std(axis=0)) > 0.84


@pytest.mark.slow
@pytest.mark.parametrize("power", [0.2, 0.8])
def test_lgt_recovers_the_power_of_its_global_trend(power):
    frame, _ = panel("lgt", 16, growth=4 / 100**power, power=power)
    assert parameters(fitted(frame, "lgt"))["trend_power"].median() == pytest.approx(power, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("power", [0, 0.7])
def test_errors_grow_with_the_level_only_where_they_did(power):
    rng, line = np.random.default_rng(0), np.linspace(20, 1000, LENGTH)
    values = line + 10 * (line / line.mean()) ** power * rng.normal(size=(16, LENGTH))
    frame = table(dict(enumerate(values)), "QS", "2024-10-01")
    result, constant = (run(frame, {"use": "dlt", "heteroscedastic": on}) for on in (True, False))
    assert parameters(result)["error_power"].median() == pytest.approx(power, abs=0.1)
    width, plain = (
        np.mean(one.forecast["q0.9"] - one.forecast["q0.1"]) for one in (result, constant)
    )
    assert width == pytest.approx(2 * 1.2816 * 10 * (1000 / line.mean()) ** power, rel=0.2)
    assert (width > 1.3 * plain) == bool(power)


CURVES = {
    "linear": lambda step: 3 * step,
    "loglinear": lambda step: 1500 * np.log(1 + step / 59),
    "logistic": lambda step: 800 / (1 + np.exp((45 - step) / 8)),
    "flat": lambda step: 0,
}


@pytest.mark.slow
@pytest.mark.parametrize("trend", CURVES)
def test_each_global_trend_follows_its_own_curve(trend):
    frame, actual = panel("dlt", 16, 30, 60, 40, scale=0.5, curve=CURVES[trend])

    def error(choice):
        result = fitted(frame, {"use": "dlt", "global_trend": choice}, 40)
        return np.abs(result.forecast["mean"] - actual.ravel()).mean()

    assert error(trend) < 8
    if trend != "flat":
        assert error("flat" if trend == "linear" else "linear") > 3 * error(trend)


@pytest.mark.slow
@pytest.mark.parametrize("model", PLANTED)
def test_mcmc_converges_and_its_intervals_hold_the_planted_parameters(model):
    frame, actual = panel(model, 8, length=120)
    result = fitted(frame, {"use": model, "estimator": "mcmc"})
    details = result.details["m"]
    planted = PLANTED[model] | {"degrees_of_freedom": 3}
    ends = np.array(
        [[one["intervals"][name] for name in planted] for one in details["series"].values()]
    )
    inside = (ends[..., 0] <= list(planted.values())) & (ends[..., 1] >= list(planted.values()))
    assert inside.mean() > 0.75
    # Intervals as wide as the prior would hold them too.
    assert np.ptp(ends[:, list(planted).index("coefficient of price")], axis=1).max() < 1.5
    assert np.median(np.ptp(ends[:, 0], axis=1)) < 0.45
    assert coverage(result, actual, 0.1, 0.9) == pytest.approx(0.8, abs=0.15)
    assert details["convergence"]["converged"]
    assert details["convergence"]["r_hat"] < 1.05
    assert not noted(result, "did not converge")


def test_chains_that_did_not_converge_are_reported():
    frame, _ = panel("dlt", 2)
    with_flat = pd.concat(
        [frame, frame[frame["id"] == "s0000"].eval("y = 0 * y").assign(id="flat")]
    )
    result = fitted(with_flat, {"use": "dlt", **BRIEF})
    assert noted(result, "2 of 3 series used seasonal_naive", "did not converge")
    assert result.series["note"].str.contains("R-hat|effective sample size").sum() == 2
    with pytest.raises(ModelError, match="did not converge"):
        fitted(frame, {"use": "dlt", **BRIEF})

    kept = fitted(frame, {"use": "dlt", **BRIEF, "unconverged": "keep"})
    assert (kept.series["status"] == "ok").all()
    checks = kept.details["m"]["convergence"]
    assert not checks["converged"]
    assert checks["r_hat"] > 1.05
    assert checks["effective_size"] < 100


@pytest.mark.parametrize(
    ("r_hat", "size", "divergences", "word"),
    [(1.2, 500, 0, "R-hat"), (1.0, 50, 0, "effective"), (1.0, 500, 20, "divergences")],
)
def test_each_diagnostic_alone_is_a_fault(r_hat, size, divergences, word):
    from manycast_bayesian.posterior import Convergence

    assert word in Convergence(r_hat, size, divergences, draws=1000).fault
    assert not Convergence(1.01, 500, 2, draws=1000).fault


def test_a_saved_fit_repeats_itself_and_estimates_newer_and_new_series_again(tmp_path):
    frame, _ = panel("dlt", 3)
    whole = fitted(frame, "dlt")
    older = frame[frame["id"] != "s0000"].groupby("id").head(LENGTH).copy()
    older.loc[older.groupby("id").tail(HORIZON).index, "y"] = np.nan
    earlier = fitted(older, "dlt")
    earlier.save(tmp_path / "run")
    loaded = manycast.load(tmp_path / "run")
    assert loaded.details == earlier.details
    np.testing.assert_array_equal(loaded.predict(older)["q0.9"], earlier.forecast["q0.9"])
    np.testing.assert_allclose(loaded.predict(frame)["q0.9"], whole.forecast["q0.9"], rtol=1e-6)


def test_paths_have_the_quantiles_and_carry_a_shock_forward():
    result = fitted(panel("dlt", 1)[0], {"use": "dlt", "paths": 2000})
    paths = result.paths.filter(like="path").to_numpy()
    np.testing.assert_allclose(np.quantile(paths, 0.9, axis=1), result.forecast["q0.9"])
    assert pd.DataFrame(paths.T).corr("spearman").loc[0, 1] > 0.4


def test_a_gap_before_the_origin_widens_the_interval_and_keeps_the_season():
    frame, _ = panel("dlt", 2)
    gappy = frame.copy()
    gappy.loc[LENGTH - 3 : LENGTH - 1, "y"] = np.nan
    late, plain = (fitted(rows, "dlt").forecast for rows in (gappy, frame))
    widths = [of(one, "s0000", "q0.9") - of(one, "s0000", "q0.1") for one in (late, plain)]
    assert widths[0][0] > 1.5 * widths[1][0]
    assert np.abs(np.diff(of(late, "s0000") - of(plain, "s0000"))).max() < 5


@pytest.mark.slow
@pytest.mark.parametrize("model", PLANTED)
def test_awkward_series(model):
    rng, steps = np.random.default_rng(0), np.arange(60.0)
    series = {
        "sparse": rng.poisson(4, 60) * (rng.random(60) < 0.25),
        "negative": -50 - steps + rng.normal(size=60),
        "around zero": rng.normal(size=60),
        "line": 10 + 2 * steps,
        "cycle": np.tile([5.0, 9.0, 1.0, 3.0], 15),
        "one step": np.where(steps < 30, 10.0, 20.0),
        "short": 30 + rng.normal(size=7),
        "gappy": np.where(rng.random(60) < 0.5, np.nan, 30 + rng.normal(size=60)),
    }
    result = run(table(series, "QS", "2024-10-01"), model, 8)
    assert (result.series["status"] == "ok").all()
    expected = {
        "sparse": (series["sparse"].mean(), 0.7),
        "negative": (-110 - np.arange(8), 2),
        "around zero": (0, 1),
        "line": (130 + 2 * np.arange(8), 0.3),
        "cycle": (series["cycle"][:8], 0.05),
        "one step": (20, 0.5),
        "short": (30, 3),
        "gappy": (30, 1.5),
    }
    for name, (values, within) in expected.items():
        error = np.abs(of(result.forecast, name) - values).mean()
        assert error < within, name


def test_more_covariates_than_a_series_can_teach_are_a_failure():
    rng, names = np.random.default_rng(0), [f"x{number}" for number in range(20)]
    frame = table({"a": np.append(rng.normal(size=24), np.nan)}, "QS", "2024-10-01")
    frame[names] = rng.normal(size=(25, 20))
    with pytest.raises(ModelError, match="too few values for its covariates"):
        run(frame, "lgt", 1, data={"known": names})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"draws": 1000}, "`draws` is for MCMC"),
        ({"estimator": "nuts"}, "'map' or 'mcmc'"),
        ({"damping": 1.5}, "damping"),
        ({"global_trend": "cubic"}, "loglinear"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        manycast.check(spec({"use": "dlt", **options}), table({"a": np.arange(30.0)}))
