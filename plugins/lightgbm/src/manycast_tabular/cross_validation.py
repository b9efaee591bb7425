"""Blocked cross-validation in time: it chooses the bases and lags, and gives held-out errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from manycast import Floats
from manycast_tabular.features import usual_error
from manycast_tabular.layout import Base, Layout
from manycast_tabular.rows import Rows, sample_rows
from manycast_tabular.strategies import FittedStrategy
from manycast_tabular.training_set import Source, TrainingSet, Weights, weighted

_FEWEST_TRIAL_ROWS, _TRIAL_ROWS = 8_000, 30_000
# The bases are first raced on one in so many of the trial's rows, if that leaves enough.
_RACED, _FEWEST_RACED, _FINALISTS = 4, 1_500, 3
_PATH_ROWS, _FEWEST_PATHS = 8_000, 300
_SHARES = (0.25, 0.5, 0.75)
# One base alone must beat the best pair by this share. A smaller lead may be the sample's doing,
# and a pair is the safer where the two later part.
_LEAST_GAIN = 0.005


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Rows of the subsample, each forecast by a fit that did not see it."""

    rows: Rows
    held_out: Floats


def choose(
    training: TrainingSet, bases: Sequence[Base], layouts: Sequence[Layout], most_bases: int
) -> tuple[TrainingSet, OutOfFold]:
    """Choose the layout and bases by cross-validation, with the step as a feature."""
    panel, steps = training.subsample.panel, range(1, training.horizon + 1)
    most = min(max(training.most_rows // 3, _FEWEST_TRIAL_ROWS), _TRIAL_ROWS, training.most_rows)
    rows = sample_rows(panel, steps, most, training.rng)
    if not len(rows):
        return training, OutOfFold(rows, np.empty(0))
    if len(bases) > _FINALISTS and len(rows) > 2 * _FEWEST_RACED:
        part = rows.take(slice(None, None, min(_RACED, len(rows) // _FEWEST_RACED)))
        blends = _blends(_trial(training, bases, part)[1], most_bases)
        bases = list(dict.fromkeys(base for _, blend in blends for base in blend))[:_FINALISTS]
    best = []
    for own in (_with_layout(training, layout) for layout in layouts):
        held_out, errors = _trial(own, bases, rows)
        loss, weights = _blends(errors, most_bases)[0]
        best.append(
            (loss, replace(own, weights=weights), OutOfFold(rows, weighted(weights, held_out)))
        )
    return min(best, key=lambda candidate: candidate[0])[1:]


def _trial(
    training: TrainingSet, bases: Sequence[Base], rows: Rows
) -> tuple[dict[Base, Floats], dict[Base, Floats]]:
    """Each base's held-out forecasts of the rows, and their errors in units of the usual one."""
    source = training.subsample
    actual, view = source.panel.values[rows.target], source.view(rows)
    unit = np.min([usual_error(view, base)[2] for base in ("season", "recent")], axis=0)
    held_out = {
        base: replace(training, weights={base: 1}).held_out(source.frames(rows, [base]), rows)
        for base in bases
    }
    return held_out, {base: (actual - held_out[base]) / unit for base in bases}


def on_paths(training: TrainingSet, train: Callable[[TrainingSet], FittedStrategy]) -> OutOfFold:
    """Cross-validate any strategy, on whole paths from a sample of origins."""
    horizon, subsample = training.horizon, training.subsample
    origins = training.origins(max(_PATH_ROWS // horizon, _FEWEST_PATHS))
    rows, _ = origins.paths(subsample.panel, range(1, horizon + 1))
    rows = rows.take(training.trainable(rows))
    held_out, folds = np.empty(len(rows)), training.folds[rows.target]
    for fold in np.unique(folds):
        strategy = train(training.without(fold, min(_TRIAL_ROWS, training.most_rows)))
        held_out[folds == fold] = strategy.forecast(subsample, rows.take(folds == fold))
    return OutOfFold(rows, held_out)


def _with_layout(training: TrainingSet, layout: Layout) -> TrainingSet:
    if layout == training.subsample.layout:
        return training
    subsample = Source(training.subsample.panel, layout)
    whole = (
        subsample if training.whole is training.subsample else Source(training.whole.panel, layout)
    )
    return replace(training, whole=whole, subsample=subsample)


def _blends(errors: Mapping[Base, Floats], most: int) -> list[tuple[float, Weights]]:
    """Each base and each blend of two with its absolute error, the best first.

    Within a blend, the heavier base comes first.
    """
    # Rows with a freakishly small scale would otherwise decide alone.
    least = np.abs(list(errors.values())).min(axis=0)
    damping = 1 / np.maximum(least / max(np.quantile(least, 0.99), 1e-9), 1)

    def loss(weights: Weights) -> float:
        error = np.abs(weighted(weights, errors)) @ damping
        return float(error) * (1 - _LEAST_GAIN * len(weights))

    choices: list[dict[Base, float]] = [{base: 1.0} for base in errors]
    for one, other in combinations(errors, 2) if most > 1 else ():
        choices += [{one: share, other: 1 - share} for share in _SHARES]
    ordered = (dict(sorted(one.items(), key=lambda pair: -pair[1])) for one in choices)
    return sorted(((loss(one), one) for one in ordered), key=lambda pair: pair[0])
