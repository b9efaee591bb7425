"""L-BFGS on many separate problems at once, so that one call of the objective serves them all."""

from collections.abc import Callable

import numpy as np

from manycast import Floats, Ints

Objective = Callable[[Floats, Ints], tuple[Floats, Floats]]
"""Given points as (row, parameter) and their problems' rows: the values, and the gradients."""

_MEMORY, _MOST_EVALUATIONS = 12, 600
_GRADIENT_TOLERANCE, _SHORTEST_STEP, _LONGEST_MOVE = 0.01, 1e-8, 3.0
_SUFFICIENT_DECREASE, _BACKTRACK = 1e-4, 0.3


def minimise(objective: Objective, start: Floats) -> Floats:
    """Return a local minimum for each row of `start`, which is (problem, parameter).

    A problem's result does not depend on the others. One that is not finite at its start gets NaN.
    """
    points, rows = start.copy(), np.arange(len(start))
    values, gradients = objective(points, rows)
    moves, changes = np.zeros((2, len(start), _MEMORY, start.shape[1]))
    steps = np.ones(len(start))
    points[~np.isfinite(values)] = np.nan
    for _ in range(_MOST_EVALUATIONS):
        is_steep = np.abs(gradients).max(axis=1) > _GRADIENT_TOLERANCE
        rows = np.flatnonzero(is_steep & (steps > _SHORTEST_STEP) & np.isfinite(values))
        if not len(rows):
            break
        move = _direction(gradients[rows], moves[rows], changes[rows])
        move *= (steps[rows] / np.maximum(np.abs(move).max(axis=1) / _LONGEST_MOVE, 1))[:, None]
        value, gradient = objective(points[rows] + move, rows)
        wanted = values[rows] + _SUFFICIENT_DECREASE * _dot(gradients[rows], move)
        is_better = (value <= wanted) & np.isfinite(gradient).all(axis=1)
        steps[rows] = np.where(is_better, 1, steps[rows] * _BACKTRACK)

        change = gradient - gradients[rows]
        # A pair with negative curvature would turn later directions uphill.
        is_kept = is_better & (_dot(move, change) > 0)
        for memory, newest in ((moves, move), (changes, change)):
            memory[rows[is_kept]] = np.hstack([newest[is_kept, None], memory[rows[is_kept], :-1]])
        # Where the objective is concave, the remembered curvature only keeps the steps short.
        moves[rows[is_better & ~is_kept]] = changes[rows[is_better & ~is_kept]] = 0
        better = rows[is_better]
        points[better] += move[is_better]
        values[better], gradients[better] = value[is_better], gradient[is_better]
    return points


def _direction(gradient: Floats, moves: Floats, changes: Floats) -> Floats:
    """The two-loop recursion. Memories are (problem, pair, parameter), newest first or zero."""
    curvatures = _dot(moves, changes)
    inverse = 1 / np.where(curvatures > 0, curvatures, np.inf)
    direction, weights = -gradient, np.empty_like(inverse)
    for pair in range(_MEMORY):
        weights[:, pair] = inverse[:, pair] * _dot(moves[:, pair], direction)
        direction -= weights[:, pair, None] * changes[:, pair]
    has_pair = curvatures[:, 0] > 0
    size = np.where(has_pair, inverse[:, 0], 0) * _dot(changes[:, 0], changes[:, 0])
    direction /= np.where(has_pair, size, np.sqrt(_dot(gradient, gradient)))[:, None]
    for pair in reversed(range(_MEMORY)):
        weight = weights[:, pair] - inverse[:, pair] * _dot(changes[:, pair], direction)
        direction += weight[:, None] * moves[:, pair]
    return direction


def _dot(one: Floats, other: Floats) -> Floats:
    return np.asarray((one * other).sum(axis=-1))
