"""The base of networks that have a likelihood of their own, and forecast by drawing paths."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from manycast_neuralforecast.inputs import INSIDE, MASK
from manycast_neuralforecast.network import Windows, _NoWindowsError

NUMBER_COLUMN = "series number"
"""The static column that numbers the series of the fit from 1. A new series is 0."""
SEED_COLUMNS = ("seed high", "seed low")
"""Static columns that hold a hash of each series' id, in halves that single precision keeps."""


@dataclass(frozen=True)
class Batch:
    """Windows of some series. A step is one of the input's or of the horizon's."""

    target: Tensor
    """Scaled by window and with gaps filled in, as (window, step). At a forecast, the horizon's
    values mean nothing."""
    observed: Tensor
    """1 where the target was observed, and else 0, as (window, step)."""
    centre: Tensor
    scale: Tensor
    """`centre + scale * target` is in the series' units. Both are (window, 1)."""
    known: Tensor
    """Known covariates, as (window, step, covariate)."""
    past: Tensor
    """Past covariates, as (window, input step, covariate)."""
    static: Tensor
    """Static covariates, as (window, covariate)."""
    columns: Mapping[str, Tensor]
    """The dataset's columns by name: as (window, step), or if static as (window,)."""
    together: int
    """Each run of so many windows covers the same times, in the same series."""

    def by_time(self, values: Tensor) -> Tensor:
        """Reshape (window, ...) to (time, series, ...)."""
        return values.unflatten(0, (-1, self.together))


class Draws:
    """Standard normal draws in mirrored pairs, with the paths on the last axis.

    They depend on the seed and on a series' id alone. So a series gets the same paths whichever
    others are forecast with it, and on any device.
    """

    def __init__(self, batch: Batch, seed: int, paths: int) -> None:
        hashes = torch.stack([batch.columns[name] for name in SEED_COLUMNS], dim=1).long()
        self._own = [np.random.default_rng([seed, 1, *halves]) for halves in hashes.tolist()]
        self._shared = np.random.default_rng([seed, 0])
        self._paths, self._device = paths, batch.target.device

    def own(self, *shape: int) -> Tensor:
        """Independent for each series, as (window, *shape, path)."""
        return torch.stack([self._drawn(one, shape) for one in self._own]).to(self._device)

    def shared(self, *shape: int) -> Tensor:
        """The same for all series, as (*shape, path)."""
        return self._drawn(self._shared, shape).to(self._device)

    def _drawn(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        half = generator.standard_normal((*shape, (self._paths + 1) // 2), np.float32)
        return torch.from_numpy(np.concatenate([half, -half], axis=-1)[..., : self._paths])


class Generative(Windows):
    """A subclass gives `objective` and `sample`. The library's trainer does the rest."""

    aligned = False
    """Whether `objective` needs windows of several series at the same times."""

    def __init__(self, paths: int, series: int, embedding_size: int, **arguments: Any) -> None:
        super().__init__(start_padding_enabled=False, **arguments)
        self.paths, self.embedding = paths, nn.Embedding(series + 1, embedding_size)
        # Small, since a series of a large panel is met too seldom to unlearn much.
        nn.init.normal_(self.embedding.weight, std=0.1)

    def embedded(self, batch: Batch) -> Tensor:
        """Each series' learned vector, as (window, size). A new series gets the mean one."""
        return self._lookup_embedding(self.embedding, batch.columns[NUMBER_COLUMN].long())

    def objective(self, batch: Batch) -> Tensor:
        """The negative log likelihood of an observed value, on average, up to a constant."""
        raise NotImplementedError

    def sample(self, batch: Batch, draws: Draws) -> Tensor:
        """Paths of the scaled target, as (window, horizon, path)."""
        raise NotImplementedError

    @property
    def at_once(self) -> int:
        """How many windows to work on at a time outside training, to bound the memory."""
        return int(self.inference_windows_batch_size)

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> Tensor | None:
        try:
            windows, static, _, usable, *_ = self._create_windows(batch, "train")
        except _NoWindowsError:
            return None
        series, _, length = batch["temporal"].shape
        together = series if self.aligned else 1
        count = max(self.windows_batch_size // together, 1)
        chosen = usable[torch.randint(len(usable), (count,), device=usable.device)]
        if self.aligned:
            # All series end at one time, so equal places in their rows are equal times.
            stride = length - self.val_size + self.h
            rows = torch.arange(series, device=usable.device)
            chosen = (chosen[:, None] % stride + stride * rows).flatten()
        loss = self.objective(self._batch(batch, windows, static, chosen, together))
        if not loss.isfinite():
            raise ValueError("training diverged. Lower `learning_rate`.")
        self.train_trajectories.append((self.global_step, loss.item()))
        return loss

    def validation_step(self, batch: dict[str, Any], batch_idx: int) -> None:
        for part in self._batches(batch, "val", self.aligned) if self.val_size else ():
            weight = part.observed[:, self.input_size :].sum().clamp(min=1e-6)
            loss = self.objective(part).float()
            self.validation_step_outputs.append(torch.stack([loss * weight, weight]))

    def predict_step(self, batch: dict[str, Any], batch_idx: int) -> Tensor:
        paths = []
        for part in self._batches(batch, "predict", False):
            drawn = self.sample(part, Draws(part, self.random_seed, self.paths)).float()
            paths.append(part.centre[..., None] + part.scale[..., None] * drawn)
        return torch.cat(paths)

    def _batches(self, batch: dict[str, Any], step: str, aligned: bool) -> Iterator[Batch]:
        """All windows for validation or for a forecast, a few at a time."""
        windows, static, _, every, *_ = self._create_windows(batch, step)
        series = len(batch["temporal"])
        together, by_time = series if aligned else 1, every.reshape(series, -1).T.flatten()
        for chosen in by_time.split(max(self.at_once // together, 1) * together):
            yield self._batch(batch, windows, static, chosen, together)

    def _batch(
        self, batch: dict[str, Any], windows: Tensor, static: Tensor, chosen: Tensor, together: int
    ) -> Batch:
        names, size, index = batch["temporal_cols"], self.input_size, batch["y_idx"]
        temporal, static = windows[chosen], static[chosen]
        columns = dict(zip(names, temporal[..., 0].clone().unbind(-1), strict=True))
        columns |= zip(batch["static_cols"], static.unbind(-1), strict=True)
        # A window that starts in the library's padding, or has no observed input, teaches nothing.
        usable = columns[INSIDE][:, :1] * columns[MASK][:, :size].amax(1, keepdim=True)
        cut = {"temporal": temporal, "temporal_cols": names}
        cut |= {"static": static, "static_cols": batch["static_cols"]}
        *_, past, known, fixed = self._parse_windows(batch, self._normalization(cut, index))
        target = temporal[:, :, index, 0]
        centre, scale = (one[..., 0] for one in self._get_loc_scale(index))
        none = target.new_zeros(*target.shape, 0)
        return Batch(
            target,
            columns[MASK] * usable,
            centre,
            scale,
            none if known is None else known,
            none[:, :size] if past is None else past,
            none[:, 0] if fixed is None else fixed,
            columns,
            together,
        )
