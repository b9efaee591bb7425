"""What the learners that boost trees share: their options, their loss and their pace."""

from __future__ import annotations

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from importlib import import_module
from pkgutil import resolve_name
from sys import modules, platform
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict, PositiveInt, model_validator

from manycast import (
    Capabilities,
    Floats,
    InputError,
    ManycastError,
    Panel,
    Task,
    contained,
    suggest,
)
from manycast_tabular.counts import mostly_counts, plentiful_counts
from manycast_tabular.learner import Goal, Learner, Table
from manycast_tabular.model import TabularModel

Value = bool | int | float | str

# A rough fit takes up to this many times fewer, longer steps.
QUICK_FIT_SPEEDUP = 3
_FASTEST_RATE = 1 / 3
_TREES = 300
# Sparse counts are mostly noise, so they gain more from further rows than from further trees.
_SPARSE_TREES, _SPARSE_RATE, _SPARSE_ROWS = 100, 0.14, 300_000
_LONG = 500
# Times the median, so that a few huge series cannot rule alone.
_MOST_WEIGHT = 20
_RATE_OBJECTIVES = ("poisson", "tweedie")
# LightGBM joins its parameters with spaces, so a freer value could smuggle in another parameter.
_WORD = re.compile(r"[\w.+-]+", re.ASCII)
_OPENMP = {
    "darwin": "Run `brew install libomp`.",
    "win32": "Install Microsoft's Visual C++ Redistributable.",
}


class LibraryError(ManycastError, ImportError):
    """A boosting library is installed, and cannot be loaded on this machine."""


def imported(name: str) -> ModuleType:
    """Import a boosting library, only in the process that uses it and never beside torch."""
    try:
        with nullcontext() if name in modules else contained():
            return import_module(name)
    except Exception as error:  # OSError from LightGBM, and XGBoost's own
        problem = f"{name} cannot be imported: {str(error).strip().partition(chr(10))[0]}"
        if re.search("lib[gi]?omp|vcomp|OpenMP", str(error)):
            problem = f"{name} needs the OpenMP runtime, which is missing. " + _OPENMP.get(
                platform, "Install it, as with `apt install libgomp1`."
            )
        raise LibraryError(problem) from error


@dataclass(frozen=True)
class Library:
    """A boosting library, and which of its own parameters a spec may set."""

    name: str
    error: str
    """What it raises for a bad parameter, as `module:name`."""
    trees: str
    """Its main name for the number of trees."""
    tunable: frozenset[str]
    """Main names. Anything else, a later version's additions included, is refused."""
    spellings: Mapping[str, str]
    """The main name of each alias, and of each parameter that is known but not tunable."""
    set_elsewhere: Mapping[str, str] = field(default_factory=dict)
    """Advice for those that the spec sets in another way."""

    @property
    def allowed(self) -> dict[str, str]:
        """The main name of every key that a spec may set, aliases included."""
        aliases = {key: name for key, name in self.spellings.items() if name in self.tunable}
        return {name: name for name in sorted(self.tunable)} | aliases

    def canonical(self, given: Mapping[str, object], options: Iterable[str]) -> dict[str, Value]:
        """The parameters under their main names. Raises `ValueError` for one not allowed."""
        names = {name: name for name in (*self.tunable, *self.set_elsewhere)} | {**self.spellings}
        parameters: dict[str, Value] = {}
        for key, value in given.items():
            name = names.get(key)
            if name is None:
                choices = [*options, *self.allowed]
                raise ValueError(f"unknown key {key!r}. {suggest(key, choices)}")
            if name not in self.tunable:
                advice = self.set_elsewhere.get(
                    name, "only those that shape the trees can be; remove it"
                )
                raise ValueError(f"{self.name}'s {key!r} cannot be set here: {advice}.")
            if name in parameters:
                raise ValueError(f"{key!r} sets {self.name}'s {name!r} a second time; keep one.")
            parameters[name] = _checked(key, value)
        return parameters


@dataclass(frozen=True)
class BoostingLearner:
    """The settings that every library's learner takes. A subclass adds `fit`."""

    objective: str
    """The model's `objective` option."""
    parameters: Mapping[str, Value]
    """Those that replace the defaults, by their main names, with the number of trees among them."""
    seed: int
    threads: int


def _list_parameters(schema: dict[str, Any], model: type[Any]) -> None:
    """Tell editors, through the JSON Schema, which keys the model passes to its library."""
    for key, name in model.library.allowed.items():
        about = f"{model.library.name}'s parameter `{name}`."
        parameter = {"type": ["number", "boolean", "string"], "description": about}
        schema["properties"].setdefault(key, parameter)
    schema["additionalProperties"] = False


