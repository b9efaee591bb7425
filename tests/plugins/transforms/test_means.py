"""The mean after a logarithm or power, on generated data whose mean is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from manycast import Future, Panel, Task
from manycast.models.adapt.transformed import Transformed
from manycast.models.baselines import Mean, Naive, SeasonalNaive
from manycast_smoothing.model import Smoothing
from manycast_transforms.power import BoxCox, Log
from manycast_transforms.reference import Reference
from manycast_transforms.scale import Scale
from manycast_transforms.seasonal import Stl
from support import run, table

HORIZON = 12
# Each has a mean of 50.
NOISES = {
    "gamma": lambda rng, shape: rng.gamma(1.1, 50 / 1.1, shape),
    "very lumpy": lambda rng, shape: rng.gamma(0.5, 100, shape),
    "with zeros": lambda rng, shape: (
        rng.poisson(rng.gamma(2, 50, shape)) * (rng.random(shape) < 0.5)
    ),
    "lognormal": lambda rng, shape: 50 * rng.lognormal(-0.5, 1, shape),
}


def drawn(kind, length, series=100):
    return NOISES[kind](np.random.default_rng(0), (series, length))


def forecast(series, inner, *transforms, levels=(0.1, 0.5, 0.9)):
    history, task = Panel.of(series), Task(HORIZON, levels, (12,))
    fitted = Transformed(inner=inner, transforms=transforms).fit(history, task)
    return fitted.predict(history, Future(HORIZON))


@pytest.mark.parametrize("length", [24, 100])
@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize(
    "chain",
    [
        (Smoothing(), Log()),
        (Smoothing(), BoxCox()),
        (Mean(), Scale(method="mean"), Log()),
        (Naive(), Log()),
        (SeasonalNaive(), Log()),
        (Mean(), Log(), Stl()),
    ],
    ids=lambda chain: " ".join(type(one).__name__ for one in chain),
)
def test_lumpy_series_keep_their_mean(chain, kind, length):
    assert forecast(drawn(kind, length), *chain).mean.mean() == pytest.approx(50, rel=0.25)


@pytest.mark.parametrize("use", ["lightgbm", "statsforecast.HistoricAverage"])
def test_so_they_do_under_other_backends_and_levels(use):
    frame = table(dict(enumerate(drawn("very lumpy", 36))))
    result = run(frame, {"use": use, "transforms": ["log"]}, quantiles=[0.99])
    assert result.forecast["mean"].mean() == pytest.approx(50, rel=0.2)


def test_sparse_counts_keep_their_rate():
    counts = np.random.default_rng(0).poisson(0.7, (100, 60))
    assert forecast(counts, Smoothing(), Log()).mean.mean() == pytest.approx(0.7, rel=0.1)


def test_lumpy_growth_goes_on():
    growth = 1.02 ** np.arange(100 + HORIZON)
    found = forecast(drawn("gamma", 100) * growth[:100], Smoothing(), Log())
    assert_allclose(found.mean.mean(axis=0), 50 * growth[100:], rtol=0.15)


@pytest.mark.parametrize("deviation", [0.1, 0.5, 1.0])
def test_a_lognormals_mean_lies_above_its_median_by_half_the_variance(deviation):
    found = forecast(
        np.random.default_rng(0).lognormal(3, deviation, (100, 120)), Smoothing(), Log()
    )
    assert np.log(found.mean / found.bands[..., 1]).mean() == pytest.approx(
        deviation**2 / 2, rel=0.15
    )


def test_a_series_mean_does_not_depend_on_the_others_or_the_levels():
    series = [*drawn("gamma", 30, 2), drawn("lognormal", 700, 1)[0], drawn("gamma", 5, 1)[0]]
    series[0][[3, 28, 29]] = np.nan
    alone = [forecast([one], Naive(), Log(), levels=(0.3,)).mean[0] for one in series]
    assert_allclose(forecast(series, Naive(), Log()).mean, alone)


def test_the_reference_continues_a_line_and_a_season_across_gaps():
    truth = 0.3 * np.arange(72) + 5 * np.sin(np.arange(72) * np.pi / 6)
    values = np.where(np.isin(np.arange(60), [7, 20, 59]), np.nan, truth[:60])
    found = Reference.of(Panel.of([values]), Task(12, seasons=(12,)), 12, np.zeros(1, bool))
    assert_allclose(found.forecast[0], truth[60:])
