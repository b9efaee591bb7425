"""One of a run's fitted models, opened on some data so that a plugin can question it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from manycast.contract.executors import Work
from manycast.contract.forecast import Forecast
from manycast.contract.panel import Floats, Ints
from manycast.engine import tier_tables
from manycast.engine.base_models import SavedModel
from manycast.engine.jobs import Answer, Job, Question
from manycast.engine.plan import Node, Plan
from manycast.engine.predict import PredictResult
from manycast.engine.requests import requests_for


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model behind the delivered forecast. Rows are those of the workbench's history."""

    node: Node
    """Its `name`, `members`, `fallback` and `capabilities`."""
    _saved: SavedModel
    _result: PredictResult
    _plan: Plan

    def forecast(self, rows: Ints, finished: bool = True) -> Forecast:
        """Return its forecast, or the one before calibration, fallback and bounds."""
        own = self._result.models[self.node.name]
        places = np.searchsorted(self._result.origin.rows, rows)
        return (own.forecast if finished else own.uncalibrated).take(places)

    def reconciled_mean(self, rows: Ints) -> Floats:
        """Return its mean after any reconciling, which only the delivered model undergoes."""
        if not self._result.tiers or self.node.name != self._plan.delivered:
            return self.forecast(rows).mean
        shown, forecast = tier_tables.delivered(self._result.tiers)
        return shown.spread(forecast.mean)[rows]

    def ask(self, question: Question[Answer], rows: Ints) -> Iterator[tuple[Ints, Answer]]:
        """Call `question(fitted, history, future, rows)` on each fit that forecasts these series.

        `rows` ascend, and none has stopped. Yield the positions in `rows` that each call covered,
        with its answer. The question may be pickled for a worker.
        """
        node, origin, capabilities = self.node, self._result.origin, self.node.capabilities
        places = np.searchsorted(origin.rows, rows)
        if node.members:
            forecasts = {name: self._result.models[name].forecast for name in node.members}
            future, fit = replace(origin.future, forecasts=forecasts), self._saved.parts[0]
            job = Job(node.factory, origin.task, origin.history, future, fit, False)
            yield np.arange(len(rows)), job.answer(question, places, 1)
            return
        if capabilities.scope == "local":
            origin, places = origin.narrowed(places), np.arange(len(places))
        works, covered = [], []
        for request in requests_for(node, origin, self._saved.parts, False, False):
            if len(asked := np.flatnonzero(np.isin(request.rows, places))):
                # Through the executor, which keeps two runtimes out of one process.
                call = partial(request.job().answer, question, asked)
                works.append(Work(call, runtime=capabilities.runtime, safe=capabilities.safe))
                covered.append(np.searchsorted(places, request.rows[asked]))
        for index, answer in self._plan.executor.run(works):
            yield covered[index], answer
