"""A model's out-of-sample errors as scaled paths, and how they are drawn from."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from manycast import Floats, Ints, Panel, Record, Task

# How many error paths it takes to count as much as the member's own quantiles.
_PATHS_TO_TRUST = 10
# How many of a series' own it takes to count as much as the pool.
_OWN_TO_TRUST = 6
# How many folds it takes to half believe the errors' sign. In few, it is mostly a shared shock.
_FOLDS_TO_TRUST = 6
_LEAST_SEEN = 0.75
# A path is kept as it is while its size is within this multiple of the upper quartile.
_OUTLYING = 10.0


def scale_of(history: Panel, task: Task) -> Floats:
    """Return each series' mean absolute seasonal change, or NaN, as `Outcomes.scale` does."""
    scale = history.mean(np.abs(history.changes(task.season(history.lengths))))
    return np.where(scale > 1e-12 * history.mean(np.abs(history.values)), scale, np.nan)


@dataclass(frozen=True, eq=False)
class ErrorPaths:
    """A model's backtest errors, kept as whole paths to resample."""

    paths: Floats
    """Actual less median, over the series' scale, as (path, horizon), each series' together."""
    spans: dict[str, tuple[int, int]]
    """By id: where a series' own paths start, and how many they are."""
    folds: int

    @classmethod
    def of(cls, record: Record | None, member: str, horizon: int) -> ErrorPaths:
        if record is None:
            return cls(np.empty((0, horizon)), {}, 0)
        outcomes, forecast = record.outcomes, record.forecasts[member]
        errors = (outcomes.actual - forecast.median(outcomes.levels)) / outcomes.scale[:, None]
        errors = errors[:, :horizon]
        enough = np.isfinite(errors).mean(axis=1) >= _LEAST_SEEN
        rows = np.flatnonzero(enough & ~forecast.fell_back())
        rows = rows[np.argsort(outcomes.series[rows], kind="stable")]
        series, starts, counts = np.unique(
            outcomes.series[rows], return_index=True, return_counts=True
        )
        spans = zip(series.tolist(), starts.tolist(), counts.tolist(), strict=True)
        return cls(
            _tamed(_filled(errors[rows])),
            {outcomes.ids[one]: (start, count) for one, start, count in spans if outcomes.ids},
            len(np.unique(outcomes.fold[rows])),
        )

    def lacking(self, count: int) -> int:
        """How many of `count` draws these errors are too few to stand for."""
        return round(count * _PATHS_TO_TRUST / (_PATHS_TO_TRUST + len(self.paths)))

    @cached_property
    def _by_sum(self) -> Ints:
        return np.argsort(self.paths.sum(axis=1), kind="stable")

    def drawn(self, ids: Sequence[str], count: int, luck: Floats) -> Floats:
        """Whole paths for these series, their own or the pool's, as (series, horizon, count).

        The draws are spread evenly over the paths, so their quantiles vary less than chance's.
        `luck` holds three uniform numbers per series, which say where the even spreads start.
        """
        if not count:
            return np.empty((len(ids), self.paths.shape[1], 0))
        start, own = np.array([self.spans.get(name, (0, 0)) for name in ids]).T[..., None]
        slots = np.arange(count)
        place = (slots + luck[:, :1]) / count
        # Multiples of unrelated irrational numbers fill the unit square evenly.
        source = (luck[:, 1:2] + slots * (np.sqrt(5) + 1) / 2) % 1
        sign = (luck[:, None, 2:] + slots * np.sqrt(2)) % 1
        chosen = np.where(
            source < own / (own + _OWN_TO_TRUST),
            start + (place * own).astype(np.int64),
            self._by_sum[(place * len(self.paths)).astype(np.int64)],
        )
        mirrored = sign < _FOLDS_TO_TRUST / (_FOLDS_TO_TRUST + self.folds) / 2
        return np.asarray(self.paths[chosen].swapaxes(1, 2) * np.where(mirrored, -1, 1))

    def save(self, folder: Path) -> None:
        np.save(folder / "errors.npy", self.paths, allow_pickle=False)
        (folder / "errors.json").write_text(json.dumps({"spans": self.spans, "folds": self.folds}))

    @classmethod
    def load(cls, folder: Path) -> ErrorPaths:
        saved = json.loads((folder / "errors.json").read_bytes())
        spans = {name: (start, count) for name, (start, count) in saved["spans"].items()}
        return cls(np.load(folder / "errors.npy", allow_pickle=False), spans, saved["folds"])


def _tamed(paths: Floats) -> Floats:
    """Shrink outlying paths, and the furthest to a usual size.

    A near-silent series that took off has errors of thousands of times its scale. They say nothing
    of the other series, nor of itself at the scale that it has now.
    """
    if not len(paths):
        return paths
    size = np.abs(paths).mean(axis=1, keepdims=True)
    times = np.maximum(size / max(np.quantile(size, 0.75, method="lower"), 1), _OUTLYING)
    return np.asarray(paths * np.maximum((_OUTLYING / times) ** 2, 1 / times))


def _filled(errors: Floats) -> Floats:
    """An unknown error repeats the one before it, or at the start the first that is known."""
    seen = np.isfinite(errors)
    steps = np.where(seen, np.arange(errors.shape[1]), seen.argmax(axis=1)[:, None])
    return np.take_along_axis(errors, np.maximum.accumulate(steps, axis=1), axis=1)
