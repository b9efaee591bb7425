"""The structural model: a wandering level and slope, seasons, a regression and AR(1) noise.

Given the variance ratios the model is conjugate, so a grid over them gives the posterior with no
sampler to converge. Variances are in units of the noise's variance plus that of the level's step.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from manycast import Floats, Ints
from manycast_impact.study import Counterfactual, Study

PATHS = 2000
MOST_HARMONICS = 12
KNOTS = 6
# The priors. Each is even over its values, unless it maps them to weights.
AUTOCORRELATION = {-0.3: 0.1, 0.0: 0.5, 0.35: 0.2, 0.65: 0.15, 0.9: 0.05}
REGRESSION_SCALES = (0.3, 3.0, 50.0)
SEASON_SCALES = (0.2, 2.0, 50.0)
NONE = 1e-8
# The scale of the first slope, and of its steps in units of the history's length to the power -1.5.
TREND_SCALES = {
    (NONE, NONE): 0.2,
    (0.2, NONE): 0.05,
    (0.2, 15): 0.25,
    (0.2, 40): 0.3,
    (5, 15): 0.05,
    (2, 100): 0.1,
    (20, 300): 0.05,
}
# Within this many of its deviations from a bound, the noise is skewed away from it.
NEAR_BOUND = 4.0


@dataclass(frozen=True)
class Filtered:
    """A Kalman filter's results for each setting. The first point only fixes the level."""

    surprises: Floats
    """One-step errors, as (settings, points - 1, columns)."""
    variances: Floats
    """Of those errors, as (settings, points - 1)."""
    level: Floats
    """At the last point, as (settings, columns)."""
    level_variance: Floats


def kalman(columns: Floats, steps: Ints, share: Floats, rho: Floats) -> Filtered:
    """Filter each column as a random walk with variance `share`, plus AR(1) noise with the rest.

    The rows were observed at `steps`. Level and noise sum to the value, so one state suffices.
    """
    level, unsure = np.tile(columns[0], (len(share), 1)), 1 - share
    surprises = np.empty((len(share), len(steps) - 1, columns.shape[1]))
    variances = np.empty(surprises.shape[:2])
    for point, gap in enumerate(np.diff(steps)):
        kept = rho**gap
        covariance = (1 - kept) * unsure + gap * share
        variance = (1 - kept) ** 2 * unsure + gap * share + (1 - kept**2) * (1 - share)
        surprise = columns[point + 1] - level - kept[:, None] * (columns[point] - level)
        level = level + (covariance / variance)[:, None] * surprise
        unsure = unsure + gap * share - covariance**2 / variance
        surprises[:, point], variances[:, point] = surprise, variance
    return Filtered(surprises, variances, level, np.maximum(unsure, 0))


