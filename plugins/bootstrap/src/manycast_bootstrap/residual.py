"""The residual bootstrap: a model's own out-of-sample errors, replayed as whole paths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from zlib import crc32

import numpy as np
from pydantic import Field, JsonValue

from manycast import (
    Bools,
    Capabilities,
    Fitted,
    Floats,
    Forecast,
    Future,
    Model,
    Panel,
    Task,
    count_quantiles,
    sparse_counts,
)
from manycast_bootstrap.errors import ErrorPaths, scale_of

_BLOCK = 1_000_000
_HANDS = 1021
# With fewer values, a series' scale is too unsure to multiply anything by.
_FEWEST_FOR_SCALE = 6


class Bootstrap(Model):
    """Sample paths and quantiles for another declared model, from its errors in the backtest."""

    member: str
    """The name of a declared model, which may be an ensemble."""
    paths: Annotated[int, Field(ge=20, le=10_000)] = 200
    """How many paths to draw for each series."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(quantiles=True, counts=True)

    def member_names(self) -> Sequence[str]:
        return (self.member,)

    def fit(self, history: Panel, task: Task) -> Fitted:
        return _Replay(self, task, ErrorPaths.of(task.record, self.member, task.horizon))

    def load(self, folder: Path, task: Task) -> Fitted:
        return _Replay(self, task, ErrorPaths.load(folder))


@dataclass(frozen=True)
class _Replay(Fitted):
    model: Bootstrap
    task: Task
    errors: ErrorPaths

    def predict(self, history: Panel, future: Future) -> Forecast:
        member, count = future.forecasts[self.model.member], self.model.paths
        scale, sparse = scale_of(history, self.task), sparse_counts(history)
        # A fallback's forecast is not the one that made these errors.
        usable = ~np.isnan(scale) & (history.observed >= _FEWEST_FOR_SCALE) & ~member.fell_back()
        # Chance is dealt by id, so that neither the other series nor their order change a result.
        rng = np.random.default_rng(self.task.seed)
        shuffles, luck = rng.random((_HANDS, count)).argsort(), rng.random((_HANDS, 3))
        turn, hand = np.divmod([crc32(name.encode()) for name in history.ids], _HANDS)

        paths = np.empty((*member.mean.shape, count))
        bands = np.empty((*member.mean.shape, len(self.task.quantiles)))
        for rows in np.array_split(
            np.arange(len(paths)), min(paths.size // _BLOCK + 1, len(paths))
        ):
            ids, part = [history.ids[row] for row in rows], member.take(rows)
            drawn = self._drawn(part, ids, scale[rows], usable[rows], luck[hand[rows]])
            counts = sparse[rows]
            bands[rows] = np.moveaxis(np.quantile(drawn, self.task.quantiles, axis=-1), 0, -1)
            if counts.any():
                drawn[counts], bands[rows[counts]] = _as_counts(
                    drawn[counts], part.mean[counts], self.task.quantiles
                )
            # Unshuffled, every series' first path would replay the same error.
            order = (shuffles[hand[rows]] + turn[rows, None]) % count
            paths[rows] = np.take_along_axis(drawn, order[:, None], axis=-1)
        return Forecast(member.mean, bands, paths=paths)

    def _drawn(
        self, member: Forecast, ids: Sequence[str], scale: Floats, usable: Bools, luck: Floats
    ) -> Floats:
        levels, count = self.task.quantiles, self.model.paths
        median = member.median(levels)
        errors = self.errors.drawn(ids, count - self.errors.lacking(count), luck)
        replayed = median[..., None] + scale[:, None, None] * errors
        if len(levels) == 1:
            # A lone quantile has no spread to draw from, so the series' usual change stands in.
            levels, spread = (0.1, 0.9), np.sqrt(np.pi / 2) * np.nan_to_num(scale)[:, None]
            member = Forecast.normal(median, spread * np.ones_like(median), levels)
        paths = member.sampled(levels, count)
        prior = member.sampled(levels, self.errors.lacking(count))
        paths[usable] = np.concatenate([prior, replayed], axis=-1)[usable]
        return paths

    def save(self, folder: Path) -> None:
        self.errors.save(folder)

    def details(self) -> dict[str, JsonValue]:
        return {"error_paths": len(self.errors.paths), "folds": self.errors.folds}


def _as_counts(paths: Floats, mean: Floats, levels: Sequence[float]) -> tuple[Floats, Floats]:
    """Paths and quantiles of counts with this mean, and with the spread and ranks of `paths`.

    Replayed on a sparse series, errors would give fractions and negative demand.
    """
    count, variance = paths.shape[-1], paths.var(axis=-1)
    ordered = count_quantiles(mean, variance, ((np.arange(count) + 0.5) / count).tolist())
    # Ties are broken by a shuffle of each step's own, or they would make the steps move together.
    ties = np.random.default_rng(0).random(paths.shape[1:])
    order = np.lexsort((np.broadcast_to(ties, paths.shape), paths), axis=-1)
    counts = np.empty_like(paths)
    np.put_along_axis(counts, order, ordered, axis=-1)
    return counts, count_quantiles(mean, variance, levels)
