"""Drivers for a model that gives none: what its mean does as known covariates are switched on."""

from dataclasses import replace

import numpy as np

from manycast import OWN_PAST, Drivers, Fitted, Floats, Future, Ints, Panel


def covariate_ablation(fitted: Fitted, history: Panel, future: Future, rows: Ints) -> Drivers:
    """Each covariate's effect against its ordinary value, and the mean with all at theirs.

    They go on one by one, in order and then in reverse, so that any two share their interaction.
    """
    ordinary = {name: _ordinary(history, future, name) for name in future.known}
    names = [
        name
        for name in sorted(ordinary)
        if not np.array_equal(ordinary[name][rows], future.known[name][rows], equal_nan=True)
    ]

    def mean_with(on: list[str]) -> Floats:
        off = {name: ordinary[name] for name in names if name not in on}
        return fitted.predict(history, replace(future, known={**future.known, **off})).mean[rows]

    start = mean_with([])
    end = mean_with(names) if names else start
    drivers = {OWN_PAST: start} | {("covariate", name): np.zeros_like(start) for name in ordinary}
    for order in (names, names[::-1]):
        path = [start, *(mean_with(order[:count]) for count in range(1, len(order))), end]
        for name, step in zip(order, np.diff(path, axis=0), strict=False):
            drivers["covariate", name] += step / 2
    return drivers if np.isfinite(list(drivers.values())).all() else {}


def _ordinary(history: Panel, future: Future, name: str) -> Floats:
    """Each series' median, or commonest label, at every step. One with none keeps its plan."""
    values = future.known[name].copy()
    for index in range(len(history)):
        column = history.known[name][history.span(index)]
        if not len(seen := column[~np.isnan(column)]):
            continue
        is_label = name in history.categories
        values[index] = np.bincount(seen.astype(np.int64)).argmax() if is_label else np.median(seen)
    return values
