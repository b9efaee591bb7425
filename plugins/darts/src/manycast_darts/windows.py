"""Scaled windows of a panel: what the regression and torch models learn and forecast from."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from manycast import Bools, Floats, Future, Ints, Panel, Task, impute
from manycast_darts.seasons import profiles

Column = TypeVar("Column", Floats, Bools)

_FILE = "layout.json"
_PROFILE_SEASONS = 4
# A covariate that barely moved in the history would otherwise swamp the other inputs.
_FARTHEST = 10


@dataclass(frozen=True)
class Layout:
    """What a window holds. It is saved, so that columns keep their places by name."""

    lags: int
    horizon: int
    season: int
    """The season that is taken out of each window. 1 is none."""
    scaled: bool
    known: dict[str, float]
    """Each column's spread, for a series in which it is constant. 0 leaves a column as it is."""
    past: dict[str, float]
    static: dict[str, tuple[float, float]]
    """Each column's centre and spread."""

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)), "utf-8")

    @classmethod
    def read(cls, folder: Path) -> Layout:
        return cls(**json.loads((folder / _FILE).read_text("utf-8")))


@dataclass(frozen=True)
class Origins:
    """A run of origins in each series. An origin is the count of points before it."""

    first: Ints
    counts: Ints

    def __len__(self) -> int:
        return int(self.counts.sum())

    def at(self, index: Ints) -> tuple[Ints, Ints]:
        """The series and origin at these places among all of them."""
        stops = np.cumsum(self.counts)
        rows = np.searchsorted(stops, index, side="right")
        return rows, self.first[rows] + index - (stops - self.counts)[rows]

    def sample(self, most: int, seed: int) -> tuple[Ints, Ints]:
        """All of them, or `most` at random, in order."""
        chosen = np.random.default_rng(seed).choice(len(self), min(most, len(self)), replace=False)
        return self.at(np.sort(chosen))

    def split(self, share: float) -> tuple[Origins, Origins]:
        """The earlier origins, and the latest `share` of each series that has four or more."""
        held = np.where(self.counts >= 4, np.ceil(self.counts * share), 0).astype(np.int64)
        kept = self.counts - held
        return Origins(self.first, kept), Origins(self.first + kept, held)


@dataclass(frozen=True)
class Batch:
    """Windows, each of `lags` steps before an origin and `horizon` steps after it."""

    target: Floats
    """As (window, lags + horizon)."""
    observed: Bools
    """As (window, horizon): the targets to learn from. Neither they nor the origin are filled."""
    known: Floats
    """As (window, lags + horizon, column)."""
    past: Floats
    """As (window, lags, column)."""
    static: Floats
    """As (window, column)."""
    shift: Floats
    unit: Floats
    """`unit * forecast + shift` is in the series' units. They are (window, 1 or horizon)."""

    def __len__(self) -> int:
        return len(self.target)

    @classmethod
    def blank(cls, layout: Layout) -> Batch:
        """One window of zeros, from which the library can tell the shapes."""
        lags, whole = layout.lags, layout.lags + layout.horizon
        return cls(
            np.zeros((1, whole)),
            np.ones((1, layout.horizon), bool),
            np.zeros((1, whole, len(layout.known))),
            np.zeros((1, lags, len(layout.past))),
            np.zeros((1, len(layout.static))),
            np.zeros((1, layout.horizon)),
            np.ones((1, 1)),
        )


def filled(history: Panel, future: Future | None, task: Task) -> tuple[Panel, Future]:
    """Impute every NaN in the history and future. With no `future`, make one of no steps."""
    future = future or Future(0, dict.fromkeys(history.known, np.empty((len(history), 0))))
    return impute(history, future, task.season(history.lengths))


def gather(history: Panel, column: Column, rows: Ints, ends: Ints, steps: Ints) -> Column:
    """Read a column at `steps` from each origin. Beyond a series' ends, take its nearest value."""
    inside = np.clip(ends[:, None] + steps, 0, history.lengths[rows, None] - 1)
    values: Column = column[history.offsets[rows, None] + inside]
    return values


