"""Filling the gaps of a table from its factors."""

from typing import Any

import numpy as np
import pandas as pd

from manycast import InputError, Task, Workbench, configure
from manycast_trmf.factorisation import Factorisation
from manycast_trmf.model import SHORTEST, TRMF
from manycast_trmf.selection import filling_error


def fill(bench: Workbench, **options: Any) -> pd.DataFrame:
    """Fill the gaps in the data that `manycast.read` returned. `options` are those of `trmf`.

    The table has the id and time columns, `actual`, and `filled`, which is `actual` wherever that
    is known. An estimate stays within the range of its series' own values.
    """
    history, spec = bench.history, bench.spec
    longest = int(history.lengths.max())
    if longest < SHORTEST:
        raise InputError(f"trmf: it needs {SHORTEST} steps and the longest series has {longest}.")
    model = configure(TRMF, {"history": longest} | options, "trmf")
    task = Task(spec.horizon, seasons=spec.data.seasons or (1,), seed=spec.seed)
    model.check(history, task)
    steps = model.steps(history, task)
    values = history.last(steps)
    inside = np.arange(steps) >= steps - history.lengths[:, None]
    if (gaps := np.isnan(values) & inside).any():
        settings = model.settings(values, task, lambda some: filling_error(some, task.seed))
        estimate = Factorisation.of(values, settings).fitted()
        low, high = (edge.reduce(values, axis=1)[:, None] for edge in (np.fmin, np.fmax))
        values = np.where(gaps, estimate.clip(low, high), values)
    return bench.actuals(steps).assign(filled=values[inside])
