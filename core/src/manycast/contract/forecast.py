"""What a model is told of the steps to forecast, and the forecast that it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from manycast.contract.panel import Bools, Columns, Floats, Ints, Panel

TOO_SHORT = "too short"


@dataclass(frozen=True, eq=False)
class Forecast:
    """Forecasts for the series of a panel, in its order.

    A model marks a series that it cannot forecast with NaN, and gives the reason in `failures`.

    >>> forecast = Forecast(np.array([[5.0, 6.0], [np.nan, np.nan]]), failures={1: "too short"})
    >>> len(forecast), forecast.finite().tolist()
    (2, [True, False])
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
        """Make a forecast from normal distributions, with quantiles at `levels`.

        `mean` and the standard `deviation` are both (series, horizon).

        >>> forecast = Forecast.normal(np.array([[10.0]]), np.array([[2.0]]), (0.1, 0.5, 0.9))
        >>> forecast.quantiles.round(1).tolist()
        [[[7.4, 10.0, 12.6]]]
        """
        return cls(mean, mean[..., None] + deviation[..., None] * normal_scores(levels))

    @classmethod
    def failed(cls, series: int, horizon: int, reason: str) -> Forecast:
        """Make a forecast of NaN, in which every series failed for the same reason."""
        return cls(np.full((series, horizon), np.nan), None, dict.fromkeys(range(series), reason))

    @classmethod
    def assemble(
        cls, series: int, horizon: int, parts: Iterable[tuple[Ints, Forecast]]
    ) -> Forecast:
        """Build a forecast of `series` rows from (rows, forecast) pairs. Other rows are NaN.

        >>> Forecast.assemble(2, 1, [(np.array([1]), Forecast(np.array([[7.0]])))]).mean.tolist()
        [[nan], [7.0]]
        """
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
        mean = np.full((series, horizon), np.nan) if mean is None else mean
        quantiles = gather([part.quantiles for _, part in pieces])
        failures = {int(rows[i]): why for rows, part in pieces for i, why in part.failures.items()}
        return cls(mean, quantiles, failures, paths=gather([part.paths for _, part in pieces]))

    @classmethod
    def stacked(cls, parts: Sequence[Forecast]) -> Forecast:
        """Join forecasts with the same horizon, one's rows after another's."""
        ends = np.cumsum([len(part) for part in parts])
        rows = np.split(np.arange(ends[-1]), ends[:-1])
        return cls.assemble(int(ends[-1]), parts[0].mean.shape[1], zip(rows, parts, strict=True))

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def bands(self) -> Floats:
        """The `quantiles`, or an error if there are none. Core adds them before models combine."""
        if self.quantiles is None:
            raise ValueError("this forecast has no quantiles")
        return self.quantiles

    def median(self, levels: Sequence[float]) -> Floats:
        """Return the 0.5 quantile if `levels` has it, and else the mean, as (series, horizon)."""
        return self.bands[..., list(levels).index(0.5)] if 0.5 in levels else self.mean

    def sampled(self, levels: Sequence[float], count: int) -> Floats:
        """Make sample paths from the quantiles alone, as (series, horizon, count).

        The quantiles are joined by straight lines on the normal scale, so a normal forecast stays
        normal. They say nothing of how steps move together: half of the variance is taken to be
        shared by all steps. Every series follows the same draws, so shuffle before adding them up.
        """
        noise = np.random.default_rng(0).normal(size=(self.mean.shape[1] + 1, count))
        ranks = (noise[0] + noise[1:]).argsort(axis=1).argsort(axis=1)
        scores = normal_scores(((np.arange(count) + 0.5) / count).tolist())[ranks]
        knots, steps = normal_scores(levels), np.arange(len(ranks))[:, None]
        if len(levels) == 1:
            # A lone quantile's distance from the mean gives a spread, unless it is near the median.
            unit = abs(knots[0]) if abs(knots[0]) > 0.5 else np.inf
            deviation = np.abs(self.bands - self.mean[..., None]) / unit
            return np.asarray(self.bands + deviation * (scores - knots))
        left = np.searchsorted(knots[1:-1], scores)
        share = (scores - knots[left]) / np.diff(knots)[left]
        paths: Floats = self.bands[:, steps, left] + share * np.diff(self.bands)[:, steps, left]
        return paths

    def finite(self) -> Bools:
        """Flag the series whose mean and quantiles are all finite, as (series,)."""
        finite = np.asarray(np.isfinite(self.mean).all(axis=1))
        if self.quantiles is not None:
            finite &= np.isfinite(self.quantiles).all(axis=(1, 2))
        return finite

    def fell_back(self) -> Bools:
        """Flag the series that have an entry in `failures`, as (series,)."""
        marked = np.zeros(len(self), bool)
        marked[list(self.failures)] = True
        return marked

    def take(self, rows: Ints) -> Forecast:
        """Return the forecasts of the series at `rows`, in that order."""
        hit = np.flatnonzero(self.fell_back()[rows])
        failures = {int(row): self.failures[rows[row]] for row in hit}
        quantiles, paths = self._quantiles_and_paths(lambda array: array[rows])
        return Forecast(self.mean[rows], quantiles, failures, paths)

    def rescaled(self, factor: Floats | float, shift: Floats) -> Forecast:
        """Return `factor * forecast + shift`. Both must broadcast to (series, horizon).

        >>> Forecast(np.array([[1.0, 2.0]])).rescaled(10.0, np.array([[5.0]])).mean.tolist()
        [[15.0, 25.0]]
        """
        wide_factor, wide_shift = np.asarray(factor)[..., None], shift[..., None]
        quantiles, paths = self._quantiles_and_paths(lambda array: array * wide_factor + wide_shift)
        return replace(self, mean=self.mean * factor + shift, quantiles=quantiles, paths=paths)

    def _quantiles_and_paths(self, change: Callable[[Floats], Floats]) -> list[Floats | None]:
        """Change the two alike, leaving None where the forecast lacks one."""
        return [None if array is None else change(array) for array in (self.quantiles, self.paths)]


@dataclass(frozen=True, eq=False)
class Future:
    """The steps to forecast, and what is known of them, for a panel's series in its order.

    >>> future = Future(2, known={"price": np.array([[1.0, 2.0], [3.0, 4.0]])})
    >>> future.take(np.array([1])).known["price"].tolist()
    [[3.0, 4.0]]
    """

    horizon: int
    """The number of steps."""
    known: Columns = field(default_factory=dict)
    """The panel's known covariates over the horizon, each as (series, horizon)."""
    forecasts: Mapping[str, Forecast] = field(default_factory=dict)
    """For a model with `members`: each member's forecast of these steps."""

    @classmethod
    def none(cls, history: Panel) -> Future:
        """Make a future with no steps, as at a fit. Each known column is (series, 0)."""
        return cls(0, dict.fromkeys(history.known, np.empty((len(history), 0))))

    def take(self, rows: Ints) -> Future:
        """Return the future of the series at `rows`, in that order."""
        known = {name: column[rows] for name, column in self.known.items()}
        forecasts = {name: forecast.take(rows) for name, forecast in self.forecasts.items()}
        return Future(self.horizon, known, forecasts)


def normal_scores(levels: Sequence[float]) -> Floats:
    """Return the standard normal distribution's quantiles at `levels`, as (level,)."""
    return np.array([NormalDist().inv_cdf(level) for level in levels])
