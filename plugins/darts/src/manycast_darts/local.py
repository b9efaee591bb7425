"""The family of models that are fitted to each series. They are estimated at every forecast."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from manycast import (
    Calendar,
    Capabilities,
    DirectModel,
    Floats,
    Forecast,
    Future,
    InputError,
    Panel,
    Task,
)
from manycast_darts.wrapper import Estimator, Wrapper, library_contained, seed_of, time_series

Steps = tuple[Floats, Floats | None]
"""One series' forecast: the mean per step, and any quantiles as (horizon, level)."""

_SAMPLES = 1000
# Beyond this spread, statsmodels' optimisers stop early and its diffuse priors are not diffuse.
_LARGE_SPREAD = 100


class Unfit(Exception):
    """A series that a model cannot forecast, with the reason in the user's terms."""


@dataclass(frozen=True)
class Series:
    """One series' values, with its regressors."""

    values: Floats
    regressors: Floats
    """As (history and horizon, column). There may be no columns."""
    names: tuple[str, ...] = ()
    """The regressors' own."""
    calendar: Calendar = field(default_factory=Calendar)
    origin: int = 0
    """The tick of the last value."""

    @classmethod
    def of(cls, history: Panel, future: Future, row: int) -> Series:
        regressors, names = _regressors(history, future, row)
        return cls(history.series(row), regressors, names, history.calendar, history.origins[row])

    def __len__(self) -> int:
        return len(self.values)

    def covariates(self) -> dict[str, Any]:
        """The regressors, as arguments for the library's `fit` and `predict`."""
        return {"future_covariates": time_series(self.regressors)} if self.regressors.size else {}


class Local(Wrapper, DirectModel):
    """A Darts model that is fitted to each series alone, at every forecast."""

    history: PositiveInt | None = None
    """Use only the last so many points of each series. By default, all of them."""

    has_quantiles: ClassVar[bool] = False
    takes_known: ClassVar[bool] = False
    rescales: ClassVar[bool] = True
    fewest: ClassVar[int] = 3

    def shortest(self) -> int:
        return self.fewest

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            quantiles=self.has_quantiles, known=self.takes_known, shortest=self.shortest()
        )

    def check(self, history: Panel, task: Task) -> None:
        if self.history is not None and self.history < self.shortest():
            raise InputError(
                f"`history` is {self.history}, but {type(self).__name__} needs {self.shortest()} "
                "points with these options. Raise it, or leave it out."
            )

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        history = history.tail(self.history)
        mean = np.full((len(history), task.horizon), np.nan)
        quantiles = np.full((*mean.shape, len(task.quantiles)), np.nan)
        failures = {}
        with library_contained():
            for row in range(len(history)):
                series = Series.of(history, future, row)
                try:
                    mean[row], quantiles[row] = self._one(series, task)
                except (ImportError, MemoryError):
                    raise
                except Exception as error:  # statsmodels and Stan raise every kind
                    failures[row] = _reason(error)
        return Forecast(mean, quantiles if self.has_quantiles else None, failures)

    def _one(self, series: Series, task: Task) -> tuple[Floats | float, Floats | float]:
        if np.ptp(series.values) == 0:
            return series.values[0], series.values[0]
        spread = series.values.std()
        unit = spread if self.rescales and spread > _LARGE_SPREAD else 1.0
        mean, quantiles = self.steps(replace(series, values=series.values / unit), task)
        if not all(part is None or np.isfinite(part).all() for part in (mean, quantiles)):
            raise Unfit("not finite")
        return mean * unit, np.nan if quantiles is None else quantiles * unit

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        """The library's arguments for this series."""
        return self.beyond(Local)

    def steps(self, series: Series, task: Task) -> Steps:
        estimator = self.build(**self.arguments(series, task)).fit(time_series(series.values))
        return estimator.predict(task.horizon).values()[:, 0], None


def sampled(estimator: Estimator, task: Task, **covariates: Any) -> Floats:
    """Draw sample paths, as (horizon, sample). Each series is drawn with the same seed."""
    paths = estimator.predict(
        task.horizon, num_samples=_SAMPLES, random_state=seed_of(task), **covariates
    )
    return np.asarray(paths.all_values(copy=False)[:, 0])


def require_positive(series: Series, what: str) -> None:
    """Raise `Unfit` unless every value is above zero. `what` names the part that needs it."""
    if series.values.min() <= 0:
        raise Unfit(f"{what} needs positive values")


def _regressors(history: Panel, future: Future, row: int) -> tuple[Floats, tuple[str, ...]]:
    """One series' known covariates, standardised and named, less constant or collinear ones."""
    length, names = history.lengths[row], []
    columns = [
        (name, np.append(history.known[name][history.span(row)], future.known[name][row]))
        for name in sorted(history.known)
    ]
    # Sparse ones first, so that a category's commonest label is the one left as the reference.
    columns.sort(key=lambda named: np.count_nonzero(named[1][:length]))
    kept, basis = np.empty((length + future.horizon, 0)), np.empty((length, 0))
    for name, column in columns:
        # Half of the points are kept for the model's own parameters.
        if np.ptp(column[:length]) > 0 and 2 * (kept.shape[1] + 1) < length:
            standard = (column - column[:length].mean()) / column[:length].std()
            rest = standard[:length] - basis @ (basis.T @ standard[:length])
            if rest.std() > 1e-5:
                kept = np.column_stack([kept, standard])
                basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
                names.append(name)
    return kept, tuple(names)


def _reason(error: Exception) -> str:
    """One short line, with numbers blanked so that like failures are counted together."""
    message = str(error).strip().partition("\n")[0] or type(error).__name__
    return re.sub(r"\b\d+(\.\d+)?\b", "N", message)[:80].rstrip(". ")
