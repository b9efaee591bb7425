"""Ensembles: models whose inputs are other models' forecasts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Literal, Self, cast, get_args

import numpy as np
from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, model_validator

from manycast.contract.errors import InputError, listing
from manycast.contract.forecast import Forecast, Future
from manycast.contract.models import Capabilities, Fitted, Model, Task
from manycast.contract.options import Options
from manycast.contract.panel import Bools, Floats, Ints, Panel
from manycast.contract.spec import Names
from manycast.models.calibration import with_paths_of
from manycast.models.groups import groups_of, require_labels
from manycast.models.metrics import SQL
from manycast.models.postprocess import total_failure
from manycast.models.weights import Evidence, Method, learn, learn_apart, weighted

Rule = Literal["learned", "greedy", "pinball", "least_squares", "inverse_error", "mean", "median"]
_STEP = ("step",)
_MOST_GROUPS = 100


class Ensemble(Model):
    """A blend of other declared models: means are averaged, and quantiles level by level."""

    members: Annotated[tuple[str, ...], Field(min_length=1)]
    """The names of declared models, which may be ensembles too."""
    weights: tuple[NonNegativeFloat, ...] | Rule = "learned"
    """A number per member, scaled to sum to 1; `mean`; `median`; or a way to learn them from the
    backtest. `learned` is `pinball` for the metric `sql`, and otherwise `greedy`."""
    prior: tuple[PositiveFloat, ...] | None = None
    """A number per member: where learned weights start, and stay near while folds are few."""
    weights_by: Names = ()
    """`step`, or id or static columns. Each block of steps or group gets learned weights of its
    own, if the backtest supports that."""

    @model_validator(mode="before")
    @classmethod
    def _named_rule(cls, options: object) -> object:
        rule = options.get("weights") if isinstance(options, dict) else None
        if isinstance(rule, str) and rule not in get_args(Rule):
            rules = listing(get_args(Rule), 7)
            raise ValueError(f"weights must be numbers, or one of {rules}; got {rule!r}.")
        return options

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.members)) < len(self.members):
            raise ValueError(f"list each member once; got {list(self.members)}.")
        for noun, given in {"weight": self.weights, "prior weight": self.prior}.items():
            if isinstance(given, tuple) and len(given) != len(self.members):
                raise ValueError(
                    f"give one {noun} for each of the {len(self.members)} members; "
                    f"got {list(given)}."
                )
        if not any(self.weights):
            raise ValueError("at least one weight must be above zero.")
        if not self._learns and (self.prior or self.weights_by):
            raise ValueError("`prior` and `weights_by` are for learned weights; remove them.")
        return self

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(quantiles=True, counts=True)

    def member_names(self) -> Sequence[str]:
        return self.members

    def check(self, history: Panel, task: Task) -> None:
        if self.weights_by in ((), _STEP):
            return
        require_labels(history, self.weights_by, "weights_by", "Give those, or `step` alone.")
        if (count := len(groups_of(history, self.weights_by))) > _MOST_GROUPS:
            raise InputError(
                f"weights_by: that makes {count:,} groups, and the limit is {_MOST_GROUPS}. "
                "Name a coarser column."
            )

    def fit(self, history: Panel, task: Task) -> Fitted:
        if self.weights == "median":
            return _Blend(self, task, None)
        given = self.prior if isinstance(self.weights, str) else self.weights
        prior = np.array(given or [1.0] * len(self.members))
        if not (self._learns and task.record and task.metric):
            return _Blend(self, task, _Weights(shared=(prior / prior.sum()).tolist()))
        method = cast(Method, self.weights)
        if self.weights == "learned":
            method = "pinball" if task.metric is SQL else "greedy"
        # A member with no forecast of its own in the record keeps its prior share.
        judged = np.array([not task.record.forecasts[m].fell_back().all() for m in self.members])
        shared, apart = prior / prior.sum(), {}
        if judged.any():
            names = list(compress(self.members, judged))
            record = replace(task.record, outcomes=task.record.outcomes.after(task.gap))
            evidence = Evidence.of(record, names, task.metric, task.seed)
            shared[judged] = learn(evidence, method, prior[judged]) * shared[judged].sum()
        if self.weights_by and judged.all() and len(evidence):
            names, cells = self._cells(history, evidence)
            if (each := learn_apart(evidence, cells, method, prior)) is not None:
                apart = dict(zip(names, each.tolist(), strict=False))
        return _Blend(self, task, _Weights(shared=shared.tolist(), apart=apart))

    def load(self, folder: Path, task: Task) -> Fitted:
        shared, apart = (folder / "weights.json", folder / "apart.json")
        saved = json.loads(shared.read_bytes())
        cells = json.loads(apart.read_bytes()) if apart.exists() else {}
        return _Blend(self, task, saved and _Weights(shared=saved, apart=cells))

    @property
    def _learns(self) -> bool:
        return isinstance(self.weights, str) and self.weights not in ("mean", "median")

    def _cells(self, history: Panel, evidence: Evidence) -> tuple[list[str], Ints]:
        """The names of the cells, and which one each point of the evidence lies in."""
        outcomes = evidence.outcomes
        if self.weights_by == _STEP:
            return _step_blocks(outcomes.actual.shape[1])
        groups, ids = groups_of(history, self.weights_by), history.ids
        cell = {ids[row]: index for index, rows in enumerate(groups.values()) for row in rows}
        # Series that have since stopped make one more cell, which has no name and is not kept.
        cells = [cell.get(outcomes.ids[series], len(groups)) for series in outcomes.series]
        return list(groups), np.array(cells)[:, None]


def _step_blocks(horizon: int) -> tuple[list[str], Ints]:
    """Steps 1, 2 to 4, 5 to 16 and so on."""
    blocks = np.ceil(np.log2(np.arange(1, horizon + 1)) / 2).astype(np.int64)
    return [f"to step {4**block}" for block in range(blocks[-1] + 1)], blocks[None]


class _Weights(Options):
    shared: list[float]
    apart: dict[str, list[float]] = Field(default_factory=dict)
    """By the name of a block of steps or of a group. Any other has the shared weights."""


@dataclass(frozen=True)
class _Blend(Fitted):
    model: Ensemble
    task: Task
    weights: _Weights | None
    """None takes the median."""

    def predict(self, history: Panel, future: Future) -> Forecast:
        forecasts = [future.forecasts[name] for name in self.model.members]
        blind = _blind(forecasts, history)
        if self.weights is None:
            bands = _median([one.bands for one in forecasts], blind[..., None, None])
            blend = Forecast(_median([one.mean for one in forecasts], blind[..., None]), bands)
        else:
            weights = _seeing(self._spread(self.weights, history, future.horizon), blind)
            blend = weighted(forecasts, weights)
        # How the steps move together is taken from the weightiest member that has sample paths.
        shares = self.weights.shared if self.weights else [1.0] * len(forecasts)
        ranks = [(one.paths is not None, w) for one, w in zip(forecasts, shares, strict=True)]
        return with_paths_of(forecasts[ranks.index(max(ranks))], blend, self.task.quantiles)

    def shares(self, history: Panel, future: Future) -> dict[str, Floats]:
        forecasts = [future.forecasts[name] for name in self.model.members]
        blind = _blind(forecasts, history)
        if self.weights is None:
            weights = _in_the_middle([one.mean for one in forecasts], blind[..., None])
        else:
            weights = _seeing(self._spread(self.weights, history, future.horizon), blind)
        return dict(zip(self.model.members, weights / weights.sum(axis=0), strict=True))

    def save(self, folder: Path) -> None:
        (folder / "weights.json").write_text(json.dumps(self.weights and self.weights.shared))
        if self.weights and self.weights.apart:
            (folder / "apart.json").write_text(json.dumps(self.weights.apart))

    def details(self) -> dict[str, JsonValue]:
        def named(weights: list[float]) -> dict[str, JsonValue]:
            return dict(zip(self.model.members, weights, strict=True))

        if self.weights is None:
            return {}
        details: dict[str, JsonValue] = {"weights": named(self.weights.shared)}
        if self.model.weights_by:
            details["weights_by"] = {cell: named(own) for cell, own in self.weights.apart.items()}
        return details

    def _spread(self, weights: _Weights, history: Panel, horizon: int) -> Floats:
        """As (member, series, step), where either of the last two may have a length of 1."""
        if not weights.apart:
            return np.array(weights.shared)[:, None, None]
        if self.model.weights_by == _STEP:
            names, cells = _step_blocks(horizon)
        else:
            groups = groups_of(history, self.model.weights_by)
            names, cells = list(groups), np.zeros((len(history), 1), np.int64)
            for index, rows in enumerate(groups.values()):
                cells[rows] = index
        table = np.array([weights.apart.get(name, weights.shared) for name in names])
        return np.moveaxis(table[cells], -1, 0)


def _blind(forecasts: Sequence[Forecast], history: Panel) -> Bools:
    """Which members to leave out, as (member, series).

    They are those that failed on every series, and those that fell back on one with no history.
    """
    blind = np.array([one.fell_back() for one in forecasts]) & (history.observed == 0)
    blind[[bool(total_failure([one])) for one in forecasts]] = True
    return np.asarray(blind & ~blind.all(axis=0))


def _seeing(weights: Floats, blind: Bools) -> Floats:
    seeing = np.where(blind[..., None], 0, weights)
    return np.where(seeing.any(axis=0), seeing, ~blind[..., None])


def _in_the_middle(arrays: list[Floats], left_out: Bools) -> Floats:
    """1 for the one or two members that make the median, and 0 for the others."""
    ranks = np.where(left_out, np.inf, arrays).argsort(axis=0).argsort(axis=0)
    return np.asarray(np.abs(ranks - ((~left_out).sum(axis=0) - 1) / 2) < 1, np.float64)


def _median(arrays: list[Floats], left_out: Bools) -> Floats:
    if not left_out.any():
        return np.asarray(np.median(arrays, axis=0))
    return np.asarray(np.nanmedian(np.where(left_out, np.nan, arrays), axis=0))
