"""Scores that are a ratio of two sums: over everything, by step and by series."""

from typing import NamedTuple

import numpy as np

from manycast.calendar import Ints
from manycast.panel import Floats, ratio

Terms = tuple[Floats, Floats | float]
"""A numerator per point, as (row, horizon), or per row, as (row,); and a denominator that
broadcasts to it. A NaN numerator leaves both out."""


class Split(NamedTuple):
    """One score, three ways. NaN is undefined."""

    overall: float
    by_step: Floats
    by_series: Floats
    """Indexed by `Outcomes.series`, up to the highest."""


def pooled(terms: Terms) -> float:
    top, bottom = _counted(terms)
    return float(ratio(top.sum(), bottom.sum()))


def split(terms: Terms, series: Ints, horizon: int) -> Split:
    top, bottom = _counted(terms)
    by_step = np.full(horizon, np.nan)
    if top.ndim == 2:
        by_step = ratio(top.sum(axis=0), bottom.sum(axis=0))
        top, bottom = top.sum(axis=1), bottom.sum(axis=1)
    by_series = ratio(np.bincount(series, top), np.bincount(series, bottom))
    return Split(float(ratio(top.sum(), bottom.sum())), by_step, by_series)


def _counted(terms: Terms) -> tuple[Floats, Floats]:
    top, bottom = terms
    absent = np.isnan(top)
    return np.where(absent, 0.0, top), np.where(absent, 0.0, bottom)
