"""Scores of whole sample paths, which see whether the steps move together as they should."""

from collections.abc import Callable

import numpy as np

from manycast import Evaluator, Floats, Forecast, Outcomes, Spec

Score = Callable[[Floats, Floats], Floats]
"""From actuals as (row, horizon) and paths as (row, horizon, sample)."""

_BLOCK = 500_000
# Each path is compared with this many others. All pairs would cost far more, and add little.
_PARTNERS = 4


def paths_of(forecast: Forecast) -> Floats | None:
    """The paths, if every row has two or more: all models are scored on the same points."""
    paths = forecast.paths
    return None if paths is None or paths.shape[-1] < 2 or np.isnan(paths[:, 0, 0]).any() else paths


def in_blocks(score: Score, actual: Floats, paths: Floats) -> Floats:
    """A few rows at a time, since paths are too large to copy whole."""
    count = paths.size // _BLOCK + 1
    blocks = map(score, np.array_split(actual, count), np.array_split(paths, count))
    return np.concatenate(list(blocks))


def _energy(actual: Floats, paths: Floats) -> Floats:
    seen, count = ~np.isnan(actual), paths.shape[-1]
    # Shuffled, since a model may hand over its paths with like ones side by side.
    shuffled = paths[..., np.random.default_rng(0).permutation(count)]
    errors = np.where(seen[..., None], shuffled - actual[..., None], 0)

    def length(vectors: Floats) -> Floats:
        return np.asarray(np.sqrt(np.einsum("rhp,rhp->rp", vectors, vectors)).mean(axis=-1))

    shifts = range(1, min(count, _PARTNERS + 1))
    apart = np.mean([length(errors - np.roll(errors, shift, axis=-1)) for shift in shifts], axis=0)
    return np.where(seen.any(axis=1), length(errors) - apart / 2, np.nan)


def _variogram(actual: Floats, paths: Floats) -> Floats:
    """Of order one half, over the pairs of steps that lie 1, 2, 4, ... apart."""
    total, pairs = np.zeros(len(actual)), np.zeros(len(actual))
    for lag in (2**power for power in range((actual.shape[1] - 1).bit_length())):
        found, drawn = (np.sqrt(np.abs(one[:, lag:] - one[:, :-lag])) for one in (actual, paths))
        total += np.nansum((found - drawn.mean(axis=-1)) ** 2, axis=1)
        pairs += (~np.isnan(found)).sum(axis=1)
    return total / np.where(pairs > 0, pairs, np.nan)


def _refuse(spec: Spec) -> str:
    return (
        "needs sample paths, which baselines and ensembles lack, so it cannot rank models or "
        "choose weights. Use `crps`; models with paths still get this score on the leaderboard."
    )


def _of_paths(score: Score) -> Evaluator:
    def terms(outcomes: Outcomes, forecast: Forecast) -> tuple[Floats, float]:
        if (paths := paths_of(forecast)) is None:
            return np.full(len(forecast), np.nan), 1
        return in_blocks(score, outcomes.actual, paths), 1

    return Evaluator.of_sums(terms, refusal=_refuse)


ENERGY = _of_paths(_energy)
VARIOGRAM = _of_paths(_variogram)
