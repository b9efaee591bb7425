"""What a model returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from manycast.calendar import Ints
from manycast.panel import Bools, Floats

TOO_SHORT = "too short"


@dataclass(frozen=True, eq=False)
class Forecast:
    """Forecasts for the series of a panel, in its order.

    A model marks a series that it cannot forecast with NaN, and gives the reason in `failures`.
    """

    mean: Floats
    """The expected value, as (series, horizon)."""
    quantiles: Floats | None = None
    """As (series, horizon, level), at the task's levels. None from a model that has none."""
    failures: Mapping[int, str] = field(default_factory=dict)
    """Why the model could not forecast a series, by the series' row."""
    paths: Floats | None = None
    """Sample paths, as (series, horizon, sample), from a model that draws them."""

    @classmethod
    def normal(cls, mean: Floats, deviation: Floats, levels: Sequence[float]) -> Forecast:
        """Normal distributions with these means and standard deviations."""
        return cls(mean, mean[..., None] + deviation[..., None] * normal_scores(levels))

    @classmethod
    def failed(cls, series: int, horizon: int, reason: str) -> Forecast:
        return cls(np.full((series, horizon), np.nan), None, dict.fromkeys(range(series), reason))

    @classmethod
    def assemble(
        cls, series: int, horizon: int, parts: Iterable[tuple[Ints, Forecast]]
    ) -> Forecast:
        """Put each part at its rows. Rows that no part covers are NaN."""
        pieces = list(parts)

        def gather(arrays: list[Floats | None]) -> Floats | None:
            shapes = [array.shape[2:] for array in arrays if array is not None]
            if not shapes:
                return None
            whole = np.full((series, horizon, *shapes[0]), np.nan)
            for (rows, _), array in zip(pieces, arrays, strict=True):
                if array is not None:
                    whole[rows] = array
            return whole

        mean = gather([part.mean for _, part in pieces])
        return cls(
            np.full((series, horizon), np.nan) if mean is None else mean,
            gather([part.quantiles for _, part in pieces]),
            {int(rows[row]): why for rows, part in pieces for row, why in part.failures.items()},
            gather([part.paths for _, part in pieces]),
        )

    @classmethod
    def stacked(cls, parts: Sequence[Forecast]) -> Forecast:
        """The rows of each in turn."""
        ends = np.cumsum([len(part) for part in parts])
        rows = np.split(np.arange(ends[-1]), ends[:-1])
        return cls.assemble(int(ends[-1]), parts[0].mean.shape[1], zip(rows, parts, strict=True))

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def bands(self) -> Floats:
        """`quantiles`, where they are sure to exist: core adds them before anything combines."""
        if self.quantiles is None:
            raise ValueError("this forecast has no quantiles")
        return self.quantiles

    def median(self, levels: Sequence[float]) -> Floats:
        """The 0.5 quantile if it is among `levels`, and otherwise the mean."""
        return self.bands[..., list(levels).index(0.5)] if 0.5 in levels else self.mean

    def sampled(self, levels: Sequence[float], count: int) -> Floats:
        """Paths made from the quantiles alone, for want of better, as (series, horizon, count).

        The quantiles are joined by straight lines on the normal scale, so a normal forecast stays
        normal. They say nothing of how steps move together: half of the variance is taken to be
        shared by all steps. Every series follows the same draws, so shuffle before adding them up.
        """
        if len(levels) == 1:
            return np.repeat(self.bands, count, axis=-1)
        noise = np.random.default_rng(0).normal(size=(self.mean.shape[1] + 1, count))
        ranks = (noise[0] + noise[1:]).argsort(axis=1).argsort(axis=1)
        scores = normal_scores(((np.arange(count) + 0.5) / count).tolist())[ranks]
        knots, steps = normal_scores(levels), np.arange(len(ranks))[:, None]
        left = np.searchsorted(knots[1:-1], scores)
        share = (scores - knots[left]) / np.diff(knots)[left]
        paths: Floats = self.bands[:, steps, left] + share * np.diff(self.bands)[:, steps, left]
        return paths

    def finite(self) -> Bools:
        """Which series hold only finite numbers."""
        finite = np.asarray(np.isfinite(self.mean).all(axis=1))
        if self.quantiles is not None:
            finite &= np.isfinite(self.quantiles).all(axis=(1, 2))
        return finite

    def fell_back(self) -> Bools:
        """Which series have an entry in `failures`."""
        marked = np.zeros(len(self), bool)
        marked[list(self.failures)] = True
        return marked

    def take(self, rows: Ints) -> Forecast:
        hit = np.flatnonzero(self.fell_back()[rows])
        return Forecast(
            self.mean[rows],
            None if self.quantiles is None else self.quantiles[rows],
            {int(row): self.failures[rows[row]] for row in hit},
            None if self.paths is None else self.paths[rows],
        )

    def rescaled(self, factor: Floats | float, shift: Floats) -> Forecast:
        """`factor * forecast + shift`, with arrays that broadcast to (series, horizon)."""
        wide_factor, wide_shift = np.asarray(factor)[..., None], shift[..., None]
        return replace(
            self,
            mean=self.mean * factor + shift,
            quantiles=None if self.quantiles is None else self.quantiles * wide_factor + wide_shift,
            paths=None if self.paths is None else self.paths * wide_factor + wide_shift,
        )


def normal_scores(levels: Sequence[float]) -> Floats:
    """The standard normal distribution's quantiles."""
    return np.array([NormalDist().inv_cdf(level) for level in levels])
