"""A bound on one series' say in a choice that is made for all, such as weights or options.

A near-silent series that takes off has errors thousands of times its scale. Pooled as they are,
they decide the choice, or hide the differences that all the other series show.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from manycast.contract.evaluators import Evaluator, Outcomes
from manycast.contract.forecast import Forecast
from manycast.contract.panel import Floats, ratio
from manycast.models.metrics import MAPE

# A series counts in full while its errors are within this multiple of the upper quartile.
_OUTLYING = 5.0
# A forecast is wild if its error is this multiple of what happened.
_WILD = 2.0


@dataclass(frozen=True, eq=False)
class Bounded:
    """Outcomes on which any loss can be pooled, once the forecasts have been through `shrunk`."""

    outcomes: Outcomes
    kept: Floats
    """Per row: the share of each error that counts."""

    @classmethod
    def of(cls, outcomes: Outcomes, forecasts: Sequence[Forecast], metric: Evaluator) -> Bounded:
        """Outlying series are told by the errors of these `forecasts`."""
        errors = errors_of(outcomes, forecasts)
        scaled = _kept(outcomes, errors, outcomes.scale[:, None], least=1.0)
        scaled[np.isnan(outcomes.scale)] = 0
        # Under a loss in the target's units a large series rightly counts for more, so there the
        # errors shrink only if they are outlying both for the series and among the series.
        kept = np.maximum(scaled, _kept(outcomes, errors, np.ones(1)))
        wider = np.where(scaled > 0, ratio(kept, scaled), 1)
        if metric is MAPE:
            kept *= _kept(outcomes, errors * kept[:, None], np.abs(outcomes.actual))
        scales = outcomes.scale * wider, outcomes.squared_scale * wider**2
        return cls(replace(outcomes, scale=scales[0], squared_scale=scales[1]), kept)

    def shrunk(self, forecast: Forecast) -> Forecast:
        """With the outlying series' forecasts moved towards what happened."""
        actual, kept = np.nan_to_num(self.outcomes.actual), self.kept[:, None]
        return forecast.rescaled(kept, (1 - kept) * actual)


def errors_of(outcomes: Outcomes, forecasts: Sequence[Forecast]) -> Floats:
    """The greater of the mean's error and the pinball loss, as (forecast, row, horizon)."""
    return np.array(
        [np.maximum(np.abs(outcomes.actual - one.mean), outcomes.pinball(one)) for one in forecasts]
    )


def _kept(outcomes: Outcomes, errors: Floats, unit: Floats, least: float = 0.0) -> Floats:
    """The share to keep of each row's errors. A usual series' are at least `least` units."""
    _, series = np.unique(outcomes.series, return_inverse=True)

    def by_series(values: Floats) -> Floats:
        values = ratio(values, unit)
        points = np.bincount(series, (~np.isnan(values)).sum(axis=1))
        return ratio(np.bincount(series, np.nansum(values, axis=1)), points)

    def times_usual(size: Floats) -> Floats:
        if not (size > 0).any():
            return np.ones(len(size))
        return np.fmax(size / max(np.quantile(size[size > 0], 0.75, method="lower"), least), 1)

    def share(times: Floats, worth: Floats | float) -> Floats:
        # The further out a series lies, the less it says of the others.
        return np.minimum(np.maximum(_OUTLYING**2 / np.maximum(times, _OUTLYING), worth) / times, 1)

    sizes, level = [by_series(own) for own in errors], by_series(np.abs(outcomes.actual))
    # What no forecast foresaw is worth one usual series.
    kept = share(times_usual(np.min(sizes, axis=0)), 1)
    for size in sizes:
        # That one went wrong is evidence against it, which must still tell among many series.
        # Wild forecasts of several series are no accident, so each then counts that much more.
        times, worth = times_usual(size), max(len(size) ** 0.5 / 2, 1)
        wild = (times > _OUTLYING) & (size > _WILD * level)
        kept = np.minimum(kept, share(times, worth * np.where(wild, wild.sum(), 1)))
    return kept[series]
