"""What was read, in the terms that decide how well it can be forecast."""

import numpy as np

from manycast.contract.counts import sparse_counts
from manycast.contract.errors import pluralize
from manycast.contract.panel import Bools
from manycast.data.read import Data


def describe_span(data: Data) -> str:
    """Such as `monthly (month starts), 2020-01-01 to 2024-12-01; season 12`."""
    history, calendar = data.history, data.history.calendar
    span = f"{history.lengths.min():,} to {pluralize(int(history.lengths.max()), 'point')} long"
    if history.shared:
        first = history.origins[0] - (history.lengths.max() - 1) * calendar.step
        span = f"{calendar.label(first)} to {calendar.label(history.origins[0])}"
    seasons = [str(season) for season in data.spec.seasons or () if season > 1]
    season = f"season {' and '.join(seasons)}" if seasons else "no season"
    return f"{calendar.describe()}, {span}; {season}"


def describe_series(data: Data, horizon: int) -> list[str]:
    """Describe the series' lengths and gaps, as lines for `manycast check`."""
    history, season = data.history, (data.spec.seasons or (1,))[0]
    seen, enough = history.observed > 0, max(2 * season, horizon, 4)
    silence = np.where(data.stopped & seen, history.silence(), 0)
    gaps = (history.lengths - history.observed - silence).astype(np.int64)

    def some(rows: Bools) -> str:
        if not rows.any():
            return "none"
        example = f", such as {history.name(int(rows.argmax())).removeprefix('series ')}"
        return pluralize(int(rows.sum()), "series") + example * (len(history) > 1)

    low, high = (f"{pick(history.values):,.10g}" for pick in (np.nanmin, np.nanmax))
    lines = {
        "Values": f"{int(history.observed.sum()):,}, from {low} to {high}",
        "Gaps": f"{pluralize(int(gaps.sum()), 'value')} in {some(gaps > 0)}"
        if gaps.any()
        else "none",
        "Duplicates": f"{pluralize(data.merged, 'extra row')}" if data.merged else "none",
        f"Short (under {enough} values)": some(seen & ~data.stopped & (history.observed < enough)),
        "Stopped, so not forecast": some(data.stopped),
        "New, with no history": some(~seen & ~data.stopped),
        "Sparse (counts, often zero)": some(sparse_counts(history)),
    }
    return [f"{what}: {found}." for what, found in lines.items()]
