"""The library's networks, with their handling of windows corrected.

The methods here override private ones of `BaseModel`; the tests compare the result with the
library's own.
"""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import torch
from neuralforecast.common._base_model import BaseModel
from torch import Tensor
from torch.nn.functional import pad

from manycast_neuralforecast.inputs import INSIDE, MASK, Layout

Network = Any
"""An instance of one of the library's classes."""

# In a series' units. Without it, a nearly flat window makes whatever follows look enormous.
_LEAST_SCALE = 0.25


def new_network(network_class: Any, layout: Layout, arguments: dict[str, Any]) -> Network:
    """Build a network of this class, with its handling of windows corrected."""
    network = _corrected(network_class)(**arguments, **layout.arguments())
    network.lags = layout.lags
    network.scaler.compute_statistics = partial(_floored, network.scaler.compute_statistics)
    return network


@cache
def _corrected(network_class: Any) -> Any:
    if issubclass(network_class, Windows):
        return network_class
    return type(network_class.__name__, (Windows, network_class), {})


def _floored(statistics: Any, **arguments: Any) -> tuple[Tensor, Tensor]:
    shift, scale = statistics(**arguments)
    return shift, scale.clamp(min=_LEAST_SCALE)


class _NoWindowsError(Exception):
    """No series of this batch has both an observed input and an observed target."""


class Windows(BaseModel):  # type: ignore[misc]
    """The library's base class, corrected. A network of our own derives from it."""

    lags: tuple[tuple[int, int], ...]
    h: int

    def _get_temporal_exogenous_cols(self, temporal_cols: Any) -> list[str]:
        """None are scaled by window, which would give one price or flag many values."""
        return []

    def _normalization(self, windows: dict[str, Any], y_idx: int) -> dict[str, Any]:
        temporal, size = windows["temporal"], self.input_size
        # Filled-in inputs count, so that a gap does not move a window's centre.
        temporal[:, :size, windows["temporal_cols"].get_loc(MASK)] = 1
        super()._normalization(windows, y_idx)  # in place
        if self.lags:
            temporal[:, :, -len(self.lags) - 1 :] = self._seasonal_inputs(temporal[:, :, y_idx])
        return windows

    def _seasonal_inputs(self, target: Tensor) -> Tensor:
        """At each step, the latest input a whole number of periods before it; then the step."""
        position = torch.arange(target.shape[1], device=target.device)
        step = (position - self.input_size + 1).clamp(min=0)
        columns = []
        for period, more in self.lags:
            source = position - period * ((step + period - 1) // period).clamp(min=1) - more
            columns.append(target[:, torch.where(source < 0, position, source)])
        columns.append((step / self.horizon_backup)[None, :, None].expand_as(target))
        return torch.stack(columns, dim=2)

    def _create_windows(self, batch: dict[str, Any], step: str) -> Any:
        """Training windows as a view, and only those that lie within their series.

        The library copies every window of a batch at each step, and trains on its own padding.
        """
        if step != "train" or self.MULTIVARIATE:
            return super()._create_windows(batch, step)
        temporal, columns = batch["temporal"], batch["temporal_cols"]
        temporal = pad(temporal[..., : temporal.shape[-1] - self.val_size], (0, self.h))
        size, length = self.input_size + self.h, temporal.shape[-1]
        starts = max(length - size + 1, 0)
        seen = pad(temporal[:, columns.get_loc(MASK)].cumsum(1), (1, 0))
        at_origin = seen[:, self.input_size :][:, :starts]
        usable = (at_origin > seen[:, :starts]) & (seen[:, size:] > at_origin)
        row, start = (usable & (temporal[:, columns.get_loc(INSIDE), :starts] > 0)).nonzero().T
        if not len(row):
            raise _NoWindowsError
        windows = temporal.transpose(1, 2).flatten(0, 1).unfold(0, size, 1).transpose(1, 2)
        if (static := batch.get("static")) is not None:
            static = static.repeat_interleave(length, dim=0)
        chosen = row * length + start
        return windows[..., None], static, batch.get("static_cols"), chosen, None, columns

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> Tensor | None:
        try:
            return super().training_step(batch, batch_idx)
        except _NoWindowsError:
            self.h = self.horizon_backup
            return None

    def _predict_step_recurrent_batch(self, y_idx: int, **window: Any) -> Tensor:
        """Moments over sample paths. The library feeds back the mean, so nothing would widen."""
        if not self.loss.is_distribution_output:
            return super()._predict_step_recurrent_batch(y_idx=y_idx, **window)
        series, size, paths = len(window["insample_y"]), self.input_size, self.n_samples

        def for_each_path(values: Tensor, dim: int = 0) -> Tensor:
            return values.repeat_interleave(paths, dim=dim)

        loc, scale = map(for_each_path, self._get_loc_scale(y_idx))
        static = window.pop("stat_exog")
        window = {key: values for key, values in window.items() if values is not None}
        absent = {"futr_exog": None, "hist_exog": None}
        self.rnn_state, self.maintain_state, self.h = None, True, 1
        first = {key: values[:, :size] for key, values in window.items()}
        output = for_each_path(self(absent | first | {"stat_exog": static}))
        state: Any = self.rnn_state
        several = isinstance(state, tuple)
        self.rnn_state = (
            tuple(for_each_path(part, 1) for part in state) if several else for_each_path(state, 1)
        )
        absent["stat_exog"] = None if static is None else for_each_path(static)

        # All series share their shocks, so that a forecast does not depend on its company.
        generator = torch.Generator().manual_seed(self.random_seed)
        scores = torch.special.ndtri((torch.arange(paths) + 0.5) / paths)
        steps = []
        for step in range(self.horizon_backup):
            arguments = self.loss.scale_decouple(self.loss.domain_map(output), loc, scale)
            moments = self.loss.moments(arguments)
            mean, deviation, freedom = moments.reshape(series, paths, 3).unbind(-1)
            spread = (deviation.square().mean(1) + mean.var(1, correction=0)).sqrt()
            steps.append(torch.stack([mean.mean(1), spread, freedom.mean(1)], dim=-1))
            if step + 1 == self.horizon_backup:
                break
            if self.loss.distribution in ("Poisson", "NegativeBinomial"):
                drawn = self.loss.get_distribution(arguments).sample()
            else:
                shocks = scores[torch.randperm(paths, generator=generator)].to(mean.device)
                drawn = (mean + deviation * shocks).reshape(loc.shape)
            now = {key: for_each_path(rows[:, size + step, None]) for key, rows in window.items()}
            output = self(absent | now | {"insample_y": (drawn - loc) / scale})
        self.rnn_state, self.maintain_state, self.h = None, False, self.horizon_backup
        return torch.stack(steps, dim=1)
