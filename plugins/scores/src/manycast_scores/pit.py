"""The Kolmogorov-Smirnov distance of the probability integral transform (PIT) from uniform."""

import numpy as np

from manycast import Evaluator, Floats, Forecast, Ints, Outcomes
from manycast_scores.paths import paths_of


def _uniforms(outcomes: Outcomes) -> Floats:
    """A draw per point, seeded by its series, fold and step: the same for every model and order."""
    rows = (outcomes.series << 14) + outcomes.fold
    bits = ((rows[:, None] << 18) + np.arange(outcomes.actual.shape[1])).astype(np.uint64)
    # SplitMix64.
    bits *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((bits >> np.uint64(11)) / 2.0**53)


def randomised_pit(outcomes: Outcomes, paths: Floats) -> Floats:
    """Each actual's rank among its paths, with ties broken at random, from 0 to 1.

    It is exactly uniform if the actual is like one more path, counts included.
    """
    actual = outcomes.actual[..., None]
    below, level = (paths < actual).sum(axis=-1), (paths == actual).sum(axis=-1)
    pit = (below + _uniforms(outcomes) * (level + 1)) / (paths.shape[-1] + 1)
    return np.where(np.isnan(outcomes.actual), np.nan, pit)


def _distances(pit: Floats, groups: Ints, count: int) -> Floats:
    """The statistic within each group. `groups` broadcasts to `pit`."""
    seen = ~np.isnan(pit)
    groups = np.broadcast_to(groups, pit.shape)[seen]
    # One sort orders the groups and the values within them, as those lie between 0 and 1.
    keys = np.sort(2 * groups + pit[seen])
    groups = (keys // 2).astype(np.int64)
    sizes = np.bincount(groups, minlength=count)
    starts, size = np.cumsum(sizes) - sizes, sizes[groups]
    gaps = keys - 2 * groups - (np.arange(len(keys)) - starts[groups]) / size
    distances = np.full(count, np.nan)
    distances[sizes > 0] = np.maximum.reduceat(np.maximum(gaps, 1 / size - gaps), starts[sizes > 0])
    return distances


def _at_levels(outcomes: Outcomes, forecast: Forecast) -> tuple[float, Floats, Floats]:
    """The statistic where quantiles fix the PIT's distribution: at their levels.

    Quantiles do not say how much probability sits on a tie, and a guess would fault right forecasts
    of counts. All that they claim is P(actual < q) <= level <= P(actual <= q), so this is the
    distance from that range. Without ties it is the usual one.
    """
    actual = outcomes.actual

    def counts(points: np.ndarray) -> Floats:
        by_step, by_series = points.sum(axis=0), np.bincount(outcomes.series, points.sum(axis=1))
        return np.concatenate([[by_step.sum()], by_step, by_series]).astype(float)

    seen = counts(~np.isnan(actual))
    seen[seen == 0] = np.nan
    worst = np.zeros(len(seen))
    for level, quantile in zip(outcomes.levels, np.moveaxis(forecast.bands, -1, 0), strict=True):
        below, up_to = counts(actual < quantile) / seen, counts(actual <= quantile) / seen
        worst = np.maximum(worst, np.maximum(below - level, level - up_to))
    horizon = actual.shape[1]
    return float(worst[0]), worst[1 : horizon + 1], worst[horizon + 1 :]


def _split(outcomes: Outcomes, forecast: Forecast) -> tuple[float, Floats, Floats]:
    if (paths := paths_of(forecast)) is None:
        return _at_levels(outcomes, forecast)
    pit, steps = randomised_pit(outcomes, paths), np.arange(outcomes.actual.shape[1])
    return (
        float(_distances(pit, np.zeros_like(steps), 1)[0]),
        _distances(pit, steps, len(steps)),
        _distances(pit, outcomes.series[:, None], int(outcomes.series.max(initial=-1)) + 1),
    )


# Not a loss: a forecast can be calibrated and still useless.
PIT_KS = Evaluator(lambda o, f: _split(o, f)[0], is_loss=False, split=_split)
