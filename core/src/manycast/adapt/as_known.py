"""The wrapper that forecasts past covariates, and hands them to a model as known ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from manycast.adapt.standalone import Standalone
from manycast.adapt.wrapper import Complete
from manycast.calendar import Ints
from manycast.contracts import Capabilities, Drivers, Fitted, Model, Task
from manycast.errors import InputError, suggest
from manycast.forecast import Forecast
from manycast.guard import bounds_of, with_failures_marked
from manycast.panel import Future, Panel


class AsKnown(Complete):
    """The inner model learns from the covariates' real values, and forecasts from their means."""

    inner: Model
    sources: dict[str, Model]
    """For each past covariate, the model that forecasts it."""

    def capabilities(self, task: Task) -> Capabilities:
        own = self.inner.capabilities(task)
        every = [own, *(source.capabilities(task) for source in self.sources.values())]
        scopes = {able.scope for able in every}
        runtimes = sorted({able.runtime for able in every} - {""})
        if len(runtimes) > 1:
            raise InputError(
                f"`as_known` would run {' and '.join(runtimes)} in one process, which can crash. "
                "Forecast the covariate with another model, such as `smoothing`."
            )
        return replace(
            own,
            scope="joint" if "joint" in scopes else "global" if "global" in scopes else "local",
            slow=any(able.slow for able in every),
            runtime="".join(runtimes),
            vectorised=all(able.vectorised for able in every),
            safe=all(able.safe for able in every),
            together=any(able.together for able in every),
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
        return with_failures_marked(replace(forecast, failures=failures | dict(forecast.failures)))

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        future, _ = self._with_forecasts(history, future)
        return self.inner.drivers(_promoted(history, self.sources), future, rows)

    def _with_forecasts(self, history: Panel, future: Future) -> tuple[Future, dict[int, str]]:
        known, failures = dict(future.known), dict[int, str]()
        for name in sorted(self.sources):
            covariate = _as_target(history, name)
            ahead = self.sources[name].predict(covariate, future)
            known[name] = np.maximum(ahead.mean, bounds_of(covariate, None)[:, :1])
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
