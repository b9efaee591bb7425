"""The wrapper that runs a model on a transformed target, and undoes that in its forecast."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from manycast.contract.errors import InputError
from manycast.contract.forecast import TOO_SHORT, Forecast, Future
from manycast.contract.models import Capabilities, Fitted, Model, Task
from manycast.contract.panel import Bools, Floats, Ints, Panel
from manycast.contract.transforms import Changed, Transform
from manycast.models.adapt.regression import unexplained
from manycast.models.adapt.wrapper import Complete, Refitted, WrappedFit, adapt_model, check_shape
from manycast.models.baselines import with_naive_quantiles

# For each transform, what it learned of each series, by the series' id.
_Learned = Sequence[dict[str, list[float]]]


class Transformed(Complete):
    """Transforms in order, then the model with all that core supplies to it."""

    inner: Model
    transforms: tuple[Transform, ...]

    def capabilities(self, task: Task) -> Capabilities:
        capabilities = self.inner.capabilities(self.inner_task(task))
        if self._ties_local_series(task):
            capabilities = replace(capabilities, scope="global", vectorised=False)
        # Transformed counts are no longer counts, and an empty series has nothing to undo by.
        together = capabilities.together or any(one.across_series for one in self.transforms)
        shortest = max(capabilities.shortest, 1)
        return replace(capabilities, counts=False, shortest=shortest, together=together, safe=False)

    def inner_task(self, task: Task) -> Task:
        extra = {level for transform in self.transforms for level in transform.levels}
        return replace(task, quantiles=tuple(sorted(extra.union(task.quantiles))))

    def check(self, history: Panel, task: Task) -> None:
        if not history.shared and any(one.across_series for one in self.transforms):
            raise InputError(
                "a transform works across series, so they must share one calendar, and "
                "`origin: own` says that they do not. Remove that transform."
            )
        chain = self.forward(history, Future.none(history), task)
        if not len(chain.rows):
            raise InputError(
                f"no series is left after its transforms ({history.name(min(chain.failures))}: "
                f"{chain.failures[min(chain.failures)]}). Change or remove them."
            )
        try:
            self.inner.check(chain.history, self.inner_task(task))
        except InputError as error:
            raise InputError(f"after its transforms, {error}") from None

    def fit(self, history: Panel, task: Task) -> Fitted:
        chain = self.forward(history, Future.none(history), task)
        inner = self._supplied(task)
        fitted = inner.fit(chain.history, self.inner_task(task)) if len(chain.rows) else None
        return _Fitted(fitted, self, chain.learned, task)

    def load(self, folder: Path, task: Task) -> Fitted:
        fitted = None
        saved = json.loads((folder / "transforms.json").read_bytes())
        if saved["fitted"]:
            fitted = self._supplied(task).load(folder / "model", self.inner_task(task))
        return _Fitted(fitted, self, saved["learned"], task)

    def forward(
        self, history: Panel, future: Future, task: Task, learned: _Learned | None = None
    ) -> _Chain:
        """Apply the transforms. A series that one of them fails goes no further."""
        task = self.inner_task(task)
        capabilities = self.inner.capabilities(task)
        chain = _Chain(history, future, np.arange(len(history)), {}, [], [])
        chain.keep(history.observed > 0)
        for index, transform in enumerate(self.transforms):
            if not len(chain.rows):
                chain.learned.append({})
                continue
            numbers = _numbers(transform, chain.history, task, learned[index] if learned else {})
            chain.learned.append(dict(zip(chain.history.ids, numbers.tolist(), strict=True)))
            changed = transform.apply(chain.history, chain.future, task, numbers)
            chain.add(changed, capabilities.known)
        chain.keep(chain.history.observed >= capabilities.shortest)
        return chain

    def _ties_local_series(self, task: Task) -> bool:
        local = self.inner.capabilities(self.inner_task(task)).scope == "local"
        return local and any(transform.across_series for transform in self.transforms)

    def _supplied(self, task: Task) -> Model:
        model = adapt_model(self.inner, self.inner_task(task))
        return Refitted(inner=model) if self._ties_local_series(task) else model


@dataclass
class _Chain:
    """The series that are left after some transforms, and the way back."""

    history: Panel
    future: Future
    rows: Ints
    """Where they stood at the start."""
    failures: dict[int, str]
    steps: list[tuple[Ints, Changed]]
    learned: list[dict[str, list[float]]]

    def add(self, changed: Changed, takes_known: bool) -> None:
        self.steps.append((self.rows, changed))
        self.failures |= {int(self.rows[row]): why for row, why in changed.failures.items()}
        history = replace(self.history, values=changed.values)
        if changed.explained and not takes_known:
            history, self.future = replace(history, known={}), replace(self.future, known={})
        # What a transform leaves unknown at the start would otherwise be filled in with guesses.
        ages = np.where(np.isnan(history.values), 0, history.steps_to_origin() + 1)
        self.history = history.tail(history.reduce(np.maximum, ages, 0).astype(np.int64))
        self.keep((history.observed > 0) & ~np.isin(self.rows, list(self.failures)))

    def keep(self, usable: Bools) -> None:
        self.failures = dict.fromkeys(self.rows[~usable].tolist(), TOO_SHORT) | self.failures
        kept = np.flatnonzero(usable)
        self.rows = self.rows[kept]
        self.history, self.future = self.history.take(kept), self.future.take(kept)


def _numbers(
    transform: Transform, history: Panel, task: Task, earlier: dict[str, list[float]]
) -> Floats:
    """What was learned at the fit, and for other series what can be learned now."""
    new = np.flatnonzero([name not in earlier for name in history.ids])
    if len(new):
        part = history.take(new)
        earlier = earlier | dict(zip(part.ids, transform.learn(part, task).tolist(), strict=True))
    return np.array([earlier[name] for name in history.ids], np.float64)


@dataclass(frozen=True)
class _Fitted(WrappedFit):
    model: Transformed
    learned: _Learned
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        task, horizon = self.model.inner_task(self.task), future.horizon
        chain = self.model.forward(history, future, self.task, self.learned)
        if self.inner is None or not len(chain.rows):
            failed = Forecast.failed(len(history), horizon, TOO_SHORT)
            return replace(failed, failures=dict(failed.failures) | chain.failures)

        forecast, rows = self.inner.predict(chain.history, chain.future), chain.rows
        failures = chain.failures | {int(rows[row]): why for row, why in forecast.failures.items()}
        if forecast.quantiles is None:
            # Even the mean cannot be undone without some idea of the spread.
            rest, _ = unexplained(chain.history, chain.future, task)
            forecast = with_naive_quantiles(forecast, rest, task)
        forecast = replace(forecast, quantiles=np.sort(forecast.bands, axis=-1))
        for before, changed in reversed(chain.steps):
            places = np.searchsorted(before, rows)
            forecast = changed.undo(Forecast.assemble(len(before), horizon, [(places, forecast)]))
            check_shape(forecast, len(before), task)
            rows = before
        whole = Forecast.assemble(len(history), horizon, [(rows, forecast)])
        wanted = np.searchsorted(task.quantiles, self.task.quantiles)
        return replace(whole, quantiles=whole.bands[..., wanted], failures=failures)

    def save(self, folder: Path) -> None:
        saved = {"learned": self.learned, "fitted": self.inner is not None}
        (folder / "transforms.json").write_text(json.dumps(saved))
        if self.inner is not None:
            (folder / "model").mkdir()
            self.inner.save(folder / "model")