def context(history: Panel, rows: Ints, ends: Ints, lags: int, season: int) -> Floats:
    """The whole seasons before each origin that cover `lags`. NaN comes before a series starts."""
    width = lags if season == 1 else season * max(_PROFILE_SEASONS, -(-lags // season))
    steps = np.arange(-width, 0)
    values = gather(history, history.values, rows, ends, steps)
    return np.where(ends[:, None] + steps < 0, np.nan, values)


class Windows:
    """Cuts a panel that has no NaN. A window's level and season come from before its origin."""

    def __init__(self, history: Panel, layout: Layout, observed: Bools) -> None:
        self.history, self.layout, self.observed = history, layout, observed
        lags = np.where(history.lengths >= 2 * layout.season, layout.season, 1)
        real = replace(history, values=np.where(observed, history.values, np.nan))
        # Filled-in values are smooth, so they set the unit only where no real pair does.
        seen, whole = (history.mean(np.abs(one.changes(lags))) for one in (real, history))
        self.change = np.nan_to_num(np.where(seen > 0, seen, whole))
        self.known = self._units(history.known, layout.known)
        self.past = self._units(history.past, layout.past)
        self.static = np.zeros((len(history), len(layout.static)))
        for place, (name, (centre, spread)) in enumerate(layout.static.items()):
            self.static[:, place] = (history.static[name] - centre) / spread

    def _units(
        self, columns: Mapping[str, Floats], pooled: Mapping[str, float]
    ) -> dict[str, tuple[Floats, Floats] | None]:
        """Each column's centre and spread per series, since prices differ by product."""
        history, units = self.history, dict[str, tuple[Floats, Floats] | None].fromkeys(pooled)
        for name in (name for name, spread in pooled.items() if spread):
            centre = history.mean(columns[name])
            spread = np.sqrt(history.mean((columns[name] - history.spread_out(centre)) ** 2))
            units[name] = centre, np.where(spread > 1e-12 * abs(centre), spread, pooled[name])
        return units

    def cut(self, rows: Ints, ends: Ints, future: Future | None = None) -> Batch:
        """The windows at these origins. `future` is for those at the series' ends."""
        history, layout, lags = self.history, self.layout, self.layout.lags
        steps = np.arange(-lags, layout.horizon)
        values = gather(history, history.values, rows, ends, steps)
        real = ends[:, None] + steps[:lags] >= 0
        base, unit = np.zeros_like(values), np.ones((len(rows), 1))
        if layout.season > 1:
            before = context(history, rows, ends, lags, layout.season)
            base = profiles(before, layout.season)[0][:, steps % layout.season]
        if layout.scaled:
            base += (values - base)[:, :lags].mean(axis=1, where=real, keepdims=True)
            unit = self.change[rows, None]
            # In a unit that varied by window, a covariate's effect would have no one size.
            if not layout.known:
                recent = np.abs(values - base)[:, :lags].mean(axis=1, where=real, keepdims=True)
                unit = (unit + recent) / 2
            values[:, :lags] = np.where(real, values[:, :lags], base[:, :lags])

        def covariates(kind: str, width: int) -> Floats:
            units = self.known if kind == "known" else self.past
            result = np.empty((len(rows), width, len(units)))
            for place, (name, own) in enumerate(units.items()):
                column = gather(history, getattr(history, kind)[name], rows, ends, steps[:width])
                if future is not None and width > lags:
                    column[:, lags:] = future.known[name][rows]
                if own is not None:
                    column = (column - own[0][rows, None]) / own[1][rows, None]
                    column = np.clip(column, -_FARTHEST, _FARTHEST)
                result[..., place] = column
            return result

        # A gap is filled from both of its sides, so one at the origin gives the answer away.
        observed = gather(history, self.observed, rows, ends, steps[lags - 1 :])
        return Batch(
            (values - base) / np.where(unit > 0, unit, 1),
            observed[:, 1:] & observed[:, :1],
            covariates("known", len(steps)),
            covariates("past", lags),
            self.static[rows],
            base[:, lags:],
            unit,
        )
