"""Categorical covariates: codes that mean the same at every call, and 0/1 columns."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from manycast.contract.forecast import Future
from manycast.contract.panel import Columns, Floats, Panel

Vocabulary = Mapping[str, tuple[str, ...]]


def vocabulary_of(history: Panel) -> dict[str, tuple[str, ...]]:
    """The labels that occur in the history, so that later rows cannot shift their codes."""
    columns = {**history.known, **history.past, **history.static}
    return {
        name: labels_in(columns[name], labels)
        for name, labels in history.categories.items()
        if name in columns
    }


def labels_in(codes: Floats, labels: tuple[str, ...]) -> tuple[str, ...]:
    """Return the labels whose codes occur in a column, sorted."""
    used = np.flatnonzero(np.bincount(codes[~np.isnan(codes)].astype(np.int64)))
    return tuple(sorted(labels[code] for code in used))


def recoded(history: Panel, future: Future, vocabulary: Vocabulary) -> tuple[Panel, Future]:
    """Codes that index `vocabulary`. A label that it lacks becomes NaN.

    A column that it lacks is left out: a plugin may derive more than when the run was saved.
    """

    def recode(name: str, codes: Floats) -> Columns:
        if name not in vocabulary:
            return {}
        index = {label: code for code, label in enumerate(vocabulary[name])}
        table = [index.get(label, np.nan) for label in history.categories[name]]
        return {name: np.append(table, np.nan)[np.nan_to_num(codes, nan=-1).astype(np.int64)]}

    return _mapped(history, future, recode, vocabulary)


def one_hot(history: Panel, future: Future) -> tuple[Panel, Future]:
    """A 0/1 column named `column=label` for each label. A missing one is all zeros."""

    def expand(name: str, codes: Floats) -> Columns:
        labels = enumerate(history.categories[name])
        return {f"{name}={label}": (codes == code).astype(np.float64) for code, label in labels}

    return _mapped(history, future, expand, {})


def _mapped(
    history: Panel, future: Future, change: Callable[[str, Floats], Columns], after: Vocabulary
) -> tuple[Panel, Future]:
    def apply(columns: Columns) -> Columns:
        result: dict[str, Floats] = {}
        for name, column in columns.items():
            result |= change(name, column) if name in history.categories else {name: column}
        return result

    known, past, static = map(apply, (history.known, history.past, history.static))
    changed = replace(history, known=known, past=past, static=static, categories=after)
    return changed, replace(future, known=apply(future.known))
