"""What DeepState, DeepFactor and DeepVAR share: an LSTM's options, and features of time."""

from __future__ import annotations

from dataclasses import replace
from math import tau
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from manycast import Future, Panel, Task
from manycast_networks.clock import clock_steps
from manycast_neuralforecast import sizing
from manycast_neuralforecast.generative import Batch, Generative
from manycast_neuralforecast.inputs import Inputs, Layout
from manycast_neuralforecast.sampler import Sampler

_MOST_HARMONICS = 6


class SeasonalNetwork(Generative):
    """A network that knows where each step lies in each season."""

    EXOGENOUS_HIST = False
    EXOGENOUS_CAT = True

    def __init__(self, periods: tuple[int, ...], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.harmonics = {period: min(period // 2, _MOST_HARMONICS) for period in periods}
        self.feature_size = 1 + 2 * sum(self.harmonics.values()) + self.futr_exog_size

    def features(self, batch: Batch) -> Tensor:
        """A constant, Fourier terms and the known covariates, as (window, step, feature)."""
        parts = [torch.ones_like(batch.target)[..., None]]
        for period, count in self.harmonics.items():
            orders = torch.arange(1, count + 1, device=batch.target.device)
            angles = batch.columns[f"phase {period}"][..., None] * orders * (tau / period)
            parts += [angles.sin(), angles.cos()]
        return torch.cat([*parts, batch.known], dim=-1)


class SeasonalSampler(Sampler):
    """The model of a `SeasonalNetwork`."""

    hidden_size: PositiveInt = 40
    """Units in each layer of the LSTM."""
    layers: PositiveInt = 1
    """Layers of the LSTM."""
    embedding_size: PositiveInt = 10
    """The length of the vector that is learned for each series."""
    periods: tuple[Annotated[int, Field(ge=2)], ...] | None = None
    """Seasonal periods, in steps. By default the spec's that a typical series holds twice."""

    @property
    def _recurrent(self) -> bool:
        """No step has outputs of its own, so the horizon may be longer than any series."""
        return True

    def dataset_inputs(self, layout: Layout, history: Panel, future: Future, task: Task) -> Inputs:
        inputs = super().dataset_inputs(layout, history, future, task)

        def phases(ticks: Any) -> dict[str, Any]:
            steps = clock_steps(history.calendar, ticks)
            return {f"phase {period}": 1.0 * (steps % period) for period in self.periods or ()}

        return replace(
            inputs,
            columns=inputs.columns | phases(history.ticks()),
            ahead=inputs.ahead | phases(history.future_ticks(future.horizon)),
        )

    def _suited(self, history: Panel, task: Task) -> dict[str, Any]:
        length = sizing.usual_length(history)
        usual = tuple(period for period in task.seasons if 1 < period <= length // 2)
        return {"periods": usual if self.periods is None else self.periods}
