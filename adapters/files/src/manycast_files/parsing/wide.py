"""What all wide shapes share, once they are long."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from manycast import (
    Bools,
    DataSpec,
)
from manycast_files.parsing.parts import (
    MAY_NOT_EXIST,
)

Long = tuple[pd.DataFrame, DataSpec]
EMPTY_CELL = "Unnamed: empty cell"
"""A boolean column of the long table, which marks the empty cells of a wide one."""


def empty_cells(table: pd.DataFrame, names: list[str]) -> Bools:
    """Flag the empty cells of some columns, as (row, column)."""
    return (table[names].isna() | table[names].isin([""])).to_numpy()


def timed(long: pd.DataFrame, starts: Any, parts: Any, columns: Sequence[str]) -> pd.DataFrame:
    """With each row's time in one column or two; and without the likes of an empty 30 February."""
    if len(columns) > 1:
        long[columns[0]], long[columns[1]] = starts, parts
    else:
        long[columns[0]] = pd.Series(starts + " " + parts).mask(starts == "").to_numpy()
    return long[~(long[EMPTY_CELL].to_numpy() & np.isin(parts, MAY_NOT_EXIST))]
