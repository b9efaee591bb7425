"""Parts of a spec that plugins own, and that add tables to a finished run."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

import pandas as pd

from manycast.contract.options import Options

Bench = TypeVar("Bench")


class Section(Options, Generic[Bench]):
    """A key of the spec that a plugin owns. Its one pydantic field bears that key's name.

    Its methods get a `manycast.Workbench`, which is the type's parameter.
    """

    def inputs(self) -> Sequence[str]:
        """Name the files that it reads, relative to the spec, so that nothing replaces them."""
        return ()

    def check(self, bench: Bench) -> None:
        """Raise `InputError` if it cannot work on this data. This runs before any fit."""

    @abstractmethod
    def results(self, bench: Bench) -> tuple[pd.DataFrame, Sequence[str]]:
        """Make a table, which is `run.KEY` and is saved as `KEY.parquet`; and any notes."""
