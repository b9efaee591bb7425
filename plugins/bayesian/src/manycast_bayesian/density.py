"""The priors and the likelihood of one series, as a NumPyro model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist

from manycast import Floats
from manycast_bayesian.equations import (
    Array,
    Equations,
    LgtEquations,
    Parameters,
    error_scale,
    smooth,
)
from manycast_bayesian.series import Series

_SHORTEST_PADDED = 64
# In units of the first guess of the noise. Without it, repeated values make the density infinite.
_LEAST_SCALE = 0.02
# The scale of the prior on the global trend's whole rise, in standard deviations of the series.
_RISE = 2.0
_FEWEST_DEGREES, _MOST_DEGREES = 2.0, 40.0
# Heavy tails would take every sale of a sparse series for an outlier, and forecast zero.
_FEWEST_IF_SPARSE = 39.0


class Data(NamedTuple):
    """What the model reads of a series. Its arrays are padded, so that many share one shape."""

    values: Array
    """As (cycle, period), with 0 for a gap or for padding."""
    seen: Array
    """Flags the observed values, as (cycle, period)."""
    regressors: Array
    """As (cycle, period, regressor)."""
    length: Array
    spread: Array
    """The standard deviation of the values."""
    first_level: Array
    season_scale: Array
    inverse_mean: Array
    """0 for a series that is not positive, so that no power of its level has an effect."""
    fewest_degrees: Array

    @classmethod
    def of(cls, series: Series) -> "Data":
        """Pad a series to whole seasons that hold a power of two of points."""
        length, period, guess = len(series.values), series.period, series.guess
        cycles = -(-max(1 << (length - 1).bit_length(), _SHORTEST_PADDED) // period)

        def padded(array: Array) -> Array:
            whole = np.zeros((cycles * period, *array.shape[1:]), array.dtype)
            whole[:length] = array
            return whole.reshape(cycles, period, *array.shape[1:])

        first = series.values[0] - guess.season[0] - series.regressors[0] @ guess.coefficients
        # The guessed season holds this much noise, which the prior's variance leaves out.
        noise = period / series.observed / 2
        return cls(
            values=padded(np.nan_to_num(series.values)),
            seen=padded(np.isfinite(series.values)),
            regressors=padded(series.regressors),
            length=np.float64(length),
            spread=np.nanstd(series.values),
            first_level=first,
            season_scale=np.sqrt(max(guess.season.var() - noise, noise / 4)),
            inverse_mean=np.float64(series.unit / series.mean if series.is_positive else 0),
            fewest_degrees=np.float64(_FEWEST_IF_SPARSE if series.is_sparse else _FEWEST_DEGREES),
        )


def start_of(equations: Equations, series: Series, data: Data) -> dict[str, Floats]:
    """Return a first value for each sampled site, on its unconstrained scale."""
    start = {"first_level": data.first_level, "excess_scale": -0.3, "degrees_of_freedom": -1.0}
    start |= {"level_smoothing": 0.0, "slope_smoothing": -1.5}
    if series.period > 1:
        start |= {"season_smoothing": -1.5, "first_season": series.guess.season}
    if equations.heteroscedastic:
        start["error_power"] = 0.0
    if series.regressors.size:
        start["coefficients"] = series.guess.coefficients
    if isinstance(equations, LgtEquations):
        start |= {"local_weight": -1.0, "trend_power": 0.0, "growth": 0.0}
    elif equations.global_trend != "flat":
        start["growth"] = 0.0
        if equations.global_trend == "logistic":
            start |= {"midpoint": 0.0, "width": -2.0}
    return {name: np.asarray(value, np.float64) for name, value in sorted(start.items())}


def model(equations: Equations, data: Data) -> None:
    """Draw the parameters from their priors, and observe the series' one-step errors."""
    given = _shared_parameters(equations, data) | _trend_parameters(equations, data)
    steps = jnp.arange(data.values.size).reshape(data.values.shape)
    target = data.values - equations.curve(given, steps / (data.length - 1), jnp)
    if "coefficients" in given:
        target -= data.regressors @ given["coefficients"]
    errors, states = _filter(equations, given, target, data.seen, steps < data.length)
    for name, state in zip(("level", "slope", "season"), states, strict=True):
        numpyro.deterministic(name, state)
    scale = error_scale(given, data.values - errors)
    noise = dist.StudentT(given["degrees_of_freedom"], 0.0, scale)
    numpyro.sample("errors", noise.mask(data.seen), obs=errors)


