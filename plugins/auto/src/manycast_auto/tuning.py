"""Nested tuning: a model that chooses its options inside `fit`, on folds of the history it gets."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import InstanceOf, JsonValue

from manycast import (
    Capabilities,
    Complete,
    DeclaredModel,
    Drivers,
    Evaluator,
    Fitted,
    Floats,
    Forecast,
    Future,
    InputError,
    Ints,
    Model,
    Panel,
    Space,
    Spec,
    Standalone,
    Task,
    Trial,
    Wrapper,
    quiet,
)
from manycast_auto.space import TuneSpec, checked, with_trial
from manycast_auto.validation import cross_validate


@dataclass(frozen=True)
class Search:
    """A model's `tune`, checked and looked up."""

    settings: TuneSpec
    space: Space
    corners: Sequence[Trial]
    """Trials that between them hold every choice and every end of a range."""
    tuner: Callable[[Space, Callable[[Trial], float], int, int], None]
    metric: Evaluator
    spec: Spec


class Tune(Wrapper):
    """The key `tune` of a model's entry."""

    # It is outermost, so that its trials are judged on forecast covariates too.
    order: ClassVar[int] = 100

    tune: TuneSpec
    """Choose some of the model's options by trial, inside each fit."""
    _search: Search

    def prepare(self, declared: DeclaredModel) -> None:
        tune, place, registry = self.tune, f"{declared.place}.tune", declared.registry
        kind = type(declared.model())
        with quiet():
            space, corners = checked(tune.space, kind, declared.options, f"{place}.space")
        tuner = registry.get("tuner", tune.use, f"{place}.use")
        metric = registry.get("evaluator", declared.spec.metric, "metric")
        self._search = Search(tune, space, corners, tuner, metric, declared.spec)

    def plugins_used(self, spec: Spec) -> list[tuple[Literal["tuner", "evaluator"], str]]:
        return [("tuner", self.tune.use), ("evaluator", spec.metric)]

    def wrap(
        self, build: Callable[[Mapping[str, Any]], Model], options: Mapping[str, Any]
    ) -> Model:
        return Tuned(variant=partial(_variant, build, options), search=self._search)


def _variant(
    build: Callable[[Mapping[str, Any]], Model], options: Mapping[str, Any], trial: Trial
) -> Model:
    return build(with_trial(options, trial))


class Tuned(Complete):
    """The best of a model's variants. One choice serves all series, so it is never local."""

    variant: Callable[[Trial], Model]
    search: InstanceOf[Search]

    def capabilities(self, task: Task) -> Capabilities:
        own = self.variant({}).capabilities(task)
        every = [own, *(self.variant(trial).capabilities(task) for trial in self.search.corners)]
        return replace(
            own,
            scope="joint" if any(one.scope == "joint" for one in every) else "global",
            slow=not all(one.vectorised for one in every),
            runtime=max(one.runtime for one in every),
            vectorised=False,
            safe=all(one.safe for one in every),
            together=any(one.together for one in every),
            most_points=own.most_points and max(one.most_points or 0 for one in every),
            quantiles=all(one.quantiles for one in every),
            counts=all(one.counts for one in every),
        )

    def check(self, history: Panel, task: Task) -> None:
        self.variant({}).check(history, task)
        for trial in self.search.corners:
            try:
                self.variant(trial).check(history, task)
            except InputError as error:
                raise InputError(f"with {json.dumps(trial)} from `tune.space`, {error}") from None

    def fit(self, history: Panel, task: Task) -> Fitted:
        search, written = self.search, self.variant({})
        sample = self._sample(history, task)
        first = cross_validate(
            written, sample, task, search.spec, search.metric, search.settings.folds
        )
        untuned, folds = first.loss, first.folds
        tried = {json.dumps({}): untuned}

        def loss(trial: Trial) -> float:
            if (key := json.dumps(dict(trial), sort_keys=True)) not in tried:
                model = self._valid_variant(trial)
                tried[key] = np.inf if model is None else first.loss_of(model)
            return tried[key]

        if folds:
            search.tuner(search.space, loss, search.settings.trials - 1, task.seed)
        # A tie goes to the earliest, and so to the options as they were written.
        best = min(tried, key=tried.__getitem__)
        facts: dict[str, JsonValue] = {
            "options": json.loads(best),
            "loss": tried[best] if np.isfinite(tried[best]) else None,
            "untuned_loss": untuned if np.isfinite(untuned) else None,
            "folds": len(folds),
            "trials": len(tried) if folds else 0,
            "failed": list(tried.values()).count(np.inf) if folds else 0,
        }
        return _Fitted(Standalone(inner=self.variant(json.loads(best))).fit(history, task), facts)

    def load(self, folder: Path, task: Task) -> Fitted:
        facts = json.loads((folder / "tuning.json").read_bytes())
        chosen = Standalone(inner=self.variant(facts["options"]))
        return _Fitted(chosen.load(folder / "model", task), facts)

    def _sample(self, history: Panel, task: Task) -> Panel:
        """Return the series on which trials are judged."""
        most, scope = self.search.settings.series, self.variant({}).capabilities(task).scope
        if scope != "local" or len(history) <= most:
            return history
        rows = np.random.default_rng(task.seed).choice(len(history), most, False)
        return history.take(np.sort(rows))

    def _valid_variant(self, trial: Trial) -> Model | None:
        """Return None if the model refuses this combination of options."""
        try:
            return self.variant(trial)
        except MemoryError:
            raise
        except Exception:
            return None


@dataclass(frozen=True)
class _Fitted(Fitted):
    inner: Fitted
    facts: dict[str, JsonValue]

    def predict(self, history: Panel, future: Future) -> Forecast:
        return self.inner.predict(history, future)

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        return self.inner.drivers(history, future, rows)

    def shares(self, history: Panel, future: Future) -> dict[str, Floats]:
        return self.inner.shares(history, future)

    def save(self, folder: Path) -> None:
        (folder / "tuning.json").write_text(json.dumps(self.facts))
        (folder / "model").mkdir()
        self.inner.save(folder / "model")

    def details(self) -> dict[str, JsonValue]:
        return {**self.inner.details(), "tuning": self.facts}
