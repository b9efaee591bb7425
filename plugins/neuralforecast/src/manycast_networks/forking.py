"""Forking sequences: one pass of a recurrent encoder, trained to forecast from several origins."""

from __future__ import annotations

from math import ceil
from typing import Annotated, Any, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor

from manycast import Panel, Task
from manycast_neuralforecast.loss import Loss
from manycast_neuralforecast.network import Windows
from manycast_neuralforecast.wrapper import Wrapper


class ForkingNetwork(Windows):
    """A causal network that is given `forks - 1` further inputs in training.

    It forecasts from the end of the window and from each further input, and returns
    (window, origin * horizon, output). The window alone sets the scale, so no target leaks into it.
    """

    input_size: int

    def __init__(self, forks: int, periods: tuple[int, ...], **arguments: Any) -> None:
        super().__init__(start_padding_enabled=False, **arguments)
        if max(periods, default=0) > self.input_size:
            raise ValueError(f"`periods` must fit in `input_size`, which is {self.input_size}")
        self.forks, self.periods = forks, sorted(set(periods))

    def origins(self, target: Tensor) -> Tensor:
        """The positions to forecast from, in a (window, time) target, as (origin, 1)."""
        return torch.arange(self.input_size - 1, target.shape[1], device=target.device)[:, None]

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> Tensor | None:
        # Longer windows are cut, and the library puts the horizon back after the step.
        self.h = self.horizon_backup + self.forks - 1
        return super().training_step(batch, batch_idx)

    def _sample_windows(self, *arguments: Any, w_idxs: Tensor, **named: Any) -> Any:
        """Each origin counts as one of `windows_batch_size`."""
        if self.training:
            w_idxs = w_idxs[: ceil(len(w_idxs) / self.forks)]
        return super()._sample_windows(*arguments, w_idxs=w_idxs, **named)

    def _parse_windows(self, batch: dict[str, Any], windows: dict[str, Any]) -> Any:
        parsed = super()._parse_windows(batch, windows)
        if not self.training:
            return parsed
        targets = (part.unfold(1, self.horizon_backup, 1) for part in parsed[2:4])
        self.input_size += self.forks - 1
        longer = super()._parse_windows(batch, windows)
        self.input_size -= self.forks - 1
        return (*longer[:2], *(part.flatten(1)[..., None] for part in targets), *longer[4:])


class Forking(Wrapper):
    """A model whose network is trained on forking sequences."""

    loss: Loss | None = None
    """`quantile`, which is the default; or `mse`, `mae` or `huber`."""
    forks: PositiveInt = 8
    """Consecutive origins that one pass over a training window forecasts from."""
    periods: tuple[Annotated[int, Field(ge=2)], ...] | None = None
    """Seasonal periods, in steps. By default those of the spec's `seasons` that fit the window."""

    @model_validator(mode="after")
    def _refuse_distributions(self) -> Self:
        if self.loss and not (self.loss.is_point or self.loss.use == "quantile"):
            raise ValueError(
                f"{self._name} fits no distribution: use the loss `quantile`, `mse`, `mae` or "
                "`huber`."
            )
        return self

    def chosen_loss(self, counts: bool = False) -> Loss:
        return self.loss or Loss(use="quantile")

    def _settled(self, history: Panel, task: Task) -> Self:
        settled = super()._settled(history, task)
        if self.periods is not None:
            return settled
        periods = tuple(period for period in task.seasons if 1 < period <= settled._window)
        return settled.model_copy(update={"periods": periods})
