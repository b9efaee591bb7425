"""Top-down and middle-out: one level's forecasts, shared out among the leaves."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from manycast import Floats, Ints, Panel
from manycast_hierarchy.dense import chunks
from manycast_hierarchy.evidence import mean_of
from manycast_hierarchy.tree import Level, Tree

Proportions = Literal["forecast", "historical", "average"]
_MOST_ROUNDS = 50
# Values of both signs mostly cancel if their sum is under this share of their absolute values'.
_LEAST_NET = 0.5
# Shares are only noise in a period with under this much of a busy one, the quantile at this level.
_LEAST_PERIOD, _BUSY_LEVEL = 0.05, 0.95


def by_forecasts(tree: Tree, top: Level, history: Panel, leaves: Floats, totals: Floats) -> Floats:
    """Share out by forecast proportions, from the level `top` through each level below.

    A level that crosses another offers two ways down, and is passed over. `leaves` is NaN for
    those that take no part, and `totals` where a total's own forecast is not to be used.
    """
    below = [level for level in tree.levels if level is not top and top.holds(level)]
    chain = [one for one in below if all(one.holds(two) or two.holds(one) for two in below)]
    counted = ~np.isnan(leaves[:, 0])
    present = tree.summing @ counted.astype(np.float32) > 0
    summed = tree.summing @ np.nan_to_num(leaves)
    totals = np.where(np.isnan(totals), summed, totals)
    # A node whose values or parts cancel is larger than its forecast, and errs accordingly.
    swing = history.mean(np.abs(history.values)) - np.abs(history.mean(history.values))
    sizes = np.nan_to_num(np.abs(leaves) + swing[:, None])
    total_sizes = np.abs(totals) + (tree.summing @ sizes - np.abs(summed))
    above, wanted = top, totals[top.span]
    for level in sorted(chain, key=len):
        parents = np.zeros(len(level), np.int64)
        parents[level.parents] = above.parents
        own = np.where(present[level.span, None], totals[level.span], np.nan)
        above, wanted = level, _shared_out(wanted, own, total_sizes[level.span], parents)
    return _shared_out(wanted, leaves, sizes, above.parents)


def by_history(top: Level, history: Panel, leaves: Floats, totals: Floats, rule: str) -> Floats:
    """Share out by each leaf's share of the mean (`historical`), or mean share (`average`).

    Only a leaf's own observed values count, so one that started late keeps its true size.
    """
    counted, parents, own = ~np.isnan(leaves[:, :1]), top.parents, totals[top.span]
    means = np.column_stack([history.mean(history.values), history.mean(np.abs(history.values))])
    means = np.nan_to_num(means) * counted
    if rule == "average":
        usual = _summed(means[:, 1:], parents)[parents]
        means = _mean_shares(top, history, means[:, 1]) * usual
    parts, sizes = np.hsplit(means, 2)
    # A total whose parts mostly cancel does not say how they have grown. Their own forecasts do,
    # unless they too swing about zero.
    steady = np.abs(parts) > _LEAST_NET * sizes
    before, after = (_summed(np.where(steady, np.abs(one), 0), parents) for one in (parts, leaves))
    growth = np.divide(after, before, out=np.ones_like(after), where=before > 0)
    net = _summed(parts, parents)
    np.divide(own, net, out=growth, where=np.abs(net) > _LEAST_NET * _summed(sizes, parents))
    grown = np.where(counted, parts * growth[parents], np.nan)
    split = _shared_out(np.nan_to_num(own), grown, sizes, parents)
    return np.where(np.isnan(own)[parents], leaves, split)


def within(leaves: Floats, groups: Sequence[Ints], bounds: Floats) -> Floats:
    """Hold leaves to their bounds, giving what that takes to the others of their group.

    What one grouping has no room for passes to the next, and is lost after the last.
    """
    low, high = bounds.T[..., None]
    wanted, leaves = leaves, leaves.clip(low, high)
    for parents in groups:
        for _ in range(_MOST_ROUNDS):
            excess = _summed(np.nan_to_num(wanted - leaves), parents)
            room = np.where(excess[parents] > 0, leaves < high, leaves > low)
            size = np.abs(_summed(np.nan_to_num(leaves), parents))
            if not (room & (np.abs(excess) > 1e-12 * size)[parents]).any():
                break
            free = np.where(room, leaves, np.nan)
            theirs = _summed(np.nan_to_num(free), parents) + excess
            shared = _shared_out(theirs, free, np.abs(free), parents)
            leaves = np.where(room, shared, leaves).clip(low, high)
    return leaves


def _shared_out(wanted: Floats, parts: Floats, sizes: Floats, parents: Ints) -> Floats:
    """Move the parts by their sizes until they add up, which for positive ones is to scale them.

    Parts with no size at all share alike, and NaN takes no part.
    """
    values = np.nan_to_num(parts)
    sizes = np.where(np.isnan(parts), 0, sizes)
    sizes = np.where(_summed(sizes, parents)[parents] > 0, sizes, ~np.isnan(parts))
    total = _summed(sizes, parents)
    gap = (wanted - _summed(values, parents)) / np.where(total > 0, total, np.inf)
    return np.asarray(parts + sizes * gap[parents])


def _summed(values: Floats, parents: Ints) -> Floats:
    sums = np.zeros((parents.max() + 1, values.shape[1]))
    np.add.at(sums, parents, values)
    return sums


def _mean_shares(top: Level, history: Panel, sizes: Floats) -> Floats:
    """Each leaf's mean share of its node's absolute values, with its sign and without: (leaf, 2).

    Their sum stays large where the node's own value is near zero. Where a leaf has no value its
    usual size stands in, so that the others' shares do not swell. One of size 0 takes no part.
    """
    width, shares = int(history.lengths.max()), np.zeros((len(history), 2))
    gross = np.zeros((len(top), width))
    for rows, part in chunks(history, width):
        values, usual = np.abs(part.last(width)), sizes[rows, None]
        np.add.at(
            gross, top.parents[rows], np.where(np.isnan(values) | (usual == 0), usual, values)
        )
    busy = np.quantile(gross, _BUSY_LEVEL, axis=1, method="lower", keepdims=True)
    gross[gross <= _LEAST_PERIOD * busy] = np.nan
    for rows, part in chunks(history, width):
        each = part.last(width) / gross[top.parents[rows]]
        shares[rows] = np.column_stack([mean_of(each, 1), mean_of(np.abs(each), 1)])
    return np.asarray(np.nan_to_num(shares) * (sizes > 0)[:, None])
