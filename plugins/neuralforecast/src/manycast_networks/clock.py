"""Time as the local clock counts it, by which seasons keep their phase when the clocks change."""

import numpy as np

from manycast import Calendar, Ints


def clock_steps(calendar: Calendar, ticks: Ints) -> Ints:
    """Return each tick as a count of steps on the local clock, shaped like `ticks`."""
    if calendar.unit == "elapsed" and calendar.zone is not None:
        ticks = calendar.local_times(ticks).astype("M8[us]").astype(np.int64)
    return ticks // calendar.step
