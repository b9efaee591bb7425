"""One question as plain arrays: the treated series, its controls, and where the change begins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from manycast import Floats, Ints

FEWEST_BEFORE = 12
MOST_CONTROLS = 10


@dataclass(frozen=True, eq=False)
class Counterfactual:
    """What a model expects the treated series to have been without the intervention."""

    paths: Floats
    """What might have been without the intervention, as (paths, steps from its start)."""
    fitted: Floats
    """Each earlier step as expected from those before it, or NaN."""
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Study:
    """The treated series and its controls, with a value per tick. Only `actual` may hold NaN."""

    ticks: Ints
    actual: Floats
    before: int
    """How many steps precede the intervention."""
    seasons: Sequence[int] = ()
    controls: Mapping[str, Floats] = field(default_factory=dict)
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    pooled: int = 0
    """If not 0, the last control is the average of this many."""
    stated_bounds: tuple[float | None, float | None] | None = None
    """The spec's `data.bounds`, which are those of one series."""
    summed: int = 1
    """How many series `actual` is the sum of."""

    @property
    def after(self) -> int:
        return len(self.actual) - self.before

    @property
    def seen(self) -> Ints:
        """The observed steps before the intervention."""
        return np.flatnonzero(~np.isnan(self.actual[: self.before]))

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        """Of `actual`. Unless they are stated, a history with no negative value allows none."""
        if self.stated_bounds is None:
            return (0.0 if self.actual[self.seen].min() >= 0 else None), None
        low, high = (None if one is None else one * self.summed for one in self.stated_bounds)
        return low, high

    @property
    def usable_seasons(self) -> list[int]:
        return [season for season in self.seasons if 1 < season <= len(self.seen) // 2]

    @property
    def is_answerable(self) -> bool:
        history, outcome = self.actual[self.seen], self.actual[self.before :]
        return bool(len(history) >= FEWEST_BEFORE and np.ptp(history) and any(~np.isnan(outcome)))

    def earlier(self, before: int, after: int) -> Study:
        """As if the intervention had come after `before` steps, and lasted `after`."""
        end = before + after
        return replace(
            self,
            ticks=self.ticks[:end],
            actual=self.actual[:end],
            before=before,
            controls={name: values[:end] for name, values in self.controls.items()},
            covariates={name: values[:end] for name, values in self.covariates.items()},
        )

    def on_control(self, name: str) -> Study:
        """As if this control had been treated. The covariates are another series', so they go."""
        others = {other: values for other, values in self.controls.items() if other != name}
        return replace(self, actual=self.controls[name], controls=others, covariates={}, summed=1)

    def changes(self, values: Floats) -> Floats:
        """Each row's changes before the start, less their season, scaled to a length of 1."""
        changes = np.diff(values[:, self.seen], axis=1)
        phases = self.seen[1:] % self._season
        for phase in np.unique(phases):
            changes[:, phases == phase] -= changes[:, phases == phase].mean(axis=1, keepdims=True)
        changes /= np.maximum(np.linalg.norm(changes, axis=1, keepdims=True), 1e-300)
        return changes

    def beyond_chance(self, tried: int) -> float:
        """The correlation of `changes` that the best of so many unrelated series seldom reaches."""
        # Changes of white noise overlap, which makes their correlation 1.5 times as variable.
        chance = np.sqrt(1.5 / max(len(self.seen) - self._season - 3, 1))
        return float(np.tanh(chance * NormalDist().inv_cdf(1 - 0.05 / tried)))

    @property
    def _season(self) -> int:
        return next(iter(self.usable_seasons), 1)

    def thinned(self) -> Study:
        """With few enough controls to fit: those that clearly move with it, and the rest's mean.

        The best of many unrelated series fits well by luck, and would make the interval too narrow.
        So a control stands alone only if it passes a test that allows for how many were tried.
        """
        seen = self.seen
        varied = {name: one for name, one in self.controls.items() if np.ptp(one[seen])}
        most = min(MOST_CONTROLS, len(seen) // 4)
        if len(varied) <= most:
            return replace(self, controls=varied)
        names, values = list(varied), np.array(list(varied.values()))
        changes = self.changes(np.vstack([self.actual, values]))
        likeness, needed = changes[1:] @ changes[0], self.beyond_chance(len(names))
        best = [row for row in np.argsort(-likeness)[: most - 1] if likeness[row] > needed]
        rest = np.delete(values, best, axis=0)
        average = (rest / rest[:, seen].std(axis=1, keepdims=True)).mean(axis=0)
        controls = {names[row]: values[row] for row in best}
        controls[f"the average of {len(rest):,} other series"] = average
        return replace(self, controls=controls, pooled=len(rest))