class BoostedModel(TabularModel):
    """The base of gradient-boosted models. Unknown keys go to the subclass's library."""

    model_config = ConfigDict(extra="allow", json_schema_extra=_list_parameters)
    library: ClassVar[Library]
    closer_fit: ClassVar[Mapping[str, Value]]
    """The defaults for long series, which hold more pattern for their noise."""

    trees: PositiveInt | None = None
    """How many trees to grow. The default is 300, or 100 for a million points of sparse counts."""
    objective: str = "auto"

    @abstractmethod
    def boosting(self, parameters: Mapping[str, Value], seed: int, threads: int) -> Learner:
        """The learner. `parameters` are by their main names, the number of trees among them."""

    @model_validator(mode="after")
    def _check_trees(self) -> Self:
        trees = self._parameters()[self.library.trees]
        if type(trees) is not int or trees < 1:
            raise ValueError(f"the number of trees must be a whole number above 0; got {trees!r}.")
        return self

    def rates(self) -> bool | None:
        return None if self.objective == "auto" else self.objective in _RATE_OBJECTIVES

    def capabilities(self, task: Task) -> Capabilities:
        return replace(super().capabilities(task), runtime=self.library.name.lower())

    def learner(self, history: Panel, task: Task) -> Learner:
        parameters = self._parameters()
        if len(history) and np.median(history.observed) >= _LONG and not mostly_counts(history):
            parameters = {**self.closer_fit, **parameters}
        if self.trees is None and not self.model_extra and plentiful_counts(history):
            parameters = {self.library.trees: _SPARSE_TREES, "learning_rate": _SPARSE_RATE}
        return self.boosting(parameters, task.seed, task.threads)

    def most_rows(self, history: Panel) -> int:
        return _SPARSE_ROWS if plentiful_counts(history) else super().most_rows(history)

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        imported(self.library.name.lower())
        if not self.model_extra:
            return
        # Only the library knows every limit on its parameters, so let it grow one small tree.
        values = np.arange(64.0)
        table = Table(values[:, None].astype(np.float32), ("step",), ("number",))
        trial = self.boosting(self._parameters() | {self.library.trees: 1}, 0, 1)
        try:
            trial.fit(table, values, "rate" if self.rates() else "centre")
        except resolve_name(self.library.error) as error:
            given = ", ".join(f"{key}: {value}" for key, value in self.model_extra.items())
            raise InputError(f"{self.library.name} refuses {{{given}}}. {_gist(error)}.") from None

    def _parameters(self) -> dict[str, Value]:
        library = self.library
        given = library.canonical(self.model_extra or {}, type(self).model_fields)
        if library.trees in given and self.trees:
            raise ValueError(
                f"`trees` sets {library.name}'s {library.trees!r} a second time; keep one."
            )
        return {library.trees: self.trees or _TREES} | given


def objective_for(goal: Goal, objective: str) -> str:
    """The loss for a centre, a rate or a chance: the model's own, if it is one for that goal."""
    if goal == "chance":
        return "binary"
    if goal == "rate":
        return "poisson" if objective in ("auto", "huber") else objective
    return "huber" if objective in ("auto", *_RATE_OBJECTIVES) else objective


def positive(label: Floats) -> Floats:
    """Return a label fit for a loss with a log link, which cannot start from all zeros."""
    return label if label.any() else label + 1e-9


def weights_of(table: Table) -> Floats | None:
    """Return a weight per row by its exposure, as the counts' likelihood has it, or None."""
    if table.exposure is None or table.exposure.min() == table.exposure.max():
        return None
    weights = np.minimum(table.exposure, _MOST_WEIGHT * np.median(table.exposure))
    return np.asarray(weights / weights.mean())


def huber_gradients(error: Floats, width: float) -> tuple[Floats, Floats]:
    """Huber's loss, by reweighted least squares: the gradient and the weight of each row.

    The libraries' own move a leaf by at most `width` times the learning rate, so they never reach
    a large promotion or the far end of a steep trend. These weights close any distance.
    """
    weight = width / np.maximum(np.abs(error), width)
    return error * weight, weight


def huber_objective(label: Floats, width: float) -> Callable[[Floats, Any], tuple[Floats, Floats]]:
    """Return Huber's loss as a custom objective, in the form that LightGBM and XGBoost call."""
    return lambda predicted, _: huber_gradients(predicted - label, width)


def quick_fit_params(learning_rate: float, trees: int) -> tuple[float, int]:
    """Return a higher learning rate and fewer trees, for a quick, rough fit."""
    if not 0 < learning_rate < _FASTEST_RATE:
        return learning_rate, trees
    speedup = min(QUICK_FIT_SPEEDUP, _FASTEST_RATE / learning_rate)
    return learning_rate * speedup, math.ceil(trees / speedup)


def leaf_rows(rows: int) -> int:
    """Return the fewest rows in a leaf. A fixed number would leave a short series no split."""
    return int(np.clip(rows // 50, 2, 50))


def big_leaf_rows(rows: int) -> int:
    """Return the fewest rows in a leaf for models of errors, which small leaves understate."""
    return int(np.clip(rows // 10, 60, 200))


def _checked(key: str, value: object) -> Value:
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    if isinstance(value, str) and _WORD.fullmatch(value):
        # YAML reads 1e-3 as text.
        return _checked(key, float(value)) if _is_number(value) else value
    raise ValueError(f"{key!r} must be a number, true, false or one word; got {value!r:.80}.")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _gist(error: Exception) -> str:
    """A library's message, without its stack or its place in the library's source."""
    line = str(error).strip().partition("\n")[0].partition(" at /")[0]
    return re.sub(r"^.*\.(cc|cpp|h):\d+: ", "", line).strip().rstrip(".")
