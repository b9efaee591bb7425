"""A panel as a GluonTS dataset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from manycast import Calendar, Floats, Future, Ints, Options, Panel, Task, impute

Entry = dict[str, Any]
"""One series, or one window of it, under the library's field names."""

FREQUENCY = "D"
"""The library insists on a pandas frequency and a start, but reads them only for its own time
features. Those are turned off, so this one stands in for every calendar."""
_START = pd.Period("2000-01-01", FREQUENCY)
# In standard deviations. A network's answer far outside what it has seen is arbitrary.
_FURTHEST = 10.0


class Layout(Options):
    """The features that a fit settles on, so that later data means the same."""

    seasons: tuple[int, ...]
    """The periods whose sine and cosine are features."""
    known: dict[str, bool]
    """The known covariates, and whether each is a 0/1 flag."""
    static: dict[str, tuple[float, float]]
    """The static covariates, and each one's mean and standard deviation."""

    @classmethod
    def of(cls, history: Panel, task: Task) -> Layout:
        """Choose the seasons that the history shows twice, and the covariates that vary."""
        length = np.median(history.lengths)
        return cls(
            seasons=tuple(season for season in task.seasons if 1 < season <= length / 2),
            known={
                name: bool((np.isnan(values) | (values == 0) | (values == 1)).all())
                for name, values in _varying(history.known).items()
            },
            static={
                name: (float(np.nanmean(values)), float(np.nanstd(values)))
                for name, values in _varying(history.static).items()
            },
        )

    @property
    def dynamic(self) -> int:
        """The number of features that change from step to step."""
        return 2 * len(self.seasons) + len(self.known)

    def entries(self, history: Panel, future: Future, task: Task) -> list[Entry]:
        """Make an entry for each series, whose features run on through `future`.

        Beside the library's fields, `filled` is the target with its gaps imputed, and `noise` is
        the root mean square change from one step to the next.
        """
        filled, future = impute(history, future, task.season(history.lengths))
        noise = np.sqrt(filled.mean(filled.changes(1) ** 2))
        static = np.zeros((len(history), len(self.static)))
        for column, (name, (mean, deviation)) in enumerate(self.static.items()):
            static[:, column] = (filled.static[name] - mean) / deviation
        entries = []
        for row in range(len(history)):
            steps = np.arange(1 - history.lengths[row], future.horizon + 1)
            ticks = history.origins[row] + steps * history.calendar.step
            features = _waves(history.calendar, ticks, self.seasons)
            for name, is_flag in self.known.items():
                past = filled.known[name][history.span(row)]
                values = np.append(past, future.known[name][row])
                features.append(values if is_flag else _standardised(values, past))
            entries.append(
                {
                    "start": _START,
                    "target": history.series(row),
                    "filled": filled.series(row),
                    "noise": noise[row],
                    "feat_dynamic_real": np.clip(features, -_FURTHEST, _FURTHEST),
                    "feat_static_real": np.clip(static[row], -_FURTHEST, _FURTHEST),
                }
            )
        return entries


def _varying(columns: Mapping[str, Floats]) -> dict[str, Floats]:
    """Weights for a column that never varies would stay as random as they began."""
    return {
        name: columns[name]
        for name in sorted(columns)
        if np.fmax.reduce(columns[name]) > np.fmin.reduce(columns[name])
    }


def _waves(calendar: Calendar, ticks: Ints, seasons: tuple[int, ...]) -> list[Floats]:
    """The sine and cosine of each tick's place in each season, by the local clock."""
    if calendar.unit == "elapsed" and calendar.zone is not None:
        ticks = calendar.local_times(ticks).astype("M8[us]").astype(np.int64)
    angles = [2 * np.pi * (ticks // calendar.step % season) / season for season in seasons]
    return [wave(angle) for angle in angles for wave in (np.sin, np.cos)]


def _standardised(values: Floats, past: Floats) -> Floats:
    """For a covariate that has never moved, a tenth of its level stands in for its deviation."""
    unit = past.std() if np.ptp(past) else abs(past[0]) / 10 or 1
    return np.asarray((values - past.mean()) / unit)
