"""The wrapper that lets a local model stand where a global one is expected."""

import numpy as np

from manycast.contract.errors import reason_of
from manycast.contract.forecast import Forecast
from manycast.contract.future import Future
from manycast.contract.models import DirectModel, Model, Task
from manycast.contract.panel import Panel


class Refitted(DirectModel):
    """Fits afresh on whichever series it is asked about. One that raises fails alone."""

    inner: Model

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        try:
            return self.inner.fit(history, task).predict(history, future)
        except MemoryError:
            raise
        except Exception as error:
            if len(history) == 1:
                return Forecast.failed(1, future.horizon, reason_of(error))
        halves = [
            (rows, self.forecast(history.take(rows), future.take(rows), task))
            for rows in np.array_split(np.arange(len(history)), 2)
        ]
        return Forecast.assemble(len(history), future.horizon, halves)
