"""Ensembles: models whose inputs are other models' forecasts."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, NonNegativeFloat, model_validator

from manycast.contracts import Capabilities, Evaluator, Fitted, Model, Record, Task
from manycast.forecast import Forecast
from manycast.panel import Bools, Floats, Future, Panel

_GREEDY_ROUNDS = 40
# A handful of weights is settled by far fewer points than a large backtest holds.
_MOST_POINTS = 100_000
# How many folds it takes for the searched weights to count as much as the cautious ones.
_FOLDS_TO_TRUST = 2


class Ensemble(Model):
    """A blend of other declared models: means are averaged, and quantiles level by level."""

    members: Annotated[tuple[str, ...], Field(min_length=1)]
    """The names of declared models, which may be ensembles too."""
    weights: tuple[NonNegativeFloat, ...] | Literal["learned", "mean", "median"] = "learned"
    """A number per member, scaled to sum to 1; or `learned` from the backtest, `mean`, `median`."""

    @model_validator(mode="before")
    @classmethod
    def _named_rule(cls, options: object) -> object:
        rule = options.get("weights") if isinstance(options, dict) else None
        if isinstance(rule, str) and rule not in ("learned", "mean", "median"):
            raise ValueError(f"weights must be numbers, learned, mean or median; got {rule!r}.")
        return options

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.members)) < len(self.members):
            raise ValueError(f"list each member once; got {list(self.members)}.")
        if not isinstance(self.weights, str):
            if len(self.weights) != len(self.members):
                raise ValueError(
                    f"give one weight for each of the {len(self.members)} members; "
                    f"got {list(self.weights)}."
                )
            if not any(self.weights):
                raise ValueError("at least one weight must be above zero.")
        return self

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(quantiles=True, counts=True)

    def member_names(self) -> Sequence[str]:
        return self.members

    def fit(self, history: Panel, task: Task) -> Fitted:
        if self.weights == "median":
            return _Blend(self.members, None)
        weights = np.ones(len(self.members))
        if not isinstance(self.weights, str):
            weights = np.array(self.weights)
        elif self.weights == "learned" and task.record and task.metric:
            weights = learn_weights(task.record, self.members, task.metric, task.seed)
        return _Blend(self.members, weights / weights.sum())

    def load(self, folder: Path, task: Task) -> Fitted:
        weights = json.loads((folder / "weights.json").read_bytes())
        return _Blend(self.members, None if weights is None else np.array(weights))


@dataclass(frozen=True)
class _Blend(Fitted):
    members: tuple[str, ...]
    weights: Floats | None
    """None takes the median."""

    def predict(self, history: Panel, future: Future) -> Forecast:
        forecasts = [future.forecasts[name] for name in self.members]
        everyone = np.ones(len(forecasts), bool)
        blend = self._of(forecasts, everyone)
        # With no history, a member that fell back knows nothing of the series: leave it out.
        able = ~np.array([forecast.fell_back() for forecast in forecasts]).T
        cold = np.flatnonzero((history.observed == 0) & able.any(axis=1))
        for chosen in np.unique(able[cold], axis=0):
            if self.weights is None or self.weights[chosen].any():
                rows = cold[(able[cold] == chosen).all(axis=1)]
                part = self._of([forecast.take(rows) for forecast in forecasts], chosen)
                blend.mean[rows], blend.bands[rows] = part.mean, part.bands
        return blend

    def _of(self, forecasts: Sequence[Forecast], chosen: Bools) -> Forecast:
        forecasts = [forecasts[index] for index in np.flatnonzero(chosen).tolist()]
        if self.weights is not None:
            total = 1 if chosen.all() else self.weights[chosen].sum()
            return _weighted(forecasts, self.weights[chosen] / total)
        return Forecast(
            np.median([forecast.mean for forecast in forecasts], axis=0),
            np.median([forecast.bands for forecast in forecasts], axis=0),
        )

    def save(self, folder: Path) -> None:
        weights = None if self.weights is None else self.weights.tolist()
        (folder / "weights.json").write_text(json.dumps(weights))

    def details(self) -> dict[str, JsonValue]:
        if self.weights is None:
            return {}
        return {"weights": dict(zip(self.members, self.weights.tolist(), strict=True))}


def learn_weights(record: Record, members: Sequence[str], metric: Evaluator, seed: int) -> Floats:
    """Weights that minimise the metric on the record, drawn towards inverse squared loss.

    The search overfits a few folds. Inverse loss cannot see how members offset each other, but is
    steady, and unlike equal weights it still shuts out a member that is plainly bad.
    """
    # Where a member fell back, its record shows the fallback's skill and not its own.
    fell_back = np.any([record.forecasts[name].fell_back() for name in members], axis=0)
    rows = np.flatnonzero(~fell_back & ~np.isnan(record.outcomes.actual).all(axis=1))
    most = max(_MOST_POINTS // record.outcomes.actual.shape[1], 1)
    if len(rows) > most:
        rows = np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
    outcomes = record.outcomes.take(rows)
    forecasts = [record.forecasts[name].take(rows) for name in members]

    def loss(weights: Floats) -> float:
        return metric.score(outcomes, _weighted(forecasts, weights / weights.sum()))

    choices = np.eye(len(members))
    alone = np.array([loss(choice) for choice in choices])
    if not np.isfinite(alone).all():
        return np.ones(len(members))
    if alone.min() == 0:
        return np.where(alone == 0, 1.0, 0.0)
    picks = np.zeros(len(members))
    for _ in range(_GREEDY_ROUNDS):
        picks[np.argmin([loss(picks + choice) for choice in choices])] += 1
    cautious = (alone.min() / alone) ** 2
    folds = len(np.unique(outcomes.fold))
    weights: Floats = folds * picks / picks.sum() + _FOLDS_TO_TRUST * cautious / cautious.sum()
    return weights


def _weighted(forecasts: Sequence[Forecast], weights: Floats) -> Forecast:
    def blend(first: Floats, *others: Floats) -> Floats:
        # As departures from the first, so that members that agree give exactly their value.
        moves = (
            weight * (other - first) for weight, other in zip(weights[1:], others, strict=True)
        )
        return np.asarray(first + sum(moves))

    return Forecast(
        blend(*(one.mean for one in forecasts)), blend(*(one.bands for one in forecasts))
    )
