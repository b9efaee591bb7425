"""The method `sum_paths`: totals from the sample paths that the leaves' model drew."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manycast import Floats, Forecast, InputError, Tier
from manycast_hierarchy.periods import Ahead
from manycast_hierarchy.tree import Tree

# How many to draw from the quantiles where every leaf fell back, so that the model drew none.
_PATHS = 200


def summed_paths(
    tree: Tree, tier: Tier, leaves: Forecast, periods: Sequence[Ahead], levels: Sequence[float]
) -> list[Forecast]:
    """Return the leaves' forecast unchanged, the totals', and that of both for each period.

    `tier` and `leaves` are the leaves' own. A sum's quantiles are those of the summed paths.
    """
    if leaves.paths is None and leaves.fell_back()[tier.active].all():
        order = np.random.default_rng(0).random((len(leaves), 1, _PATHS)).argsort()
        drawn = np.take_along_axis(leaves.sampled(levels, _PATHS), order, axis=-1)
        sums = summed_paths(tree, tier, replace(leaves, paths=drawn), periods, levels)
        return [replace(one, paths=None) for one in sums]
    if leaves.paths is None:
        raise InputError(
            "reconcile.method: `sum_paths` adds up the sample paths of the delivered model, which "
            "drew none. Use a model that does, such as neuralforecast.HINT, or `bottom_up`."
        )

    def forecast(values: Floats) -> Forecast:
        paths = values[..., 1:]
        # Values that were drawn, so that a sum of counts stays whole.
        quantiles = np.quantile(paths, levels, axis=-1, method="inverted_cdf")
        return Forecast(values[..., 0], np.moveaxis(quantiles, 0, -1), paths=paths)

    # The mean is summed as one more path.
    own = np.where(tier.active[:, None, None], np.dstack([leaves.mean, leaves.paths]), 0)
    totals = (tree.summing @ own.reshape(len(own), -1)).reshape(len(tree), *own.shape[1:])
    results = [leaves, forecast(totals)]
    for ahead in periods:
        sums = ahead.summing.toarray().T @ np.vstack([own, totals])
        sums[:, ahead.finished :] = np.nan
        results.append(replace(forecast(sums), paths=None))
    return results
