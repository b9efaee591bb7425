"""The history and covariates of totals, from their leaves' rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from manycast import Bools, Floats, Future, Ints, Panel, Task, Tier
from manycast_hierarchy.dense import LARGEST_ESTIMATE, agreed, average, chunks, panel_like
from manycast_hierarchy.tree import Matrix, Tree

Rule = Literal["weighted", "mean", "sum"]
# A total's own forecast is not used while its make-up has lately changed by more than this.
_LARGEST_CHANGE = 0.1
_NOTICED_CHANGE = 0.005
_SIZE_STEPS = 168


def total_tier(tree: Tree, leaves: Tier, rules: Mapping[str, Rule], task: Task) -> Tier:
    """Aggregate the leaves' history and covariates into the tier of totals."""
    history, summing = leaves.history, tree.summing.tocsc()
    width, sizes = int(history.lengths.max()), sizes_of(history)
    silence = np.where(leaves.active, 0, history.silence())

    def combiner(name: str, steps: int) -> _Combiner:
        rule = "agree" if name in history.categories else rules.get(name, "weighted")
        return _Combiner(rule, (len(tree), steps))

    columns = {**history.known, **history.past}
    covariates = {name: combiner(name, width) for name in columns}
    observed, guessed, size = (np.zeros((len(tree), width)) for _ in range(3))
    reported = np.zeros((len(tree), width), bool)
    for rows, part in chunks(history, width):
        block = summing[:, rows[0] : rows[-1] + 1].tocsr()
        touched = np.flatnonzero(np.diff(block.indptr))
        block, values = block[touched], part.last(width)
        seen = ~np.isnan(values)
        # Before a leaf starts and after it stops, it is no part of its totals.
        alive = np.logical_or.accumulate(seen, axis=1)
        alive &= np.arange(width)[::-1] >= silence[rows, None]
        reported[touched] |= block @ seen.astype(np.float32) > 0
        if (gaps := alive & ~seen).any():
            latest = np.maximum.accumulate(np.where(seen, np.arange(width), 0), axis=1)
            values = np.take_along_axis(values, latest, axis=1)
            guessed[touched] += block @ (gaps * sizes[rows, None])
        observed[touched] += block @ np.where(alive, values, 0)
        size[touched] += block @ (alive * sizes[rows, None])
        for name, column in {**part.known, **part.past}.items():
            cells = np.where(alive, part.last(width, column), np.nan)
            covariates[name].add(block, touched, cells, sizes[rows])
    unknown = ~reported | (guessed > LARGEST_ESTIMATE * size)
    observed[unknown] = np.nan

    def combined(name: str, cells: Floats, counted: Bools) -> Floats:
        one = combiner(name, cells.shape[1])
        one.add(summing, slice(None), np.where(counted[:, None], cells, np.nan), sizes)
        return one.result()

    keys, count = tree.keys.iloc[len(history) :].reset_index(drop=True), len(history)
    like = replace(
        history,
        keys=tree.labels.iloc[count:].reset_index(drop=True),
        origins=np.repeat(history.origins[:1], len(tree)),
        static={
            name: combined(name, column[:, None], np.ones(count, bool))[:, 0]
            for name, column in history.static.items()
        },
    )
    totals = panel_like(like, observed, {name: one.result() for name, one in covariates.items()})
    ahead = {
        name: combined(name, cells, seasoned(leaves)) for name, cells in leaves.future.known.items()
    }
    active = summing @ leaves.active.astype(np.float32) > 0
    notes = _notes(
        int(((guessed > 0) & ~unknown).sum()),
        int((unknown & (guessed > 0)).sum()),
        int((active & changed(tree, leaves, task)).sum()),
    )
    return Tier(totals, Future(task.horizon, ahead), keys, active, notes=notes)


def sizes_of(history: Panel) -> Floats:
    """Return each series' mean absolute value when last seen, and a trace where that is zero."""
    recent = history.tail(np.nan_to_num(history.silence(), posinf=0).astype(np.int64) + _SIZE_STEPS)
    sizes = np.nan_to_num(recent.mean(np.abs(recent.values)))
    return np.asarray(np.maximum(sizes, 1e-9 * (sizes.max(initial=0) or 1)))


def seasoned(leaves: Tier) -> Bools:
    """Flag the leaves that a total's own forecast covers. A new leaf is added on top of it."""
    return leaves.active & (leaves.history.observed > 0)


def changed(tree: Tree, leaves: Tier, task: Task) -> Bools:
    """The totals whose recent history is plainly not of the leaves that they now have."""
    joined, left = _turnover(tree, leaves, 2 * max(task.horizon, task.seasons[0]))
    return np.asarray(np.abs(joined - left) > _LARGEST_CHANGE)


def churned(tree: Tree, leaves: Tier) -> Bools:
    """The totals with a start or a stop anywhere in their history that a model might notice."""
    joined, left = _turnover(tree, leaves, np.inf)
    return np.asarray(joined + left > _NOTICED_CHANGE)


def _turnover(tree: Tree, leaves: Tier, within: float) -> tuple[Floats, Floats]:
    """The leaves that joined each total in the last steps, and that left, over its size now."""
    history = leaves.history
    sizes, young = sizes_of(history), seasoned(leaves) & (history.lengths < within)
    gone = ~leaves.active & (history.silence() < within)
    # One that also began within those steps leaves the total as it found it.
    gone &= (history.lengths >= within) | np.isinf(within)
    joined = np.zeros(len(tree))
    for level in tree.levels:
        oldest = np.zeros(len(level), np.int64)
        np.maximum.at(oldest, level.parents, history.lengths)
        later = young & (history.lengths < oldest[level.parents])
        joined[level.span] = np.bincount(level.parents, later * sizes)
    present = tree.summing @ (seasoned(leaves) * sizes)
    present = np.where(present > 0, present, np.inf)
    return joined / present, tree.summing @ (gone * sizes) / present


class _Combiner:
    """One covariate of the totals, gathered from some leaves at a time."""

    def __init__(self, rule: str, shape: tuple[int, int]) -> None:
        self.rule = rule
        self.sums = np.zeros((3 if rule == "agree" else 2, *shape))

    def add(self, summing: Matrix, totals: Ints | slice, cells: Floats, sizes: Floats) -> None:
        weights = ~np.isnan(cells) * (sizes[:, None] if self.rule == "weighted" else 1.0)
        cells = np.nan_to_num(cells)
        for power, running in enumerate(self.sums):
            running[totals] += summing @ (weights * cells**power)

    def result(self) -> Floats:
        weight, total, *squares = self.sums
        if self.rule == "agree":
            return agreed(total, squares[0], weight)
        return average(total, np.sign(weight) if self.rule == "sum" else weight)


def _notes(estimated: int, unknown: int, unsteady: int) -> list[str]:
    notes = []
    if estimated or unknown:
        notes.append(
            f"Where leaves have gaps, {estimated:,} past values of totals use those leaves' last "
            f"values, and {unknown:,} are unknown because over {LARGEST_ESTIMATE:.0%} is missing."
        )
    if unsteady:
        notes.append(
            f"Totals that lately gained or lost over {_LARGEST_CHANGE:.0%} through leaves that "
            f"started or stopped, so their own forecasts are not used: {unsteady:,}."
        )
    return notes
