"""Top-down and middle-out: one level's forecasts, shared out among the leaves."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from manycast import Floats, Ints, Panel
from manycast_hierarchy.dense import chunks
from manycast_hierarchy.tree import Level, Tree

Proportions = Literal["forecast", "historical", "average"]
_MOST_ROUNDS = 50


def by_forecasts(tree: Tree, top: Level, leaves: Floats, totals: Floats) -> Floats:
    """Each leaf's part of its node at `top`, by way of the levels between them.

    A level that crosses another offers two ways down, and is passed over. `leaves` is NaN for
    those that take no part, and `totals` where a total's own forecast is not to be used.
    """
    below = [level for level in tree.levels if level is not top and top.holds(level)]
    chain = [one for one in below if all(one.holds(two) or two.holds(one) for two in below)]
    counted = ~np.isnan(leaves[:, 0])
    present = tree.summing @ counted.astype(np.float32) > 0
    totals = np.where(np.isnan(totals), tree.summing @ np.nan_to_num(leaves), totals)
    above, wanted = top, totals[top.span]
    for level in sorted(chain, key=len):
        parents = np.zeros(len(level), np.int64)
        parents[level.parents] = above.parents
        own = np.where(present[level.span, None], totals[level.span], np.nan)
        above, wanted = level, _shared_out(wanted, own, parents)
    return _shared_out(wanted, leaves, above.parents)


def by_history(top: Level, history: Panel, leaves: Floats, totals: Floats, rule: str) -> Floats:
    """By each leaf's share of the mean (`historical`), or its mean share (`average`).

    Only a leaf's own observed values count, so one that started late keeps its true size.
    """
    counted = ~np.isnan(leaves[:, :1])
    shares = history.mean(history.values)
    if rule == "average":
        shares = _mean_shares(top, history, np.where(counted[:, 0], shares, 0))
    shares = np.where(counted, np.nan_to_num(shares)[:, None], np.nan) * np.ones(leaves.shape[1])
    own = totals[top.span]
    split = _shared_out(np.nan_to_num(own), shares, top.parents)
    return np.where(np.isnan(own)[top.parents], leaves, split)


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
            shared = _shared_out(_summed(np.nan_to_num(free), parents) + excess, free, parents)
            leaves = np.where(room, shared, leaves).clip(low, high)
    return leaves


def _shared_out(wanted: Floats, parts: Floats, parents: Ints) -> Floats:
    """Move the parts by their sizes until they add up, which for positive ones is to scale them.

    Parts that are all zero share alike, and NaN takes no part.
    """
    values = np.nan_to_num(parts)
    sizes = np.abs(values)
    sizes = np.where(_summed(sizes, parents)[parents] > 0, sizes, ~np.isnan(parts))
    total = _summed(sizes, parents)
    gap = (wanted - _summed(values, parents)) / np.where(total > 0, total, np.inf)
    return np.asarray(parts + sizes * gap[parents])


def _summed(values: Floats, parents: Ints) -> Floats:
    sums = np.zeros((parents.max() + 1, values.shape[1]))
    np.add.at(sums, parents, values)
    return sums


def _mean_shares(top: Level, history: Panel, means: Floats) -> Floats:
    """Where a leaf has no value its mean stands in, so that the others' shares do not swell."""
    width, shares = int(history.lengths.max()), np.zeros(len(history))
    totals = np.zeros((len(top), width))
    for rows, part in chunks(history, width):
        values, usual = part.last(width), means[rows, None]
        np.add.at(
            totals, top.parents[rows], np.where(np.isnan(values) | (usual == 0), usual, values)
        )
    for rows, part in chunks(history, width):
        each = part.last(width) / np.where(totals == 0, np.nan, totals)[top.parents[rows]]
        shares[rows] = np.nansum(each, axis=1) / np.maximum((~np.isnan(each)).sum(axis=1), 1)
    return shares
