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
from manycast_tabular.view import View

_FEWEST_TRIAL_ROWS, _TRIAL_ROWS = 10_000, 30_000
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
    panel = training.subsample.panel
    most = min(max(training.most_rows // 4, _FEWEST_TRIAL_ROWS), _TRIAL_ROWS, training.most_rows)
    rows = sample_rows(panel, range(1, training.horizon + 1), most, training.rng)
    if not len(rows):
        return training, OutOfFold(rows, np.empty(0))
    actual, view = panel.values[rows.target], View(training.subsample.signals, rows)
    unit = np.min([usual_error(view, base)[2] for base in ("season", "recent")], axis=0)
    best = []
    for layout in layouts:
        own = training if layout == training.subsample.layout else _with_layout(training, layout)
        held_out = {
            base: replace(own, weights={base: 1}).held_out(own.subsample.frames(rows, [base]), rows)
            for base in bases
        }
        errors = {base: (actual - held_out[base]) / unit for base in bases}
        loss, weights = _best_blend(errors, most_bases)
        best.append(
            (loss, replace(own, weights=weights), OutOfFold(rows, weighted(weights, held_out)))
        )
    return min(best, key=lambda candidate: candidate[0])[1:]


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
    subsample = Source(training.subsample.panel, layout)
    whole = (
        subsample if training.whole is training.subsample else Source(training.whole.panel, layout)
    )
    return replace(training, whole=whole, subsample=subsample)


def _best_blend(errors: Mapping[Base, Floats], most: int) -> tuple[float, Weights]:
    """The base, or the blend of two, with the least absolute error. The heavier comes first."""
    # Rows with a freakishly small scale would otherwise decide alone.
    least = np.abs(list(errors.values())).min(axis=0)
    damping = 1 / np.maximum(least / max(np.quantile(least, 0.99), 1e-9), 1)

    def loss(weights: Weights) -> float:
        error = np.abs(weighted(weights, errors)) @ damping
        return float(error) * (1 - _LEAST_GAIN * len(weights))

    choices: list[dict[Base, float]] = [{base: 1.0} for base in errors]
    for one, other in combinations(errors, 2) if most > 1 else ():
        choices += [{one: share, other: 1 - share} for share in _SHARES]
    chosen = min(choices, key=loss)
    return loss(chosen), dict(sorted(chosen.items(), key=lambda pair: -pair[1]))
