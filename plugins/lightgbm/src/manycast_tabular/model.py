"""The base of every model that forecasts by regression on window features."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isqrt
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from manycast import Capabilities, Fitted, InputError, Model, Panel, Task, suggest
from manycast_tabular.cold_start import FEWEST_VALUES
from manycast_tabular.counts import mostly_counts
from manycast_tabular.declared import Declared
from manycast_tabular.factors import LEVELS, Factors
from manycast_tabular.forecaster import Forecaster, TrainingOptions
from manycast_tabular.layout import Base
from manycast_tabular.learner import Learner, Regressor
from manycast_tabular.signals import suits_logs
from manycast_tabular.strategies import Strategy

_ADDITIVE: tuple[Base, ...] = ("season", "trend", "recent", "overall")
_MULTIPLICATIVE: tuple[Base, ...] = ("log", "log_season")
_MOST_REGRESSORS = 400
# Rows that share a target teach little more than one does, so a small table needs few. The default
# is this many times the square root of its points.
_ROWS_PER_ROOT, _MOST_ROWS = 330, 120_000
# Features are worked out along the whole of each series, however few rows it then gives.
_POINTS_PER_ROW, _FEWEST_POINTS = 40, 5_000_000
# With more zeros than this, logarithms are mostly the floor that stands in for them.
_MOST_ZEROS = 0.03


class TabularModel(Model):
    """The base of models that regress on window features. A subclass supplies the learner."""

    strategy: Literal[
        "stepwise", "recursive", "direct", "chained", "blocks", "dad", "multi_output", "dfml"
    ] = "stepwise"
    """How it reaches many steps ahead. `stepwise` has the step as a feature."""
    block: PositiveInt | None = None
    """The steps in a block. For `direct` and `chained` the default is 1; for `blocks`, a season."""
    components: PositiveInt | None = None
    """How many shapes `multi_output` mixes (6), or how many factors `dfml` forecasts (up to 5)."""
    features: Declared = Declared()
    """Features, besides or in place of the standard ones."""
    rows: int | None = Field(None, ge=100)
    """The most rows to train on, each a series, an origin and a step. Recent ones are favoured.
    The default grows with the table, up to 120,000, or 300,000 for many sparse counts."""
    base: Literal["auto", "season", "trend", "recent", "overall", "none"] = "auto"
    """What a forecast departs from: the last value at the same point of the season, that value
    carried on by the series' drift, the recent mean or the mean of all history. `auto` takes the
    best one or two, by held-out error. `none` learns from the target as it is."""
    effects: Literal["auto", "additive", "multiplicative"] = "auto"
    """Whether a driver adds an amount or a percentage. `auto` goes by held-out error."""
    zero_inflated: bool = False
    """Learn the chance of any demand and its size apart. It needs values that are not negative."""
    intervals: Literal["scaled", "quantile"] = "scaled"
    """Held-out errors give one shape, scaled by a model of their size; or also a regressor for
    each quantile."""

    @abstractmethod
    def learner(self, history: Panel, task: Task) -> Learner:
        """The learner, with any defaults that depend on the shape of the data."""

    @abstractmethod
    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        """Read what `Regressor.save` wrote."""

    def rates(self) -> bool | None:
        """Whether the loss is one for rates. None leaves that to the data."""
        return False

    def has_own_quantiles(self) -> bool:
        """Whether the quantiles come from the forecast's regressors, as `QuantileRegressor`s."""
        return False

    def most_rows(self, history: Panel) -> int:
        """The most that the default of `rows` may be."""
        return _MOST_ROWS

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.block and self.strategy not in ("direct", "chained", "blocks"):
            raise ValueError("`block` needs `strategy: direct`, `chained` or `blocks`.")
        whole_paths = self.strategy in ("multi_output", "dfml")
        if self.components and not whole_paths:
            raise ValueError("`components` needs `strategy: multi_output` or `dfml`.")
        if self.has_own_quantiles() and (
            self.zero_inflated or self.strategy not in ("stepwise", "direct", "dfml")
        ):
            cause = "zero_inflated: true" if self.zero_inflated else f"strategy: {self.strategy}"
            raise ValueError(
                f"with `{cause}` the learner has no quantiles of its own. Add `intervals: scaled`."
            )
        if self._needs_rates:
            if self.base not in ("auto", "none"):
                raise ValueError("a model of rates has a base of its own; remove `base`.")
            if whole_paths or self.effects == "additive":
                key = "strategy" if whole_paths else "effects"
                raise ValueError(f"a model of rates cannot have `{key}: {getattr(self, key)}`.")
        elif self.effects == "multiplicative" and self.base not in ("auto", "season", "recent"):
            raise ValueError("multiplicative effects need `base: season` or `recent`, or no base.")
        if self.strategy == "dfml" and (self.effects == "multiplicative" or self.features.groups):
            raise ValueError("`dfml` forecasts factors, which have neither percentages nor groups.")
        return self

    def capabilities(self, task: Task) -> Capabilities:
        if self.strategy == "dfml":
            return Capabilities("joint", quantiles=True, any_scale=True, shortest=FEWEST_VALUES)
        return Capabilities(
            scope="global",
            quantiles=True,
            counts=True,
            known=True,
            past=True,
            static=True,
            categories=True,
            missing=True,
            any_scale=True,
            shortest=0,
            safe=True,
            reusable=True,
            together=bool(self.features.groups),
            most_points=max(_POINTS_PER_ROW * (self.rows or _MOST_ROWS), _FEWEST_POINTS),
        )

    def check(self, history: Panel, task: Task) -> None:
        if (longest := history.observed.max()) < FEWEST_VALUES:
            raise InputError(
                f"it needs {FEWEST_VALUES} observed values and the longest series has {longest}. "
                "Give more history, or choose a simpler model such as `naive`."
            )
        self._refuse_negatives(history)
        blocks = -(-task.horizon // self._block(task))
        if self.strategy in ("direct", "chained") and blocks > _MOST_REGRESSORS:
            raise InputError(
                f"it would train {blocks:,} regressors, and the limit is {_MOST_REGRESSORS}. "
                "Give a larger `block`, or choose `strategy: blocks`."
            )
        labels = [name for name in history.static if name in history.categories]
        for name in self.features.groups:
            if name not in labels:
                raise InputError(
                    f"features.groups: {name!r} is not a static category. List it under "
                    f"`data.static`, and under `data.categorical` if it holds numbers. "
                    f"{suggest(name, labels) if labels else ''}"
                )
        if self.features.groups and not history.shared:
            raise InputError("features.groups compares series by date, so needs `origin: shared`.")
        if self.features.calendar and history.calendar.unit == "integer":
            raise InputError("features.calendar needs dates, and the time column holds numbers.")

    def fit(self, history: Panel, task: Task) -> Fitted:
        if self.strategy != "dfml":
            return self._fit(history, task, self.strategy)
        return Factors.fit(history, task, self.components, partial(self._fit, strategy="stepwise"))

    def load(self, folder: Path, task: Task) -> Fitted:
        def read(stem: Path) -> Regressor:
            return self.load_regressor(stem, task)

        own = self.has_own_quantiles()
        if self.strategy != "dfml":
            return Forecaster.load(folder, task, read, own)
        factors = Forecaster.load(folder, replace(task, quantiles=LEVELS), read, own)
        return Factors.load(folder, task, factors)

    @property
    def _needs_rates(self) -> bool:
        return bool(self.rates()) or self.zero_inflated

    def _fit(self, history: Panel, task: Task, strategy: Strategy) -> Fitted:
        self._refuse_negatives(history)
        free = self.rates() is None and self.base == "auto" and self.effects != "additive"
        free &= self.strategy not in ("multi_output", "dfml")
        rates = self._needs_rates or (free and mostly_counts(history))
        rows = _ROWS_PER_ROOT * isqrt(len(history.values) + 1)
        options = TrainingOptions(
            learner=self.learner(history, task),
            bases=self._bases(history, task, rates),
            rates=rates,
            strategy=strategy,
            block=self._block(task),
            shapes=self.components,
            features=self.features,
            rows=self.rows or min(rows, self.most_rows(history)),
            zero_inflated=self.zero_inflated,
            by_quantile=self.intervals == "quantile",
            own_quantiles=self.has_own_quantiles(),
        )
        return Forecaster.fit(history, task, options)

    def _bases(self, history: Panel, task: Task, rates: bool) -> Sequence[Base]:
        """The bases to choose among."""
        if self.base == "none" or rates:
            return ("none",) if self.base == "none" else ("ratio",)
        if self.effects == "multiplicative":
            stated: dict[str, tuple[Base, ...]] = {"recent": ("log",), "season": ("log_season",)}
            return stated.get(self.base, _MULTIPLICATIVE)
        if self.base != "auto":
            return (self.base,)
        zeros = np.count_nonzero(history.values <= 0) > _MOST_ZEROS * history.observed.sum()
        if self.effects == "additive" or zeros or not suits_logs(history).all():
            return _ADDITIVE
        return (*_ADDITIVE, *_MULTIPLICATIVE)

    def _block(self, task: Task) -> int:
        if self.strategy in ("stepwise", "multi_output", "dfml"):
            return task.horizon
        usual = max(task.seasons[0], isqrt(task.horizon)) if self.strategy == "blocks" else 1
        return min(self.block or usual, task.horizon)

    def _refuse_negatives(self, history: Panel) -> None:
        if not self._needs_rates and self.effects != "multiplicative":
            return
        lowest = history.reduce(np.fmin, history.values)
        unfit = lowest < 0 if self._needs_rates else ~suits_logs(history)
        if unfit.any():
            first = int(np.argmax(unfit))
            kind = "rates" if self._needs_rates else "multiplicative effects"
            raise InputError(
                f"a model of {kind} needs values that are not negative, but "
                f"{history.name(first)} has {lowest[first]:g}. Choose another, or correct the data."
            )
