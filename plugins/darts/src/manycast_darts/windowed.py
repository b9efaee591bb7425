"""What the regression and torch families share: one model for all series, fitted on windows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal, Protocol

import numpy as np
from pydantic import JsonValue

from manycast import Fitted, Floats, Forecast, Future, InputError, Panel, Task
from manycast_darts.seasons import profiles
from manycast_darts.windows import Batch, Layout, Origins, Windows, context, filled
from manycast_darts.wrapper import Wrapper, library_contained

SHORTEST = 8
_SMALL_WINDOW = 4
# Noise alone gives a strength of about 0.15.
_SEASONAL_STRENGTH = 0.3
_SERIES_AT_ONCE = 4096


class FittedEstimator(Protocol):
    """What training on windows returns: a regression or a network, ready to forecast."""

    def forecast(self, batch: Batch, history: Panel) -> Forecast:
        """In the series' own units, from the last window of each series in `history`."""

    def save(self, folder: Path) -> None: ...

    def details(self) -> dict[str, JsonValue]: ...


class Windowed(Wrapper):
    """A global Darts model: one fit for all series, on scaled windows of their history."""

    scaling: Literal["auto", "seasonal", "level", "none"] = "auto"
    """What is taken out of each window and put back in its forecast: its `level` and size, its
    `seasonal` shape too, or `none`. `auto` is `seasonal` if the data shows a season."""

    lags_option: ClassVar[str]
    fewest_origins: ClassVar[int] = 1
    """The fewest windows that the longest series must give, at a window of `_SMALL_WINDOW`."""

    @abstractmethod
    def learn(self, windows: Windows, origins: Origins, task: Task) -> FittedEstimator: ...

    @abstractmethod
    def read(self, folder: Path, layout: Layout, task: Task) -> FittedEstimator: ...

    def suitable_lags(self, layout: Layout, history: Panel) -> int:
        """A family's correction to the default window in `layout`."""
        return layout.lags

    def check(self, history: Panel, task: Task) -> None:
        longest, stated = int(history.lengths.max()), getattr(self, self.lags_option)
        needed = task.horizon + max(stated or 0, _SMALL_WINDOW) + self.fewest_origins - 1
        if longest < needed:
            raise InputError(
                f"it learns from series of {needed} points or more, and the longest has {longest}. "
                f"Shorten {f'`{self.lags_option}` or ' if stated else ''}the horizon, or choose a "
                "local model such as darts.Theta."
            )

    def fit(self, history: Panel, task: Task) -> Fitted:
        observed = ~np.isnan(history.values)
        history = filled(history, None, task)[0]
        room = history.lengths - task.horizon
        if room.max(initial=0) < _SMALL_WINDOW + self.fewest_origins - 1:
            raise ValueError("too short to learn this horizon from")
        # A flat series has nothing to teach, and the engine forecasts it.
        varies = history.reduce(np.fmax, history.values) > history.reduce(np.fmin, history.values)
        if (varies & (room >= _SMALL_WINDOW)).any():
            room = np.where(varies, room, 0)
        usual = int(np.median(room[room >= _SMALL_WINDOW]))
        layout = self._layout(history, task, usual)
        # Windows start before their series only where whole ones would be too few.
        most = usual * 3 // 4
        first = layout.lags if layout.lags <= most else usual // 2
        if first < 2 * layout.season <= most:
            first = 2 * layout.season
        origins = Origins(np.full(len(history), first), np.maximum(room - first + 1, 0))
        with library_contained():
            learned = self.learn(Windows(history, layout, observed), origins, task)
        return _Fitted(learned, layout, task)

    def load(self, folder: Path, task: Task) -> Fitted:
        layout = Layout.read(folder)
        with library_contained():
            return _Fitted(self.read(folder, layout, task), layout, task)

    def _layout(self, history: Panel, task: Task, usual: int) -> Layout:
        season, scaled = task.seasons[0], self.scaling != "none"
        # A week of hours is worth its length. A year of days is not.
        longer = [other for other in task.seasons if other <= 8 * season]
        wanted = max(2 * task.horizon, min(4 * season, 104), SHORTEST, *longer)
        lags = min(-(-wanted // season) * season, usual // 2)
        stated = getattr(self, self.lags_option)
        seasonal = self.scaling == "seasonal" or (
            self.scaling == "auto" and _shows_season(history, season)
        )
        layout = Layout(
            stated or lags,
            task.horizon,
            season if seasonal else 1,
            scaled,
            _spreads(history.known, scaled),
            _spreads(history.past, scaled),
            {
                name: (float(history.static[name].mean()), spread) if spread else (0.0, 1.0)
                for name, spread in _spreads(history.static, scaled).items()
            },
        )
        return layout if stated else replace(layout, lags=self.suitable_lags(layout, history))


def _spreads(columns: Mapping[str, Floats], scaled: bool) -> dict[str, float]:
    """By name, the columns that vary: nothing can be learned of the rest. A flag's spread is 0."""
    return {
        name: float(column.std()) if scaled and ((column != 0) & (column != 1)).any() else 0.0
        for name, column in sorted(columns.items())
        if np.ptp(column) > 0
    }


def _shows_season(history: Panel, season: int) -> bool:
    # Four seasons before each origin if there are that many, as the profile will have.
    first = np.clip(history.lengths, 2 * season, 4 * season)
    origins = Origins(first, np.maximum(history.lengths - first + 1, 0))
    if season == 1 or not len(origins):
        return False
    rows = context(history, *origins.sample(1000, 0), 1, season)
    rows = rows[np.nanmax(rows, axis=1) > np.nanmin(rows, axis=1)]
    return len(rows) > 0 and bool(profiles(rows, season)[1].mean() > _SEASONAL_STRENGTH)


@dataclass(frozen=True)
class _Fitted(Fitted):
    learned: FittedEstimator
    layout: Layout
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        observed = ~np.isnan(history.values)
        history, future = filled(history, future, self.task)
        windows = Windows(history, self.layout, observed)
        parts = []
        with library_contained():
            for start in range(0, len(history), _SERIES_AT_ONCE):
                rows = np.arange(start, min(start + _SERIES_AT_ONCE, len(history)))
                batch = windows.cut(rows, history.lengths[rows], future)
                parts.append((rows, self.learned.forecast(batch, history.take(rows))))
        forecast = Forecast.assemble(len(history), future.horizon, parts)
        if self.layout.season == 1:
            return forecast
        # It learned from windows without their season, and it takes two seasons to find one.
        young = np.flatnonzero(history.lengths < 2 * self.layout.season).tolist()
        return replace(
            forecast, failures=dict.fromkeys(young, "too short") | dict(forecast.failures)
        )

    def save(self, folder: Path) -> None:
        self.layout.save(folder)
        self.learned.save(folder)

    def details(self) -> dict[str, JsonValue]:
        return {"window": self.layout.lags, "season": self.layout.season} | self.learned.details()
