"""A panel as the library's dataset: scaled, filled in, and with every column found by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from neuralforecast.tsdataset import TimeSeriesDataset

from manycast import Floats, Future, Ints, Options, Panel, Task, impute

MASK = "available_mask"
INSIDE = "inside"
"""1 throughout, to tell a series from the zeros that the library pads it with."""
_FEWEST_INPUTS = 4
# In standard deviations. A network's answer far outside what it has seen is arbitrary.
_FURTHEST = 10.0


class Encoding(Options):
    """How one covariate is put to the network."""

    labels: int = 0
    """How many codes it has, if it is categorical."""
    blank: int = 0
    """The code of an empty or unseen label. The library takes 0 for the mean of the others."""
    centre: tuple[float, ...] = (0.0,)
    unit: tuple[float, ...] = (1.0,)
    """One of each for all series, or one for each series of the fit."""
    by_series: bool = False


class Layout(Options):
    """What a fit settles about its inputs, so that later data means the same."""

    series: int
    ids: tuple[str, ...]
    """The series of the fit, where any covariate is scaled by series or they have embeddings."""
    lags: tuple[tuple[int, int], ...]
    """For each seasonal input: its period, and how much further back it reads."""
    known: dict[str, Encoding]
    past: dict[str, Encoding]
    static: dict[str, Encoding]

    @classmethod
    def of(cls, history: Panel, lags: tuple[tuple[int, int], ...]) -> Layout:
        def encodings(columns: Mapping[str, Floats], by_series: bool) -> dict[str, Encoding]:
            return {
                name: _encoding(history, name, columns[name], by_series)
                for name in sorted(columns)
                # Weights for a column that never varies stay as random as they began.
                if np.fmax.reduce(columns[name]) > np.fmin.reduce(columns[name])
            }

        known, past = encodings(history.known, True), encodings(history.past, True)
        named = any(one.by_series for one in (*known.values(), *past.values()))
        return cls(
            series=len(history),
            ids=tuple(history.ids) if named else (),
            lags=lags,
            known=known,
            past=past,
            static=encodings(history.static, False),
        )

    @property
    def seasonal(self) -> list[str]:
        """The columns that the network fills in for each window: the lags, then the step."""
        return [f"lag {period}+{more}" for period, more in self.lags] + ["step"] * bool(self.lags)

    def arguments(self) -> dict[str, Any]:
        """The library's arguments that name columns."""
        labels = {
            _column(name): one.labels
            for name, one in (self.known | self.past | self.static).items()
            if one.labels
        }
        arguments = {
            "futr_exog_list": [*map(_column, self.known), *self.seasonal],
            "hist_exog_list": [*map(_column, self.past)],
            "stat_exog_list": [*map(_column, self.static)],
            "cat_exog_list": list(labels),
            "categorical_cardinalities": labels,
        }
        return {key: value for key, value in arguments.items() if value}


@dataclass(frozen=True)
class Inputs:
    """One panel, ready to be cut into a dataset."""

    layout: Layout
    history: Panel
    seasons: Ints
    columns: dict[str, Floats]
    """Each shaped like the history's values."""
    ahead: dict[str, Floats]
    static: dict[str, Floats]

    @classmethod
    def of(
        cls,
        layout: Layout,
        history: Panel,
        future: Future,
        task: Task,
        units: tuple[Floats, Floats],
    ) -> Inputs:
        seasons = task.season(history.lengths)
        # The mask only keeps a gap out of the loss: whatever lies under it is still an input.
        filled, future = impute(history, future, seasons)
        centre, unit = map(history.spread_out, units)
        columns = {"y": (filled.values - centre) / unit, MASK: 1.0 * ~np.isnan(history.values)}
        ahead, row_of = {}, {name: row for row, name in enumerate(layout.ids)}
        rows = np.array([row_of.get(name, -1) for name in history.ids] if row_of else [], np.int64)
        for name, one in (layout.known | layout.past).items():
            values = {**filled.known, **filled.past}[name]
            centre, unit = _covariate_units(one, filled, values, rows)
            columns[_column(name)] = _encoded(one, values, *map(history.spread_out, (centre, unit)))
            if name in layout.known:
                plan = future.known[name]
                ahead[_column(name)] = _encoded(one, plan, centre[:, None], unit[:, None])
        static = {
            _column(name): _encoded(one, filled.static[name], one.centre[0], one.unit[0])
            for name, one in layout.static.items()
        }
        return cls(layout, history, seasons, columns, ahead, static)

    def for_training(self, window: int, horizon: int) -> Any:
        """Every series, with short ones extended backwards until they hold some windows."""
        return self._dataset(extended(self.history.lengths, self.seasons, window, horizon), 0)

    def for_forecast(self, window: int, horizon: int) -> Any:
        """Each series' last window, followed by the horizon."""
        return self._dataset(np.full(len(self.history), window), horizon)

    def _dataset(self, lengths: Ints, horizon: int) -> Any:
        history, sizes = self.history, lengths + horizon
        offsets = np.append(0, np.cumsum(sizes))
        row = np.repeat(np.arange(len(history)), sizes)
        own = history.lengths[row]
        position = np.arange(offsets[-1]) - (offsets[1:] - horizon)[row] + own
        before, later = position < 0, position >= own
        # Before its start, a series repeats its first season.
        position = np.where(before, position % self.seasons[row], np.minimum(position, own - 1))
        source = history.offsets[row] + position

        names = [*self.columns, INSIDE, *self.layout.seasonal]
        temporal = np.zeros((len(source), len(names)), np.float32)
        for index, (name, values) in enumerate(self.columns.items()):
            temporal[:, index] = values[source]
            temporal[later, index] = self.ahead[name].ravel() if name in self.ahead else 0
        temporal[before, names.index(MASK)] = 0
        temporal[:, names.index(INSIDE)] = 1
        static = np.column_stack(list(self.static.values())) if self.static else None
        static_names = pd.Index(list(self.static)) if self.static else None
        return TimeSeriesDataset(temporal, pd.Index(names), offsets, 0, static, static_names)


