"""The target and its logarithm, each less the effect of the known covariates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from manycast import Floats, Future, Ints, Panel, Task, unexplained

# A multiplying effect may pass the range that it had in the history by this share of it.
_REACH = 0.25
# No forecast of a logarithm passes the series' highest by more: a factor of 100.
_MOST_GROWTH = 4.6


@dataclass(frozen=True)
class Space:
    """Some series on one scale, plain or logarithmic, less the effect of known covariates."""

    rows: Ints
    """The series that it suits."""
    history: Panel
    effect: Floats
    """Of the known covariates, as (series, horizon)."""
    logged: bool
    offset: Floats
    """What to add to each series' log-likelihood."""
    ceiling: Floats


def spaces(history: Panel, future: Future, task: Task, points: Ints) -> Iterator[Space]:
    """Effects are learned from all history, of which only the last `points` are then kept."""
    rest, effect = unexplained(history, future, task)
    none = np.zeros(len(history))
    yield Space(np.arange(len(history)), rest.tail(points), effect, False, none, none + np.inf)

    rows = np.flatnonzero(history.reduce(np.fmin, history.values) > 0)
    if not len(rows):
        return
    logs = history.take(rows)
    # About its mean, so that the result does not depend on the units.
    centre = logs.mean(np.log(logs.values))
    logs = replace(logs, values=np.log(logs.values) - logs.spread_out(centre))
    rest, effect = unexplained(logs, future.take(rows), task)
    past = logs.values - rest.values
    low, high = (logs.reduce(pick, past)[:, None] for pick in (np.fmin, np.fmax))
    effect = np.clip(effect, low - _REACH * (high - low), high + _REACH * (high - low))
    read = logs.tail(points[rows])
    jacobian = read.observed * (read.mean(read.values) + centre)
    ceiling = logs.reduce(np.fmax, logs.values) + centre + _MOST_GROWTH
    effect += centre[:, None]
    yield Space(rows, rest.tail(points[rows]), effect, True, -jacobian, ceiling)
