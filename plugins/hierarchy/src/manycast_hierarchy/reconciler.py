"""The `hierarchy` reconciler: its options, and the way from base forecasts to coherent ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from manycast import (
    Arrays,
    Bools,
    Floats,
    Forecast,
    Future,
    InputError,
    Panel,
    Reconciler,
    Record,
    Task,
    Tier,
    suggest,
)
from manycast_hierarchy import evidence
from manycast_hierarchy.periods import Ahead, Name, Period, period_tier
from manycast_hierarchy.problem import Problem, Weighting
from manycast_hierarchy.proportions import Proportions
from manycast_hierarchy.summed_paths import summed_paths
from manycast_hierarchy.totals import Rule, total_tier
from manycast_hierarchy.tree import Tree

Weekday = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
Listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Columns = Annotated[tuple[str, ...], Listed]

_MOST_PATH_VALUES = 200_000_000
_SPLITTING = ("top_down", "middle_out")


class Hierarchy(Reconciler):
    """Forecasts that add up across groupings and over time, with quantiles of the sums."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    levels: Annotated[tuple[Columns, ...], Field(max_length=200), Listed] = ()
    """Groupings, each a list of id or static columns. `[]` is the total; the leaves are implied."""
    method: Literal[Weighting, "bottom_up", "top_down", "middle_out", "sum_paths"] = "auto"
    """How the forecasts are brought to agree."""
    middle: Columns | None = None
    """For `middle_out`: the level whose forecasts are kept."""
    proportions: Proportions | None = None
    """For `top_down` and `middle_out`: what shares come from. The default is `forecast`."""
    covariates: dict[str, Rule] = Field(default_factory=dict)
    """For numeric covariates of totals: `weighted` (the default), `mean` or `sum`."""
    temporal: Annotated[tuple[Name, ...], Listed] = ()
    """Longer periods to sum over as well."""
    week_starts: Weekday = "Mon"
    """The first day of a week."""
    year_starts: Annotated[int, Field(ge=1, le=12)] = 1
    """The first month of a year, and so of its quarters."""
    paths: Annotated[int, Field(ge=0, le=10_000)] = 0
    """How many coherent sample paths to return."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.levels or self.temporal):
            raise ValueError("give `levels`, such as [[], [region]], or `temporal`, such as month.")
        if (self.method == "middle_out") != (self.middle is not None):
            raise ValueError("`method: middle_out` and `middle` go together.")
        if self.proportions and self.method not in _SPLITTING:
            raise ValueError("`proportions` is for the methods top_down and middle_out.")
        if self.paths and self.method == "sum_paths":
            raise ValueError("`sum_paths` returns the model's paths. Set `paths` on the model.")
        if self.method in _SPLITTING and set(self.middle or ()) not in map(set, self.levels):
            raise ValueError(
                f"{self.method} starts at {list(self.middle or ())}; add it to `levels`."
            )
        return self

    def tiers(self, history: Panel, future: Future, active: Bools, task: Task) -> Sequence[Tier]:
        tree = Tree.of(history, self.levels)
        self._check(tree, history, task)
        leaves = Tier(history, future, tree.keys.iloc[: len(history)], active)
        parts = [leaves, total_tier(tree, leaves, self.covariates, task)]
        weighs = self.method in get_args(Weighting)
        periods = self._periods(history)
        return parts + [period_tier(one, tree, parts, self.covariates, weighs) for one in periods]

    def learn(self, tiers: Sequence[Tier], records: Sequence[Record | None], task: Task) -> Arrays:
        history = tiers[0].history
        return evidence.keep(Tree.of(history, self.levels), self._periods(history), tiers, records)

    def adjust(
        self,
        tiers: Sequence[Tier],
        forecasts: Sequence[Forecast],
        bounds: Floats,
        learned: Arrays,
        task: Task,
    ) -> Sequence[Forecast]:
        history = tiers[0].history
        tree = Tree.of(history, self.levels)
        periods = [one.ahead(history.origins[0], task.horizon) for one in self._periods(history)]
        if self.method == "sum_paths":
            coherent = summed_paths(tree, tiers[0], forecasts[0], periods, task.quantiles)
        else:
            coherent = self._solved(Problem(tree, tiers, forecasts, periods, bounds, learned, task))
        leaves, totals, *longer = coherent
        return [leaves, totals, *map(_with_observed, longer, tiers[2:], periods)]

    def _solved(self, problem: Problem) -> list[Forecast]:
        mean = problem.base[0].mean
        if self.method in get_args(Weighting):
            mean = problem.nearest(self.method)
        for level in problem.tree.levels if self.method in _SPLITTING else ():
            if set(level.columns) == set(self.middle or ()):
                mean = problem.split(level, self.proportions or "forecast")
        return problem.around(mean, self.paths)

    def _periods(self, history: Panel) -> list[Period]:
        starts = get_args(Weekday).index(self.week_starts), self.year_starts - 1
        names = [name for name in get_args(Name) if name in self.temporal]
        return [Period(name, history.calendar, *starts) for name in names]

    def _check(self, tree: Tree, history: Panel, task: Task) -> None:
        if len(np.unique(history.origins)) > 1:
            raise InputError(
                "reconcile: series can be added up only on one calendar, and with `origin: own` "
                "they end at different times. Use `origin: shared`."
            )
        if not (tree.levels or self.temporal):
            raise InputError(
                "reconcile.levels: each of these is the level of the series themselves, so nothing "
                "would be summed. Add a coarser one, such as [], or name the series' `data.id`."
            )
        numeric = {*history.known, *history.past, *history.static} - {*history.categories}
        if stray := sorted(self.covariates.keys() - numeric):
            raise InputError(
                f"reconcile.covariates: {stray[0]!r} is not a numeric covariate. "
                f"{suggest(stray[0], numeric)}"
            )
        most = _MOST_PATH_VALUES // ((len(history) + len(tree)) * task.horizon)
        if self.paths > most:
            raise InputError(
                f"reconcile.paths: that is over {_MOST_PATH_VALUES:,} values in all. "
                f"Ask for at most {most:,}."
            )


def _with_observed(forecast: Forecast, tier: Tier, ahead: Ahead) -> Forecast:
    """Add what has been seen of the period under way. A stopped node has that, and no more."""
    seen = np.zeros(forecast.mean.shape)
    seen[:, 0] = tier.so_far
    rest = np.where((seen != 0) & (ahead.finished > 0), 0, np.nan)
    mean = np.where(tier.active[:, None], forecast.mean, rest)
    bands = np.where(tier.active[:, None, None], forecast.bands, rest[..., None])
    return Forecast(mean, bands).rescaled(1.0, seen)