def _shared_parameters(equations: Equations, data: Data) -> dict[str, Array]:
    period, regressors = data.regressors.shape[1:]
    priors = {
        "level_smoothing": dist.Uniform(0.0, 1.0),
        "slope_smoothing": dist.Uniform(0.0, 1.0),
        "degrees_of_freedom": dist.Uniform(data.fewest_degrees, _MOST_DEGREES),
        "first_level": dist.Normal(data.first_level, 3.0),
    }
    if equations.heteroscedastic:
        priors["error_power"] = dist.Uniform(0.0, 1.0)
    if regressors:
        priors["coefficients"] = dist.Normal(jnp.zeros(regressors), data.spread)
    if period > 1:
        priors["season_smoothing"] = dist.Uniform(0.0, 1.0)
        priors["first_season"] = dist.Normal(jnp.zeros(period), data.season_scale)
    given = {name: numpyro.sample(name, prior) for name, prior in priors.items()}
    if period == 1:
        given["season_smoothing"] = numpyro.deterministic("season_smoothing", 0.0)
    season = given.get("first_season", jnp.zeros(1))
    scale = _LEAST_SCALE + numpyro.sample("excess_scale", dist.HalfCauchy(1.0))
    return given | {
        "first_season": season - season.mean(),
        "scale": numpyro.deterministic("scale", scale),
        "inverse_mean": numpyro.deterministic("inverse_mean", data.inverse_mean),
    }


def _trend_parameters(equations: Equations, data: Data) -> dict[str, Array]:
    # Sampled in this unit, the global trend is about as well determined as the other parameters.
    unit = jnp.sqrt(data.length)
    spread = _RISE * data.spread / unit
    if isinstance(equations, LgtEquations):
        growth = numpyro.sample("growth", dist.Cauchy(0.0, spread))
        return {
            "global_slope": numpyro.deterministic("global_slope", growth / unit),
            "trend_power": numpyro.sample("trend_power", dist.Uniform(0.0, 1.0)),
            "local_weight": numpyro.sample("local_weight", dist.Uniform(0.0, 1.0)),
        }
    if equations.global_trend == "flat":
        return {}
    growth = numpyro.sample("growth", dist.Normal(0.0, spread))
    given = {"rise": numpyro.deterministic("rise", growth * unit)}
    if equations.global_trend == "logistic":
        given["midpoint"] = numpyro.sample("midpoint", dist.Uniform(-0.5, 1.5))
        given["width"] = numpyro.sample("width", dist.LogNormal(-2.0, 0.7))
    return given


def _filter(
    equations: Equations, given: Parameters, target: Array, seen: Array, inside: Array
) -> tuple[Array, tuple[Array, Array, Array]]:
    """The one-step errors as (cycle, period), and the last level, slope and season.

    There is a loop over each cycle within one over the cycles, so that a step touches one point
    of the season and not all of it.
    """

    def step(states: Array, inputs: Array) -> Array:
        season, value, is_seen, is_inside = inputs
        expected = equations.expected(given, *states) + season
        value = jnp.where(is_seen, value, expected)
        new = smooth(equations, given, states[0], states[1], season, value)
        level, slope, season = map(jnp.where, [is_inside] * 3, new, (*states, season))
        return (level, slope), (season, value - expected)

    def cycle(states: Array, inputs: Array) -> Array:
        trend, (season, errors) = jax.lax.scan(step, states[:2], (states[2], *inputs))
        return (*trend, season), errors

    first = given["first_level"], jnp.zeros(()), given["first_season"]
    last, errors = jax.lax.scan(cycle, first, (target, seen, inside))
    return errors, last
