"""What reading a table turns up. Problems are gathered, so that all can be mended at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from manycast.contract.errors import InputError, listing

_MOST_SHOWN = 30


@dataclass
class ValidationReport:
    """The notes and the problems that reading a table has found so far."""

    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    decimal: str | None = None
    """The decimal mark of numbers that were not plain, which a run keeps for newer tables."""
    ids_guessed: bool = False
    """Whether the spec left the id columns to be worked out."""

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record an `InputError` as a problem, and go on after the block."""
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))

    def refuse(self) -> None:
        """Raise one `InputError` that lists the problems, if there are any."""
        problems = list(dict.fromkeys(self.problems))
        if len(problems) == 1:
            raise InputError(problems[0])
        if problems:
            more = len(problems) - _MOST_SHOWN
            lines = problems[:_MOST_SHOWN] + ([f"And {more:,} more."] if more > 0 else [])
            raise InputError("\n- ".join([f"There are {len(problems):,} problems:", *lines]))


def rows_of(table: pd.DataFrame | pd.Series[Any], positions: Any) -> str:
    """Name rows by the numbers that the user sees: `rows 7, 9`, or `data row 6` of a frame."""
    numbers = np.unique(table.index[positions])
    noun = "row" if table.attrs.get("numbered") else "data row"
    shown = listing([*map(str, numbers[:5]), *[""] * (len(numbers) - 5)], 5)
    return f"{noun}{'s' * (len(numbers) > 1)} {shown}{table.attrs.get('of', '')}"
