"""Regressors that are nothing but arrays, and so are saved without pickle."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from manycast import Floats, InputError
from manycast_tabular.learner import Table
from manycast_tabular.network import Scaling
from manycast_tabular.perceptron import Singles


@dataclass(frozen=True, eq=False)
class ArrayRegressor(ABC):
    """A fitted regressor whose fields, after `scaling`, are arrays."""

    scaling: Scaling
    """Turns a table into inputs with no gaps, and gives the label's `shift` and `unit`."""

    layout: ClassVar[dict[str, str]]
    """Each array's type, `float` or `int`, and then the names of its axes."""

    @classmethod
    def load(cls, stem: Path) -> Self:
        """Read what `save` wrote, and refuse arrays that do not fit together."""
        path = stem.with_suffix(".npz")
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                scaling = Scaling.model_validate_json(saved["scaling"].tobytes())
                arrays = {name: saved[name] for name in cls.layout}
            _check_layout(arrays, cls.layout)
            regressor = cls(scaling, **arrays)
            regressor.check()
        except Exception as error:  # NumPy, zipfile and zlib each raise several kinds.
            raise _damaged(path.name, str(error).partition("\n")[0]) from error
        return regressor

    def save(self, stem: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays["scaling"] = np.frombuffer(self.scaling.model_dump_json().encode(), np.uint8)
        np.savez(stem.with_suffix(".npz"), **arrays)

    def inputs(self, table: Table) -> Singles:
        """The table as (row, input)."""
        inputs = self.scaling.inputs(table)
        if inputs.shape[1] != self.width:
            raise _damaged("regressor", f"it takes {self.width} inputs, not {inputs.shape[1]}")
        return inputs

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of inputs."""

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError if the arrays hold values that no fit could have given."""

    @abstractmethod
    def predict(self, table: Table) -> Floats:
        """A value per row, in the label's units."""


def require(condition: object, problem: str) -> None:
    """Raise ValueError with `problem` unless the condition holds."""
    if not condition:
        raise ValueError(problem)


def _check_layout(arrays: dict[str, Any], layout: dict[str, str]) -> None:
    sizes: dict[str, int] = {}
    for name, array in arrays.items():
        kind, *axes = layout[name].split()
        require(array.dtype.kind == kind[0] and array.ndim == len(axes), f"{name} has another type")
        require(np.isfinite(array).all(), f"{name} is not finite")
        for axis, size in zip(axes, array.shape, strict=True):
            require(sizes.setdefault(axis, size) == size, f"{name} has another length")


def _damaged(name: str, problem: str) -> InputError:
    return InputError(f"the saved model's {name} is damaged ({problem}). Run the spec again.")
