"""`use: lightgbm`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from lightgbm.basic import LightGBMError
from pydantic import ConfigDict, PositiveInt, model_validator

from manycast import Capabilities, InputError, Panel, Task, sparse_counts
from manycast_lightgbm.learner import Boosting, Trees
from manycast_lightgbm.parameters import Value, canonical
from manycast_tabular.layout import Base
from manycast_tabular.learner import Learner, Regressor, Table
from manycast_tabular.model import TabularModel

_TREES = 300
_LONG = 500
_CLOSER_FIT: dict[str, Value] = {"learning_rate": 0.1, "alpha": 0.5}
_RATE_OBJECTIVES = ("poisson", "tweedie")


class LightGBM(TabularModel):
    """Boosted trees on window features: one model for all series, with covariates.

    Any other key is one of LightGBM's own parameters, such as `num_leaves` or `learning_rate`.
    """

    model_config = ConfigDict(extra="allow")

    trees: PositiveInt = _TREES
    """How many trees to grow."""
    objective: Literal[
        "auto", "huber", "l1", "l2", "regression", "regression_l1", "poisson", "tweedie"
    ] = "auto"
    """The loss. `poisson` and `tweedie` learn the target's ratio to its recent level, and need
    values that are not negative. `auto` is `poisson` if most series are sparse counts, and
    otherwise `huber`."""

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        trees = self._parameters()["num_iterations"]
        if type(trees) is not int or trees < 1:
            raise ValueError(f"the number of trees must be a whole number above 0; got {trees!r}.")
        if self.objective in _RATE_OBJECTIVES and self.base != "auto":
            raise ValueError(f"objective {self.objective!r} has a base of its own; remove `base`.")
        return self

    def capabilities(self, task: Task) -> Capabilities:
        return replace(super().capabilities(task), runtime="lightgbm")

    def learner(self, history: Panel, task: Task) -> Learner:
        parameters = self._parameters()
        # Long series hold more pattern for their noise, and repay a closer fit.
        if len(history) and np.median(history.observed) >= _LONG and not _mostly_counts(history):
            parameters = _CLOSER_FIT | parameters
        return Boosting(self.objective, parameters, task.seed, task.threads)

    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        return Trees.load(stem, task.threads)

    def bases(self, history: Panel) -> Sequence[Base]:
        if self.objective in _RATE_OBJECTIVES:
            self._refuse_negatives(history)
            return ("ratio",)
        if self.objective == self.base == "auto" and _mostly_counts(history):
            return ("ratio",)
        return super().bases(history)

    def check(self, history: Panel, task: Task) -> None:
        rates = self.objective in _RATE_OBJECTIVES
        if rates:
            self._refuse_negatives(history)
        if not self.model_extra:
            return
        # Only LightGBM knows every limit on its parameters, so let it grow one small tree.
        values = np.arange(64.0)
        table = Table(values[:, None].astype(np.float32), ("step",), ("number",))
        trial = Boosting(self.objective, self._parameters() | {"num_iterations": 1}, 0, 1)
        try:
            with _quiet_stderr():
                trial.fit(table, values, "rate" if rates else "centre")
        except LightGBMError as error:
            given = ", ".join(f"{key}: {value}" for key, value in self.model_extra.items())
            reason = str(error).partition(" at /")[0].strip().rstrip(".")
            raise InputError(f"LightGBM refuses {{{given}}}. {reason}.") from None

    def _parameters(self) -> dict[str, Value]:
        given = canonical(self.model_extra or {}, type(self).model_fields)
        if "num_iterations" in given and self.trees != _TREES:
            raise ValueError("`trees` sets LightGBM's 'num_iterations' a second time; keep one.")
        return {"num_iterations": self.trees} | given

    def _refuse_negatives(self, history: Panel) -> None:
        lowest = history.reduce(np.fmin, history.values)
        if (lowest < 0).any():
            first = int(np.argmax(lowest < 0))
            raise InputError(
                f"objective {self.objective!r} needs values that are not negative, but "
                f"{history.name(first)} has {lowest[first]:g}. Remove `objective`, or correct the "
                "data."
            )


def _mostly_counts(history: Panel) -> bool:
    """Whether most series are sparse counts, and a ratio to the level would suit the others."""
    lowest, highest = (history.reduce(pick, history.values) for pick in (np.fmin, np.fmax))
    # Ratios learned from counts are far coarser than the changes of a nearly level series.
    unsuited = (lowest < 0) | ((lowest < highest) & (lowest > 0.99 * highest))
    return bool(2 * sparse_counts(history).sum() > len(history) and not unsuited.any())


@contextmanager
def _quiet_stderr() -> Iterator[None]:
    """LightGBM prints each fatal error from C, as well as raising it."""
    kept = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
