"""Rough fits on blocks of time, which choose the bases and lags and give errors to learn from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from manycast import Floats
from manycast_tabular.features import usual_error
from manycast_tabular.layout import Base, Layout
from manycast_tabular.lesson import Lesson, Source, Weights, weighted
from manycast_tabular.rows import Rows, sample_rows
from manycast_tabular.strategies import Route
from manycast_tabular.view import View

_FEWEST_TRIAL_ROWS, _TRIAL_ROWS = 10_000, 30_000
_PATH_ROWS, _FEWEST_PATHS = 8_000, 300
_SHARES = (0.25, 0.5, 0.75)
# A second base doubles the time, so it must cut the error by this share.
_LEAST_GAIN = 0.002


@dataclass(frozen=True, eq=False)
class Trial:
    """Rows of the focus, forecast by fits that did not see them."""

    rows: Rows
    held_out: Floats


def choose(
    lesson: Lesson, bases: Sequence[Base], layouts: Sequence[Layout], most_bases: int
) -> tuple[Lesson, Trial]:
    """The lesson with the layout and bases that did best, with the step as a feature."""
    panel = lesson.focus.panel
    most = min(max(lesson.most_rows // 4, _FEWEST_TRIAL_ROWS), _TRIAL_ROWS, lesson.most_rows)
    rows = sample_rows(panel, range(1, lesson.horizon + 1), most, lesson.rng)
    if not len(rows):
        return lesson, Trial(rows, np.empty(0))
    actual, view = panel.values[rows.target], View(lesson.focus.signals, rows)
    unit = np.min([usual_error(view, base)[2] for base in ("season", "recent")], axis=0)
    best = []
    for layout in layouts:
        own = lesson if layout == lesson.focus.layout else _relaid(lesson, layout)
        held_out = {
            base: replace(own, weights={base: 1}).held_out(own.focus.frames(rows, [base]), rows)
            for base in bases
        }
        errors = {base: (actual - held_out[base]) / unit for base in bases}
        loss, weights = _best_blend(errors, most_bases)
        best.append((loss, replace(own, weights=weights), Trial(rows, weighted(weights, held_out))))
    return min(best, key=lambda candidate: candidate[0])[1:]


def on_paths(lesson: Lesson, train: Callable[[Lesson], Route]) -> Trial:
    """A trial of any strategy, on whole paths from a sample of origins."""
    horizon, focus = lesson.horizon, lesson.focus
    origins = lesson.origins(max(_PATH_ROWS // horizon, _FEWEST_PATHS))
    rows, _ = origins.paths(focus.panel, range(1, horizon + 1))
    rows = rows.take(lesson.teachable(rows))
    held_out, folds = np.empty(len(rows)), lesson.folds[rows.target]
    for fold in np.unique(folds):
        route = train(lesson.without(fold, min(_TRIAL_ROWS, lesson.most_rows)))
        held_out[folds == fold] = route.forecast(focus, rows.take(folds == fold))
    return Trial(rows, held_out)


def _relaid(lesson: Lesson, layout: Layout) -> Lesson:
    focus = Source(lesson.focus.panel, layout)
    whole = focus if lesson.whole is lesson.focus else Source(lesson.whole.panel, layout)
    return replace(lesson, whole=whole, focus=focus)


def _best_blend(errors: Mapping[Base, Floats], most: int) -> tuple[float, Weights]:
    """The base, or the blend of two, with the least absolute error. The heavier comes first."""
    # Rows with a freakishly small scale would otherwise decide alone.
    least = np.abs(list(errors.values())).min(axis=0)
    damping = 1 / np.maximum(least / max(np.quantile(least, 0.99), 1e-9), 1)

    def loss(weights: Weights) -> float:
        error = np.abs(weighted(weights, errors)) @ damping
        return float(error) * (1 + _LEAST_GAIN * len(weights))

    choices: list[dict[Base, float]] = [{base: 1.0} for base in errors]
    for one, other in combinations(errors, 2) if most > 1 else ():
        choices += [{one: share, other: 1 - share} for share in _SHARES]
    chosen = min(choices, key=loss)
    return loss(chosen), dict(sorted(chosen.items(), key=lambda pair: -pair[1]))
