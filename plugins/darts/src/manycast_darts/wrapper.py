"""The one wrapper. Its families are `Local`, `Regression` and `Neural`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar

from pydantic import Field

from manycast import Model, Task

Estimator = Any
"""An instance of one of the library's classes."""
Share = Annotated[float, Field(gt=0, le=1)]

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
        from darts import models

        return getattr(models, type(self).__name__)(**arguments)

    def beyond(self, family: type[Wrapper]) -> dict[str, Any]:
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
def environment_kept() -> Iterator[None]:
    """Undo the environment variables that Lightning, torch and Stan set."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update({k: v for k, v in before.items() if os.environ.get(k) != v})
