"""Writing a table to a file."""

import re
from pathlib import Path

import pandas as pd

# What a spreadsheet would run as a formula. A plain signed number is harmless.
_FORMULA = re.compile(r"\s*(?![+-]?\d*\.?\d+$)[=+\-@]")


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    table.to_parquet(path, index=False)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that looks like a formula gains a leading apostrophe."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(["object", "string", "category"]):
        if risky := {
            value: _as_text(value) for value in table[name].unique() if _is_formula(value)
        }:
            safe[name] = table[name].astype(object).replace(risky)
    safe.rename(columns=_as_text).to_csv(path, index=False)


def _is_formula(value: object) -> bool:
    return isinstance(value, str) and _FORMULA.match(value) is not None


def _as_text(value: str) -> str:
    return f"'{value}" if _is_formula(value) else value
