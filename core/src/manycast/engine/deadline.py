"""The clock of `time_limit`. Times are those of `time.monotonic`."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from manycast.contract.executors import Executor, Result, Stoppable, Work
from manycast.contract.keeping import IMPORTED_AT
from manycast.engine.plan import Plan

# What follows the fits, in seconds on one core, with a margin: stopping workers and exiting; each
# number that is settled, scored and saved; each that an ensemble weighs in learning its weights.
_FIXED, _PER_NUMBER, _PER_WEIGHED = 0.7, 4e-7, 6e-7
# Likewise to reconcile at one origin: in all, and for each point.
_RECONCILING, _PER_RECONCILED = 0.15, 4e-5
_MOST_POINTS_WEIGHED = 100_000
_SPARE = 0.02


def started() -> float:
    """When the run began: now, or for the command, when its process first imported manycast."""
    program = Path(sys.argv[0] if sys.argv else "")
    is_command = program.stem == "manycast" or program.parts[-2:] == ("manycast", "__main__.py")
    return IMPORTED_AT if is_command else time.monotonic()


def last_moment(plan: Plan, start: float, series: Sequence[int], folds: int) -> float | None:
    """When fitting must stop, to leave time for the results. `series` counts each tier's."""
    if plan.spec.time_limit is None:
        return None
    points, width = sum(series) * plan.task.horizon, len(plan.task.quantiles) + 1
    members = sum(len(node.members) for node in plan.nodes.values())
    weighed = sum(min(points * seen, _MOST_POINTS_WEIGHED) for seen in range(folds + 1))
    reserve = _FIXED + width * (
        _PER_NUMBER * points * (folds + 1) * len(plan.nodes) + _PER_WEIGHED * weighed * members
    )
    if plan.reconciler:
        reserve += (folds + 1) * (_RECONCILING + _PER_RECONCILED * series[0] * plan.task.horizon)
    return start + plan.spec.time_limit * (1 - _SPARE) - reserve


def run_until(
    executor: Executor | None, jobs: Sequence[Work[Result]], deadline: float
) -> Iterator[tuple[int, Result]]:
    """The jobs that finish in time. With no executor, they run here."""
    if not jobs or time.monotonic() >= deadline:
        return
    if executor is None:
        for index, job in enumerate(jobs):
            if time.monotonic() < deadline:
                yield index, job.call(1)
    elif isinstance(executor, Stoppable):
        yield from executor.run_until(jobs, deadline)
    else:
        # Its running jobs cannot be stopped, but each can decline to start. They may be on other
        # machines, which share only the time of day.
        end = time.time() + deadline - time.monotonic()
        timed: list[Work[Any]] = [
            replace(job, call=partial(_unless_late, job.call, end)) for job in jobs
        ]
        for index, results in executor.run(timed):
            yield from ((index, result) for result in results)


def _unless_late(call: Callable[[int], Result], end: float, threads: int) -> Any:
    return [call(threads)] if time.time() < end else []
