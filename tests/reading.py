"""Reading a table with no fitting, and what was read as a plain frame."""

from pathlib import Path

import numpy as np
import pandas as pd

from manycast import LoadedSpec, Spec
from manycast.data.read import read_data
from manycast.registry import Registry

REGISTRY = Registry()


def read(source, future=None, horizon=2, **data):
    """`source` is a path or a table."""
    if isinstance(source, Path):
        data, source = data | {"path": str(source)}, None
    return read_data(LoadedSpec(Spec(horizon=horizon, data=data), Path(), REGISTRY), source, future)


def points(data):
    """Each observed value by its ids and time."""
    history = data.history
    keys = history.keys.iloc[np.repeat(np.arange(len(history)), history.lengths)]
    times = history.calendar.times(history.ticks())
    rows = zip(keys.to_numpy(object).tolist(), times, history.values, strict=True)
    return {(*ids, time): value for ids, time, value in rows if not np.isnan(value)}


def points_of(frame):
    """The same of a long frame whose last two columns are the time and the target."""
    return {tuple(row[:-1]): row[-1] for row in frame.itertuples(index=False) if pd.notna(row[-1])}


def noted(data, *words):
    return any(all(word in note for word in words) for note in data.notes)
