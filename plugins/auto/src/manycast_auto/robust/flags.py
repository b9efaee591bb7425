"""Telling the user what was found in each series, with the most volume at stake first."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from manycast import Floats, Panel, pluralize
from manycast_auto.robust.batch import Finding

OUTSIDE = "forecast far outside history"
# A forecast is far outside if it passes the history's range by these shares of it and of its size.
_OF_RANGE, _OF_SIZE = 0.5, 0.25


def flags_of(
    history: Panel, findings: Sequence[Finding], mean: Floats
) -> tuple[pd.DataFrame, list[str]]:
    """A row per series, with `flag`, `at_stake` and `flag_rank`; and a note if any is flagged."""
    found = sorted([*findings, *_outside(history, mean)], key=lambda one: (-one.volume, one.row))
    calendar, texts, stakes = history.calendar, dict[int, list[str]](), np.zeros(len(history))
    ticks = [history.origins[one.row] - one.steps_back * calendar.step for one in found]
    dates = {tick: calendar.label(tick) for tick in set(ticks)}
    for one, tick in zip(found, ticks, strict=True):
        texts.setdefault(one.row, []).append(f"{one.kind} ({dates[tick]})")
        stakes[one.row] += one.volume
    flags = pd.Series({row: "; ".join(own) for row, own in texts.items()}, dtype="string")
    table = pd.DataFrame({"flag": flags.reindex(range(len(history)))})
    table["at_stake"] = np.where(table["flag"].isna(), np.nan, stakes)
    table["flag_rank"] = table["at_stake"].rank(method="first", ascending=False).astype("Int64")
    if not found:
        return table, []
    kinds = ", ".join(
        f"{n:,} {kind}" for kind, n in Counter(one.kind for one in found).most_common()
    )
    first = int(np.nanargmax(table["at_stake"]))
    return table, [
        f"Flagged in the table of series: {pluralize(len(texts), 'series')} ({kinds}). Most is at "
        f"stake in {history.name(first)}: {table['flag'][first]}."
    ]


def _outside(history: Panel, mean: Floats) -> Iterator[Finding]:
    low, high = (history.reduce(end, history.values)[:, None] for end in (np.fmin, np.fmax))
    excess = np.maximum(mean - high, low - mean)
    is_far = excess > np.maximum(_OF_RANGE * (high - low), _OF_SIZE * np.maximum(high, -low))
    for row in np.flatnonzero(is_far.any(axis=1)).tolist():
        yield Finding(
            row, OUTSIDE, -1 - int(is_far[row].argmax()), float(excess[row].clip(0).sum())
        )
