"""The `loss` option, and how a network's outputs under each loss become a forecast."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, field_validator, model_validator
from scipy.special import stdtrit
from scipy.stats import nbinom

from manycast import Floats, Forecast, Options, Panel, count_quantiles, from_quantile_grid, suggest

GRID = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
_OWN_KEYS = {"quantiles": "quantile", "rho": "tweedie", "delta": "huber"}
_POINTS = ("mse", "mae", "huber")
_COUNTS = ("negative_binomial", "poisson")
_LARGE_COUNT = 200
_NAMES = ("quantile", "normal", "student_t", "tweedie", *_COUNTS, *_POINTS)


class Loss(Options):
    """What training minimises."""

    use: str = Field(json_schema_extra={"enum": [*_NAMES]})
    """The name of the loss."""
    quantiles: tuple[Annotated[float, Field(gt=0, lt=1)], ...] | None = None
    """The levels that `quantile` trains on. The spec's own are read from these."""
    rho: Annotated[float, Field(gt=1, lt=2)] | None = None
    """The variance power of `tweedie`: 1.5 by default."""
    delta: PositiveFloat | None = None
    """Where `huber` turns linear, in units of the window's scale: 1 by default."""

    @model_validator(mode="before")
    @classmethod
    def _has_its_own_keys(cls, value: Any) -> Any:
        if isinstance(value, Mapping) and "use" in value:
            if (name := value["use"]) not in _NAMES:
                raise ValueError(f"no loss is named {name!r}. {suggest(name, _NAMES)}")
            for key, owner in _OWN_KEYS.items():
                if value.get(key) is not None and name != owner:
                    raise ValueError(f"remove `{key}`: it belongs to `{owner}`, not to `{name}`.")
        return value

    # Before-validators run from the last to the first.
    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"use": value} if isinstance(value, str) else value

    @field_validator("quantiles")
    @classmethod
    def _spans_a_distribution(cls, levels: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if levels is not None and not min(levels, default=1) < 0.5 < max(levels, default=0):
            raise ValueError("give levels on both sides of 0.5, since the mean is read from them.")
        return None if levels is None else tuple(sorted(set(levels)))

    @property
    def grid(self) -> tuple[float, ...]:
        return self.quantiles or GRID

    @property
    def is_point(self) -> bool:
        return self.use in _POINTS

    @property
    def is_for_counts(self) -> bool:
        return self.use in _COUNTS

    @property
    def is_non_negative(self) -> bool:
        return self.is_for_counts or self.use == "tweedie"

    @property
    def has_quantiles(self) -> bool:
        """The library fixes Tweedie's dispersion at 1, so its spread says nothing of the data."""
        return not self.is_point and self.use != "tweedie"

    def forecast(
        self,
        outputs: Floats,
        centre: Floats,
        unit: Floats,
        levels: Sequence[float],
        history: Panel,
        widening: float = 1.0,
    ) -> Forecast:
        """Read (series, horizon, output) values, given each series' centre and unit.

        A distribution's outputs are its mean, its standard deviation and its degrees of freedom.
        `widening` multiplies the spread, and leaves the mean as it is.
        """
        scaled = outputs * unit[:, None, None]
        if self.use == "quantile":
            values = scaled + centre[:, None, None]
            forecast = from_quantile_grid(values, self.grid, (*levels, 0.5), history)
            bands, median = forecast.bands[..., :-1], forecast.bands[..., -1:]
            return Forecast(forecast.mean, bands + (widening - 1) * (bands - median))
        mean = scaled[..., 0] + centre[:, None]
        if not self.has_quantiles:
            return Forecast(mean)
        deviation = widening * scaled[..., 1]
        if self.is_for_counts:
            return Forecast(mean, _count_quantiles(mean, deviation, levels))
        if self.use == "normal":
            return Forecast.normal(mean, deviation, levels)
        freedom = outputs[..., 2:]
        scores = stdtrit(freedom, np.array(levels)) * np.sqrt(1 - 2 / freedom)
        return Forecast(mean, mean[..., None] + deviation[..., None] * scores)


class Likelihood(Loss):
    """Stands for the loss of a network that has its own likelihood, and gives sample paths."""

    use: str = "likelihood"

    def forecast(
        self,
        outputs: Floats,
        centre: Floats,
        unit: Floats,
        levels: Sequence[float],
        history: Panel,
        widening: float = 1.0,
    ) -> Forecast:
        """Read (series, horizon, path) values. The mean and the quantiles are the paths' own."""
        mean = outputs.mean(axis=-1, keepdims=True)
        paths = mean + widening * (outputs - mean)
        quantiles = np.moveaxis(np.quantile(paths, levels, axis=-1, method="hazen"), 0, -1)
        forecast = Forecast(mean[..., 0], quantiles, paths=paths)
        return forecast.rescaled(unit[:, None], centre[:, None])


def _count_quantiles(mean: Floats, deviation: Floats, levels: Sequence[float]) -> Floats:
    """Core's are quicker than SciPy's for small counts, but too coarse for large ones."""
    quantiles = np.empty((*mean.shape, len(levels)))
    small = mean + 3 * deviation < _LARGE_COUNT
    quantiles[small] = count_quantiles(mean[small], deviation[small] ** 2, levels)
    large, variance = mean[~small, None], deviation[~small, None] ** 2
    share = np.minimum(large / variance, 1 - 1e-6)
    quantiles[~small] = nbinom.ppf(levels, large * share / (1 - share), share)
    return quantiles