def extended(lengths: Ints, seasons: Ints, window: int, horizon: int) -> Ints:
    """Each series' length for training, once a short one has been extended backwards."""
    most = np.maximum(window - np.maximum(seasons, _FEWEST_INPUTS), 0)
    most = np.maximum(most, window + 1 - lengths)
    return lengths + np.clip(window + 2 * horizon - lengths, 0, most)


def target_units(history: Panel, by_window: bool) -> tuple[Floats, Floats]:
    """Each series' centre and unit. Where windows are scaled too, the unit is a step's noise."""
    centre, deviation = _moments(history, history.values)
    noise = np.sqrt(history.mean(history.changes(1) ** 2) / 2) if by_window else deviation
    return centre, np.where(noise > 0, noise, np.where(deviation > 0, deviation, 1))


def _column(name: str) -> str:
    """The library gives a meaning to names such as `y` and `sample_weight`."""
    return f"covariate {name}"


def _moments(history: Panel, values: Floats) -> tuple[Floats, Floats]:
    centre = np.nan_to_num(history.mean(values))
    deviation = np.sqrt(history.mean((values - history.spread_out(centre)) ** 2))
    varies = history.reduce(np.fmax, values) > history.reduce(np.fmin, values)
    return centre, np.where(varies, deviation, 0)


def _own_units(history: Panel, values: Floats) -> tuple[Floats, Floats]:
    """For a covariate that has never moved, a tenth of its level stands in for its deviation."""
    centre, deviation = _moments(history, values)
    return centre, np.where(deviation > 0, deviation, np.where(centre != 0, np.abs(centre) / 10, 1))


def _encoding(history: Panel, name: str, values: Floats, by_series: bool) -> Encoding:
    absent = np.isnan(values)
    if name in history.categories:
        labels = len(history.categories[name]) + int(absent.any())
        return Encoding(labels=labels, blank=labels if absent.any() else 0)
    if (absent | (values == 0) | (values == 1)).all():
        return Encoding()
    centre, unit = _own_units(history if by_series else Panel.of([values]), values)
    return Encoding(centre=tuple(centre.tolist()), unit=tuple(unit.tolist()), by_series=by_series)


def _covariate_units(
    encoding: Encoding, history: Panel, values: Floats, rows: Ints
) -> tuple[Floats, Floats]:
    """Those of the fit, and a new series' own. `rows` index the fit's series, or are -1."""
    if not encoding.by_series:
        return np.zeros(len(history)), np.ones(len(history))
    centre, unit = _own_units(history, values)
    return (
        np.where(rows < 0, centre, np.array(encoding.centre)[rows]),
        np.where(rows < 0, unit, np.array(encoding.unit)[rows]),
    )


def _encoded(
    encoding: Encoding, values: Floats, centre: Floats | float, unit: Floats | float
) -> Floats:
    if encoding.labels:
        return np.nan_to_num(values + 1, nan=encoding.blank)
    return np.clip((values - centre) / unit, -_FURTHEST, _FURTHEST)
