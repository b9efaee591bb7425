"""Defaults that follow from the task and from the shape of the data."""

from __future__ import annotations

from math import ceil, sqrt

import numpy as np

from manycast import Panel, Task, sparse_counts

SHORTEST = 8
_LONGEST_SECOND_SEASON = 336
_LONG_WINDOW = 96
_MOST_POINTS = 5_000_000
_FEWEST_HELD_OUT = 200
# A joint network sees each window about this many times. With many more it learns them by heart.
_PASSES, _FEWEST_JOINT_STEPS = 16, 60


def mostly_counts(history: Panel) -> bool:
    """Whether most series are sparse counts, and none holds anything but counts."""
    values = history.values
    if (values < 0).any() or (values > np.floor(values)).any():
        return False
    return bool(sparse_counts(history).mean() > 0.5)


def usual_length(history: Panel) -> int:
    """The median length. A crowd of new series does not shorten it below a third of the mean."""
    return int(max(np.median(history.lengths), history.lengths.mean() / 3))


def input_size(history: Panel, task: Task, counts: bool) -> int:
    """Three horizons or a few seasons, and no more than leaves half the history to train on."""
    length = usual_length(history)
    season = int(task.season(length))
    wanted = max(3 * task.horizon, season * (4 if season <= 24 else 2), 12)
    if counts:
        # A rate is slow to show itself.
        wanted = max(wanted, 56)
    for longer in task.seasons[1:]:
        if longer <= _LONGEST_SECOND_SEASON and 3 * longer <= length:
            wanted = max(wanted, longer + season)
    return max(min(wanted, (length - task.horizon) // 2), season, 4)


def seasonal_lags(task: Task, window: int) -> tuple[tuple[int, int], ...]:
    """As (period, further lag): the last value and each season's, and both a season earlier."""
    first = task.seasons[0] if task.seasons[0] <= window else 1
    lags = [(1, 0), (first, first)]
    for season in task.seasons:
        lags += [(season, 0), (1, season)]
    return tuple(lag for lag in dict.fromkeys(lags) if sum(lag) <= window)


def steps(history: Panel) -> int:
    """More data bears longer training."""
    return max(round(6 * sqrt(history.observed.sum())), 100)


def joint_steps(history: Panel, windows: int) -> int:
    """The steps for a network on all series at once, which has one window for each time."""
    return max(_PASSES * usual_length(history) // windows, _FEWEST_JOINT_STEPS)


def windows(history: Panel, window: int, most: int) -> int:
    """How many to train on in a step: fewer of long ones, so that a step costs about the same."""
    return min(most * _LONG_WINDOW // max(window, _LONG_WINDOW), len(history.values))


def held_out(history: Panel, task: Task, window: int, asked: bool) -> int:
    """How many points of each series early stopping judges by; 0 if they would be too few."""
    length = usual_length(history)
    size = max(task.horizon, ceil(_FEWEST_HELD_OUT / len(history)))
    if 4 * size <= length and size + window < length:
        return size
    return task.horizon if asked and task.horizon + window < length else 0


def recent(history: Panel, task: Task, window: int) -> Panel:
    """Of a huge panel, only the newest points: training samples far fewer windows than it has."""
    if len(history.values) <= _MOST_POINTS:
        return history
    return history.tail(max(_MOST_POINTS // len(history), 2 * (window + task.horizon)))
