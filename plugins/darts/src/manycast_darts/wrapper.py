"""The one wrapper. Its families are `Local`, `Regression` and `Neural`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar

from pydantic import Field

from manycast import Model, Task, contained

Estimator = Any
"""An instance of one of the library's classes."""
Share = Annotated[float, Field(gt=0, le=1)]

# Those that log on import are named in full, since they do not exist before it.
_LOGGERS = """
    cmdstanpy darts darts.models lightning lightning_fabric prophet prophet.plot pytorch_lightning
"""
# Torch has no `MemoryError`, which is what stops a run in place of a fallback.
_NO_MEMORY = re.compile("DefaultCPUAllocator|out of memory")
_WITHHELD = {
    "add_encoders": "give such columns under `data.known`",
    "n_epochs": "`max_steps` sets the length of training",
    "n_jobs": "`executor` grants the threads",
    "optimizer_kwargs": "use `learning_rate` and `weight_decay`",
    "output_chunk_length": "it is the spec's `horizon`",
    "pl_trainer_kwargs": "use `device`, `max_steps` and `patience`",
    "quantiles": "they are set at the top of the spec",
    "random_state": "it is the spec's `seed`",
}


class Wrapper(Model):
    """A Darts model. Each concrete class bears the name of the library's class.

    The library is imported only to fit or forecast, so checking a spec never loads torch.
    """

    extra: ClassVar[str] = ""
    packages: ClassVar[tuple[str, ...]] = ()
    """What it imports from that extra."""
    withheld: ClassVar[Mapping[str, str]] = _WITHHELD

    def build(self, **arguments: Any) -> Estimator:
        # Apart, so that the warning filters that an import adds are gone before the fit.
        with library_contained():
            from darts import models

            kind = getattr(models, type(self).__name__)
        return kind(**arguments)

    def beyond(self, family: type[Any]) -> dict[str, Any]:
        """The options that a model adds to its family's. They bear the library's names."""
        return self.model_dump(exclude=set(family.model_fields))


def time_series(values: Any, names: list[str] | None = None) -> Any:
    """Values on integer time from 0, so that no calendar or id reaches the library."""
    from darts import TimeSeries

    return TimeSeries.from_values(values, columns=names)


def seed_of(task: Task) -> int:
    """The task's seed, within the range that every backend takes."""
    return task.seed % 2**31


@contextmanager
def library_contained() -> Iterator[None]:
    """Keep the seeds, variables and log lines of Darts, Lightning and Stan from the program."""
    try:
        with contained(*_LOGGERS.split()):
            yield
    except RuntimeError as error:
        if _NO_MEMORY.search(str(error)):
            raise MemoryError from error
        raise
