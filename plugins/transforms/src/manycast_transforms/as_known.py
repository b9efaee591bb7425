"""The wrapper that forecasts past covariates, and hands them to a model as known ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import JsonValue

from manycast import (
    Capabilities,
    Complete,
    DeclaredModel,
    Drivers,
    Fitted,
    Forecast,
    Future,
    InputError,
    Ints,
    Model,
    Panel,
    Standalone,
    Task,
    Wrapper,
    quiet,
    suggest,
)


class AsKnownKey(Wrapper):
    """The key `as_known` of a model's entry."""

    order: ClassVar[int] = 50

    as_known: dict[str, str]
    """Past covariates to use as known ones, each with the declared model that forecasts it."""
    _sources: dict[str, Callable[[], Model]]
    _takes_all: bool

    def prepare(self, declared: DeclaredModel) -> None:
        self._takes_all = set(declared.spec.data.past) <= set(self.as_known)
        self._sources = {
            column: _source(name, declared, f"{declared.place}.as_known.{column}")
            for column, name in self.as_known.items()
        }

    def model_names(self) -> list[str]:
        return list(self.as_known.values())

    def wrap(
        self, build: Callable[[Mapping[str, Any]], Model], options: Mapping[str, Any]
    ) -> Model:
        inner, sources = build(options), {name: make() for name, make in self._sources.items()}
        return AsKnown(inner=inner, sources=sources, takes_all=self._takes_all)


def _source(name: str, user: DeclaredModel, place: str) -> Callable[[], Model]:
    """Return what builds the declared model that forecasts a past covariate."""
    spec, models = user.spec, user.spec.models or {}
    if name not in models:
        raise InputError(f"{place}: no model is declared as {name!r}. {suggest(name, models)}")
    if not models[name].by and not models[name].options.get("as_known"):
        # The bounds are the target's, and would mislead a search on the covariate.
        free = spec.model_copy(update={"data": spec.data.model_copy(update={"bounds": None})})
        factory = DeclaredModel(name, free, user.registry).factory()
        with quiet():
            if not factory.build().member_names():
                return factory.build
    raise InputError(
        f"{place}: {name!r} cannot forecast a covariate, since it has members, `by` or `as_known`. "
        "Declare a model without them, and name that."
    )


class AsKnown(Complete):
    """The inner model learns from the covariates' real values, and forecasts from their means."""

    inner: Model
    sources: dict[str, Model]
    """For each past covariate, the model that forecasts it."""
    takes_all: bool
    """Whether those are all of the spec's past covariates, so that none goes unused."""

    def capabilities(self, task: Task) -> Capabilities:
        own = self.inner.capabilities(task)
        every = [own, *(source.capabilities(task) for source in self.sources.values())]
        scopes = {one.scope for one in every}
        runtimes = sorted({one.runtime for one in every} - {""})
        if len(runtimes) > 1:
            raise InputError(
                f"`as_known` would run {' and '.join(runtimes)} in one process, which can crash. "
                "Forecast the covariate with another model, such as `smoothing`."
            )
        return replace(
            own,
            scope="joint" if "joint" in scopes else "global" if "global" in scopes else "local",
            slow=any(one.slow for one in every),
            runtime="".join(runtimes),
            vectorised=all(one.vectorised for one in every),
            safe=all(one.safe for one in every),
            together=any(one.together for one in every),
            past=own.past or self.takes_all,
        )

    def check(self, history: Panel, task: Task) -> None:
        for name, source in self.sources.items():
            if name not in history.past:
                raise InputError(
                    f"`as_known` names {name!r}, which is not a past covariate. List it under "
                    f"`data.past`, or name another. {suggest(name, history.past)}"
                )
            if name in history.categories:
                raise InputError(
                    f"`as_known` names {name!r}, which holds labels, and only numbers can be "
                    "forecast. Remove it."
                )
            try:
                source.check(_as_target(history, name), task)
            except InputError as error:
                raise InputError(f"forecasting {name!r} for `as_known`, {error}") from None
        self.inner.check(_promoted(history, self.sources), task)

    def fit(self, history: Panel, task: Task) -> Fitted:
        sources = {
            name: Standalone(inner=source).fit(_as_target(history, name), task)
            for name, source in self.sources.items()
        }
        return _Fitted(Standalone(inner=self.inner).fit(_promoted(history, sources), task), sources)

    def load(self, folder: Path, task: Task) -> Fitted:
        sources = {
            name: Standalone(inner=self.sources[name]).load(folder / str(number), task)
            for number, name in enumerate(sorted(self.sources))
        }
        return _Fitted(Standalone(inner=self.inner).load(folder / "model", task), sources)


def _as_target(history: Panel, name: str) -> Panel:
    others = {other: column for other, column in history.past.items() if other != name}
    return replace(history, values=history.past[name], past=others)


def _promoted(history: Panel, names: Iterable[str]) -> Panel:
    moved = {name: history.past[name] for name in sorted(names)}
    past = {name: column for name, column in history.past.items() if name not in moved}
    return replace(history, known={**history.known, **moved}, past=past)


@dataclass(frozen=True)
class _Fitted(Fitted):
    inner: Fitted
    sources: Mapping[str, Fitted]

    def predict(self, history: Panel, future: Future) -> Forecast:
        future, failures = self._with_forecasts(history, future)
        forecast = self.inner.predict(_promoted(history, self.sources), future)
        if not failures:
            return forecast
        blank = np.zeros((len(forecast), 1))
        blank[list(failures)] = np.nan
        return replace(forecast.rescaled(1.0, blank), failures=failures | dict(forecast.failures))

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        future, _ = self._with_forecasts(history, future)
        return self.inner.drivers(_promoted(history, self.sources), future, rows)

    def _with_forecasts(self, history: Panel, future: Future) -> tuple[Future, dict[int, str]]:
        known, failures = dict(future.known), dict[int, str]()
        for name in sorted(self.sources):
            covariate = _as_target(history, name)
            ahead = self.sources[name].predict(covariate, future)
            was_negative = covariate.reduce(np.fmin, covariate.values)[:, None] < 0
            known[name] = np.where(was_negative, ahead.mean, np.maximum(ahead.mean, 0))
            # A series that never had the covariate is not at fault: there it is simply missing.
            failures |= {
                row: f"no forecast of {name}: {why}"
                for row, why in ahead.failures.items()
                if covariate.observed[row]
            }
        return replace(future, known=known), failures

    def save(self, folder: Path) -> None:
        # Folders are numbered because a column's name is the user's text, not a safe path.
        fits = {str(number): self.sources[name] for number, name in enumerate(sorted(self.sources))}
        for place, fitted in (fits | {"model": self.inner}).items():
            (folder / place).mkdir()
            fitted.save(folder / place)

    def details(self) -> dict[str, JsonValue]:
        return self.inner.details()
