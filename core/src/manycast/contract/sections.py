"""Parts of a spec that plugins own, and that add tables to a finished run."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from manycast.contract.options import Options

Bench = TypeVar("Bench")


class Section(Options, Generic[Bench]):
    """A key of the spec that a plugin owns. Its one pydantic field bears that key's name.

    Its methods get a `manycast.Workbench`, which is the type's parameter.
    """

    at_predict: ClassVar[bool] = False
    """Whether `predict` applies it too. `bench.run` then holds the newer forecast."""

    def inputs(self) -> Sequence[str]:
        """Name the files that it reads, relative to the spec, so that nothing replaces them."""
        return ()

    def check(self, bench: Bench) -> Any:
        """Raise `InputError` if it cannot work on this data. This runs before any fit.

        It may return what a saved run is to keep under its key, such as the entries of a file.
        """

    def backtest(self, bench: Bench) -> tuple[pd.DataFrame, Sequence[str]] | None:
        """Optionally score itself on `bench.run.backtest`: the table `KEY_backtest`, and notes."""

    def adjust(self, bench: Bench) -> Any:
        """Optionally return `bench.run` with another forecast, which all `results` then see."""

    @abstractmethod
    def results(self, bench: Bench) -> tuple[pd.DataFrame, Sequence[str]]:
        """Make a table, which is `run.KEY` and is saved as `KEY.parquet`; and any notes."""


Sections = Mapping[str, Section[Any]]
"""A spec's sections, validated, by their keys."""