def seasonal_waves(study: Study) -> Floats:
    """Sines and cosines, as (steps, waves), for each season that the history shows twice."""
    frequencies = {
        harmonic / season
        for season in study.usable_seasons
        for harmonic in range(1, min(season // 2, MOST_HARMONICS) + 1)
    }
    ordered = np.array(sorted(frequencies))
    angles = 2 * np.pi * np.arange(len(study.actual))[:, None] * ordered
    return np.hstack([np.cos(angles), np.sin(angles[:, ordered < 0.5])])


def structural(study: Study, seed: int) -> Counterfactual:
    """Draw counterfactual paths from a Bayesian structural time series model."""
    random, seen = np.random.default_rng(seed), study.seen
    design, precisions, scale_prior, bends = _design(study)
    # At the least ratio, the level moves too little to see in a history of this length.
    ratios = np.geomspace(3 / len(seen) ** 2, 100, int(np.clip(len(seen) ** 0.5, 10, 18)))
    ratio, rho = np.array(list(product(ratios, AUTOCORRELATION))).T
    share, prior = ratio / (1 + ratio), np.array([AUTOCORRELATION[one] for one in rho])
    centre, unit = study.actual[seen].mean(), study.actual[seen].std()
    columns = np.column_stack([design[seen], (study.actual[seen] - centre) / unit])
    filtered = kalman(columns, seen, share, rho)

    # With the target last, one Cholesky factor holds the coefficients and the residual too.
    white = filtered.surprises / np.sqrt(filtered.variances)[..., None]
    gram = (white.transpose(0, 2, 1) @ white)[:, None].repeat(len(precisions), axis=1)
    diagonal = np.arange(columns.shape[1])
    gram[..., diagonal, diagonal] *= 1 + 1e-11  # an exact fit must still factorise
    gram[..., diagonal[:-1], diagonal[:-1]] += precisions
    factors = np.linalg.cholesky(gram)
    logs, freedom = np.log(factors[..., diagonal, diagonal]), len(seen) - 1
    evidence = np.log(prior[:, None] * scale_prior) + np.log(precisions).sum(axis=1) / 2
    evidence -= np.log(filtered.variances).sum(axis=1)[:, None] / 2
    evidence -= logs[..., :-1].sum(axis=-1) + freedom * logs[..., -1]
    weights = np.exp(evidence - evidence.max()).ravel()

    cells = random.choice(len(weights), PATHS, p=weights / weights.sum())
    factors = factors.reshape(-1, *factors.shape[2:])
    sigma = factors[cells, -1, -1] / np.sqrt(random.chisquare(freedom, PATHS))
    shocks = factors[cells, -1, :-1] + sigma[:, None] * random.normal(size=(PATHS, len(design.T)))
    distinct, which = np.unique(cells, return_inverse=True)
    coefficients = np.einsum(
        "pi,pij->pj", shocks, np.linalg.inv(factors[distinct, :-1, :-1])[which]
    )
    unexplained = np.column_stack([-coefficients, np.ones(PATHS)])

    setting, scales = np.divmod(cells, len(precisions))
    level = (filtered.level[setting] * unexplained).sum(axis=1)
    level += sigma * np.sqrt(filtered.level_variance[setting]) * random.normal(size=PATHS)
    noise, share, rho = unexplained @ columns[-1] - level, share[setting], rho[setting]
    level_step, noise_step = sigma * np.sqrt(share), sigma * np.sqrt((1 - share) * (1 - rho**2))
    low, high = study.bounds
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    ahead = design[seen[-1] + 1 :] @ coefficients.T
    turn, turn_step = np.zeros(PATHS), sigma * bends[scales]
    fresh, variance = np.zeros(PATHS), np.zeros(PATHS)
    for step in ahead:
        turn += turn_step * random.normal(size=PATHS)
        level = level + turn + level_step * random.normal(size=PATHS)
        # What is left of the last noise belongs to the expected value, and the rest is fresh.
        noise, fresh = rho * noise, rho * fresh + noise_step * random.normal(size=PATHS)
        variance = rho**2 * variance + noise_step**2
        expected = centre + unit * (step + level + noise)
        step[:] = _bounded(expected, unit * fresh, unit * np.sqrt(variance), low, high)

    pooled = np.zeros(filtered.level.shape)
    np.add.at(pooled, setting, unexplained / PATHS)
    fitted = np.full(study.before, np.nan)
    misses = np.einsum("snc,sc->n", filtered.surprises, pooled)
    fitted[seen[1:]] = study.actual[seen[1:]] - unit * misses
    return Counterfactual(ahead[-study.after :].T, fitted.clip(low, high))


def _bounded(expected: Floats, noise: Floats, deviation: Floats, low: float, high: float) -> Floats:
    """Each path's expected value plus its normal noise, within bounds.

    Clipping the noise would raise the total of a series that is often zero. So near a bound it
    becomes lognormal, with the same mean and variance.
    """
    expected = expected.clip(low, high)
    values, room = expected + noise, np.minimum(expected - low, high - expected)
    near = np.flatnonzero(room < NEAR_BOUND * deviation)
    room, deviation, scores = room[near], deviation[near], noise[near] / deviation[near]
    inward = np.where(expected[near] - low <= high - expected[near], 1, -1)
    shape = np.sqrt(np.log1p((deviation / np.maximum(room, 1e-9 * deviation)) ** 2))
    values[near] = expected[near] + inward * room * np.expm1(inward * shape * scores - shape**2 / 2)
    return values.clip(low, high)


def _design(study: Study) -> tuple[Floats, Floats, Floats, Floats]:
    """The regressors; and for each choice of scales, their precisions, its prior, the slope's step.

    In the history the slope turns at a few knots, which keeps it out of the filter's state.
    """
    inputs = [*study.controls.values(), *study.covariates.values()]
    regressors = np.reshape(inputs, (len(inputs), len(study.actual))).T
    regressors = regressors[:, np.ptp(regressors[study.seen], axis=0) > 0]
    known = regressors[study.seen]
    regressors, waves = (regressors - known.mean(axis=0)) / known.std(axis=0), seasonal_waves(study)
    steps, span = np.arange(len(study.actual)), float(study.seen[-1])
    hinges = np.maximum(steps[:, None] - (np.arange(KNOTS) + 0.5) * span / KNOTS, 0)
    sizes = [regressors.shape[1], waves.shape[1], 1, KNOTS]
    choices = product(
        REGRESSION_SCALES[: None if sizes[0] else 1],
        SEASON_SCALES[: None if sizes[1] else 1],
        TREND_SCALES.items(),
    )
    table = np.array([(first, second, *trend, odds) for first, second, (trend, odds) in choices])
    return (
        np.column_stack([regressors, waves, steps, hinges / (span * KNOTS**0.5)]),
        np.repeat(table[:, :4] ** -2, sizes, axis=1),
        table[:, 4],
        table[:, 3] / span**1.5,
    )
