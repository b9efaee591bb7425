"""Low-rank smoothing across series."""

import numpy as np
from pydantic import PositiveInt

from manycast import Changed, Floats, Future, Panel, Task, Transform, unexplained
from manycast_transforms.flat import variance
from manycast_transforms.spread import SOME_LEVELS, widened

_FILLING_ROUNDS = 8


class Svd(Transform):
    """Keeps what a group's series have in common."""

    across_series = True
    levels = SOME_LEVELS

    rank: PositiveInt = 12
    """How many common patterns to keep. A group with no more series than this is left as it is."""

    def apply(self, history: Panel, future: Future, task: Task, learned: Floats) -> Changed:
        # One store's promotion is shared with no other, and would be smoothed away.
        rest = unexplained(history, future, task)[0]
        varies = rest.reduce(np.fmax, rest.values) > rest.reduce(np.fmin, rest.values)
        rows = np.flatnonzero(varies & (rest.observed > 2 * self.rank))
        if len(rows) <= self.rank:
            return Changed(history.values)
        longest = int(rest.lengths[rows].max())
        # In standard units, so that the largest series do not decide the patterns.
        centre = rest.mean(rest.values)[rows, None]
        unit = np.sqrt(variance(rest, rest.values))[rows, None]
        table = (rest.take(rows).last(longest) - centre) / unit
        noise = np.zeros((len(history), longest))
        noise[rows] = np.nan_to_num(table - low_rank(table, self.rank)) * unit

        back = history.steps_to_origin()
        series = np.repeat(np.arange(len(history)), history.lengths)
        # Only a series that was left out can be longer, and its row is all zeros.
        removed = noise[series, np.maximum(longest - 1 - back, 0)]
        # The model never sees this noise, but the future will have it.
        unseen = ((noise**2).sum(axis=1) / history.observed)[:, None]
        return Changed(
            history.values - removed, lambda forecast: widened(forecast, unseen, task.quantiles)
        )


def low_rank(table: Floats, rank: int) -> Floats:
    """The nearest table of this rank. Missing cells are filled from it, round by round."""
    missing, smooth = np.isnan(table), np.zeros(table.shape)
    for _ in range(_FILLING_ROUNDS if missing.any() else 1):
        left, sizes, right = np.linalg.svd(np.where(missing, smooth, table), full_matrices=False)
        smooth = left[:, :rank] * sizes[:rank] @ right[:rank]
    return smooth
