"""The CRPS and the interval score."""

from __future__ import annotations

from functools import cache
from statistics import NormalDist

import numpy as np

from manycast import Evaluator, Floats, Forecast, Outcomes, Spec
from manycast_scores.paths import in_blocks, paths_of

# The mean of the normal density at its own quantiles, which is half of its expected CRPS.
_NORMAL_PINBALL = 0.5 / np.sqrt(np.pi)


@cache
def crps_weights(levels: tuple[float, ...]) -> Floats | None:
    """Weights that stand in for the integral of the pinball loss over all levels, if any can.

    Equal weights put the CRPS 11% low at 0.1, 0.5 and 0.9. So each level takes the share of
    probability nearest to it, tilted until a right normal forecast gets its true CRPS. They stay
    positive and sum to 1, so the score is still least at the true quantiles.
    """
    normal = NormalDist()
    excess = np.array([normal.pdf(normal.inv_cdf(level)) for level in levels]) - _NORMAL_PINBALL
    if levels[0] > 0.2 or levels[-1] < 0.8 or not any(0.25 <= level <= 0.75 for level in levels):
        return None
    shares = np.diff([0, *np.add(levels[1:], levels[:-1]) / 2, 1])
    low, high = -1000.0, 1000.0
    for _ in range(60):
        tilt = (low + high) / 2
        weights = shares * np.exp(tilt * excess)
        low, high = (low, tilt) if weights @ excess > 0 else (tilt, high)
    return np.asarray(weights / weights.sum())


def _sample_crps(actual: Floats, paths: Floats) -> Floats:
    """The fair form, in which the expected score does not depend on the number of paths."""
    count = paths.shape[-1]
    errors = np.sort(paths - actual[..., None], axis=-1)
    pairs = (2 * np.arange(count) - count + 1) / (count * (count - 1))
    return np.asarray(np.abs(errors).mean(axis=-1) - np.einsum("rhp,p->rh", errors, pairs))


def _crps(outcomes: Outcomes, forecast: Forecast) -> tuple[Floats, float]:
    if (paths := paths_of(forecast)) is not None:
        return in_blocks(_sample_crps, outcomes.actual, paths), 1
    if (weights := crps_weights(outcomes.levels)) is not None:
        return outcomes.pinball(forecast, weights), 1
    return np.full(outcomes.actual.shape, np.nan), 1


def _refuse_crps(spec: Spec) -> str | None:
    if crps_weights(spec.quantiles) is not None:
        return None
    return (
        "needs quantiles in both tails (at most 0.2, at least 0.8) and the middle (0.25 to 0.75); "
        f"got {list(spec.quantiles)}. Add levels, or use `sql`."
    )


def _outermost_pair(levels: tuple[float, ...]) -> tuple[int, int] | None:
    mirrored = np.abs(np.add.outer(levels, levels) - 1) < 1e-9
    pairs = np.argwhere(np.triu(mirrored, 1))
    return (pairs[0, 0], pairs[0, 1]) if len(pairs) else None


def _msis(outcomes: Outcomes, forecast: Forecast) -> tuple[Floats, float]:
    actual, pair = outcomes.actual, _outermost_pair(outcomes.levels)
    if pair is None:
        return np.full(actual.shape, np.nan), 1
    low, high = (forecast.bands[..., side] for side in pair)
    outside = np.maximum(low - actual, 0) + np.maximum(actual - high, 0)
    return (high - low + outside / outcomes.levels[pair[0]]) / outcomes.scale[:, None], 1


def _refuse_msis(spec: Spec) -> str | None:
    if _outermost_pair(spec.quantiles):
        return None
    return (
        f"needs two quantiles that mirror each other, as 0.1 and 0.9 do; got "
        f"{list(spec.quantiles)}. Add such a pair, or use `sql`."
    )


CRPS = Evaluator.of_sums(_crps, refusal=_refuse_crps)
MSIS = Evaluator.of_sums(_msis, refusal=_refuse_msis)
