"""Bagged exponential smoothing."""

from typing import Annotated, Literal
from zlib import crc32

import numpy as np
from pydantic import Field
from statsforecast.models import AutoETS

from manycast import Capabilities, DirectModel, Floats, Forecast, Future, Panel, Task
from manycast_bootstrap.replicates import Decomposed
from manycast_bootstrap.simulation import Fit, simulate

# ETS estimates a state for each point of the season, which is slow and unsure for long ones.
_LONGEST_SEASON = 24
# Smoothing forgets what lies further back.
_POINTS, _SEASONS = 400, 8
_DRAWS_FOR_QUANTILES = 2000
# The library refuses a stated form on fewer points, even one that it has just chosen for them.
_FEWEST_FOR_FORM = 12


class BaggedEts(DirectModel):
    """ETS on bootstrapped copies of each series, averaged, with sample paths."""

    replicates: Annotated[int, Field(ge=1, le=1000)] = 10
    """How many series are fitted: the original, then its bootstrapped copies."""
    select: Literal["once", "each"] = "once"
    """Choose the ETS form on the original alone, or on each copy, which is several times slower."""
    paths: Annotated[int, Field(ge=20, le=10_000)] = 200
    """How many sample paths to keep for each series."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(quantiles=True, shortest=7)

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        history = history.tail(max(_POINTS, _SEASONS * task.seasons[0]))
        mean = np.empty((len(history), future.horizon))
        bands, paths = (np.empty((*mean.shape, n)) for n in (len(task.quantiles), self.paths))
        for row, season in enumerate(task.season(history.lengths).tolist()):
            # By id, so that neither the order of series nor their chunks change a result.
            rng = np.random.default_rng([task.seed, crc32(history.ids[row].encode())])
            mean[row], drawn = self._one(history.series(row), season, future.horizon, rng)
            bands[row] = np.quantile(drawn, task.quantiles, axis=1).T
            paths[row] = drawn[:, rng.choice(drawn.shape[1], self.paths, replace=False)]
        return Forecast(mean, bands, paths=paths)

    def _one(
        self, values: Floats, season: int, horizon: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The mean, and many paths as (horizon, path)."""
        if not np.ptp(values):
            return np.full(horizon, values[0]), np.full((horizon, self.paths), values[0])
        parts = Decomposed.of(values, season)
        bag = np.vstack([values, parts.replicates(self.replicates - 1, rng)])
        ahead = np.zeros(horizon)
        if season > _LONGEST_SEASON:
            swing = parts.undone(parts.trend + parts.seasonal) - parts.undone(parts.trend)
            bag, ahead, season = bag - swing, np.resize(swing[-season:], horizon), 1
        fits = self._fits(bag, season)
        each = -(-max(self.paths, _DRAWS_FOR_QUANTILES) // len(fits))
        shocks = rng.normal(size=(horizon, len(fits), 1 + each))
        # Each fit's first path meets no shock, which makes it that fit's point forecast.
        shocks[..., 0] = 0
        futures = simulate(fits, shocks) + ahead[:, None, None]
        return futures[..., 0].mean(axis=1), futures[..., 1:].reshape(horizon, -1)

    def _fits(self, bag: Floats, season: int) -> list[Fit]:
        estimator = AutoETS(season)
        first = estimator.fit(bag[0]).model_
        form = first["components"]
        # A multiplicative form cannot take a copy that is not positive.
        suits = bag.shape[1] >= _FEWEST_FOR_FORM and ("M" not in form or bag.min() > 0)
        if self.select == "once" and suits:
            estimator = AutoETS(season, form[:3], damped=form[3] == "D")
        return [first, *(estimator.fit(values).model_ for values in bag[1:])]
