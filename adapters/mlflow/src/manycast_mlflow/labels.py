"""Labels such as `007` and `NA`, which become other labels where a table's types are guessed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from manycast import InputError, Run, label

Spellings = Mapping[float, list[str]]
"""Each number that some label would be changed to, with all the labels that read as it."""
# The likely ids among the words that `pandas.read_csv` takes for an empty cell.
_READ_AS_EMPTY = {"NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan"}


def fragile_labels(run: Run) -> dict[str, Spellings]:
    """Find the columns of ids, categories or `where` with a label that changes as a number."""
    filters = {name: _listed(wanted) for name, wanted in run.spec.data.where.items()}
    ids = {name: run.series[name].dropna().unique() for name in run.spec.data.id or ()}
    columns: dict[str, Iterable[object]] = {**filters, **run.trained.vocabulary, **ids}
    return {name: found for name, values in columns.items() if (found := _spellings(values))}


def with_labels_restored(
    table: pd.DataFrame, fragile: Mapping[str, Spellings], ids: Collection[str]
) -> pd.DataFrame:
    """Give numbers back the spelling that they had in the run, or raise `InputError` if in doubt.

    An id is always in doubt, since 7 may be a new series beside `007`.
    """
    for name in (name for name in fragile if list(table).count(name) == 1):
        restored = {}
        for number in (one for one in table[name].dropna().unique() if one in fragile[name]):
            texts = fragile[name][number]
            if name in ids or len(texts) > 1:
                raise InputError(
                    f"Column {name!r} has the number {label(number)}, where the run has the text "
                    f"{' and '.join(map(repr, texts))}. Send it as text, in quotes in JSON."
                )
            restored[number] = texts[0]
        if restored:
            column = table[name].astype(object)
            table = table.assign(**{name: column.mask(column.isin(restored), column.map(restored))})
    return table


def refuse_emptied_ids(table: pd.DataFrame, run: Run) -> None:
    """Raise `InputError` for an empty id that may have been one of the run's, such as `NA`."""
    for name in run.spec.data.id or ():
        if name in table and table[name].isna().to_numpy().any():
            known = set(run.series[name].dropna())
            if "" not in known and (words := sorted(known & _READ_AS_EMPTY)):
                raise InputError(
                    f"Column {name!r} has an empty cell, which is how the run's id {words[0]!r} is "
                    "read from CSV. Send the table as JSON, with an id in every row."
                )


def _listed(wanted: object) -> list[object]:
    values = wanted.get("not") if isinstance(wanted, Mapping) else wanted
    return list(values) if isinstance(values, list | tuple) else [values]


def _spellings(values: Iterable[object]) -> Spellings:
    texts = pd.Series(sorted(one for one in values if isinstance(one, str)), dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce").dropna()
    found = defaultdict(list)
    for text, number in zip(texts[numbers.index], numbers.tolist(), strict=True):
        # As a float, a long whole number would lose its last digits.
        found[int(text) if text.isdecimal() else number].append(text)
    return {number: own for number, own in found.items() if own != [label(number)]}
