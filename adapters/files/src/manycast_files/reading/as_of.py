"""`data.as_of`: the table as it would have stood at an earlier time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from manycast import Calendar, DataSpec, Floats, InputError, Ints, Reader, pluralize, time_label
from manycast_files.lookup import Clock
from manycast_files.reading.times import Times


def as_of(
    series: Ints, keys: pd.DataFrame, times: Times, target: Floats, data: DataSpec, reader: Reader
) -> tuple[Ints, pd.DataFrame, Times, Floats]:
    """Empty the target after `data.as_of`, and drop the series that had no value by then.

    `series` and `target` have an entry for each row. Later rows stay, as the plan.
    """
    distinct = times.distinct
    calendar = Calendar()
    if isinstance(distinct, pd.DatetimeIndex):
        calendar = Calendar("elapsed", zone=distinct.tz)
    settled = data.model_copy(update={"dates": data.dates or times.form})
    clock = Clock(calendar, int(calendar.ticks(distinct)[-1]), settled, reader)
    count = int((distinct <= clock.period(data.as_of, "data.as_of")[1][0]).sum())
    seen = ~np.isnan(target) & (times.codes >= 0)
    later = seen & (times.codes >= count)
    had = np.bincount(series[seen & ~later], minlength=len(keys)) > 0
    if not had.any():
        raise InputError(
            f"data.as_of: the table has no value by then. It starts at {time_label(distinct[0])}."
        )
    # A product that the table announces at its end had not been announced by then.
    kept = had | ~later.any()
    unstarted = f", with {pluralize(int((~kept).sum()), 'series')} that had not begun"
    reader.notes.append(
        f"As of {time_label(data.as_of)}: {pluralize(int(later.sum()), 'later value')} left out"
        f"{unstarted * (not kept.all())}."
    )
    times = replace(times, codes=np.where(kept[series], times.codes, -1))
    numbers = np.maximum(np.cumsum(kept) - 1, 0).astype(series.dtype)
    return (
        numbers[series],
        keys[kept].reset_index(drop=True),
        times,
        np.where(later, np.nan, target),
    )
