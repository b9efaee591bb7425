"""Naming, dividing and printing values, alike in every analysis."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import pandas as pd

Where = Mapping[str, object] | str
"""Some series, as `Catalogue.rows` takes them."""


def own_name(name: str, taken: Container[object]) -> str:
    """Return a column name, behind as many underscores as set it apart from those `taken`."""
    while name in taken:
        name = f"_{name}"
    return name


def beside(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Add our columns to the user's. Where a name is taken, ours gains a leading underscore."""
    table = table.copy()
    for name, column in columns.items():
        table[own_name(name, table)] = column
    return table


def number(value: float, sign: str = "") -> str:
    """Format a number to three digits, or as a whole one from 100 up. `sign` may be `+`."""
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"


def outline(sections: Mapping[str, Sequence[str]]) -> list[str]:
    """Return each section that has lines as a paragraph: its title, then a bullet per line."""
    return [
        "\n".join([f"{title}:", *(f"- {line}" for line in lines)])
        for title, lines in sections.items()
        if lines
    ]
