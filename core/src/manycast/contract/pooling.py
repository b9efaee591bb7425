"""Scores that are a ratio of two sums: over everything, by step and by series."""

from typing import NamedTuple

import numpy as np

from manycast.contract.calendar import Ints
from manycast.contract.panel import Floats, ratio

Terms = tuple[Floats, Floats | float]
"""A numerator per point, as (row, horizon), or per row, as (row,); and a denominator that
broadcasts to it. A NaN numerator leaves both out."""


class Split(NamedTuple):
    """One score overall, by step as (horizon,) and by series as (series,). NaN is undefined."""

    overall: float
    by_step: Floats
    by_series: Floats
    """Indexed by `Outcomes.series`, up to the highest."""


def pooled(terms: Terms) -> float:
    """Divide the sum of the numerators by the sum of the denominators.

    >>> pooled((np.array([[1.0, 3.0, np.nan]]), 1))
    2.0
    """
    top, bottom = _counted(terms)
    return float(ratio(top.sum(), bottom.sum()))


def split(terms: Terms, series: Ints, horizon: int) -> Split:
    """Compute the ratio overall, by step and by series. `series` gives each row's, as (row,).

    If the numerators are per row, the ratios by step are NaN.
    """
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
