"""Deep state space models (Rangapuram and others, 2018)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from manycast_networks.state_space import (
    NARROWEST,
    GaussianNetwork,
    GaussianSampler,
    autoregression,
    change_size,
    covariance,
    trend_growth,
)
from manycast_neuralforecast.generative import Batch


class DeepStateNetwork(GaussianNetwork):
    """An LSTM gives the parameters of a level, a trend and seasons at every step."""

    def __init__(self, hidden_size: int, layers: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        # A longer season cannot be estimated from one window. The offset carries it.
        self.periods = [period for period in self.harmonics if period < self.input_size]
        parts = 2 + len(self.periods)
        size = self.feature_size + self.embedding.embedding_dim + self.stat_exog_size + parts
        self.lstm = nn.LSTM(size, hidden_size, layers, batch_first=True)
        self.each_step = nn.Linear(hidden_size, 2 + parts)
        self.first_step = nn.Linear(hidden_size, 2 + parts)
        self.regression = nn.Parameter(torch.zeros(self.futr_exog_size))
        self.damping = nn.Parameter(torch.tensor(3.0))
        # As in exponential smoothing, the trend and seasons start by moving less than the level.
        self.register_buffer("sizes", torch.tensor([1, 0.1, *[0.3] * len(self.periods)]))

    def moments(self, batch: Batch, steps: int) -> tuple[Tensor, Tensor]:
        """The LSTM's outputs at each step are the offset, the noise and the innovations.

        Those at the first step also give the mean slope, the AR(1) state's deviation and
        coefficient, and the deviations of the first trend and seasons.
        """
        fixed = torch.cat([self.embedded(batch), batch.static, self._roughness(batch)], dim=1)
        inputs = [self.features(batch)[:, :steps], fixed[:, None].expand(-1, steps, -1)]
        hidden, _ = self.lstm(torch.cat(inputs, dim=-1))
        outputs, first = self.each_step(hidden), self.first_step(hidden[:, 0])
        offset = outputs[..., 0] + batch.known[:, :steps] @ self.regression
        mean, size = self.levelled(batch, offset)
        damping, sizes = self.damping.sigmoid(), self.sizes
        drift = first[:, :1] * sizes[1] * size * trend_growth(damping, steps)
        matrix = covariance(
            softplus(outputs[..., 2:]) * sizes,
            softplus(first[:, 3:]) * sizes[1:] * 3,
            softplus(outputs[..., 1]) + NARROWEST,
            damping,
            self.periods,
        )
        matrix = matrix + autoregression(softplus(first[:, 1:2]), first[:, 2:3].sigmoid(), steps)
        return mean + drift, matrix * size[..., None] ** 2

    def _roughness(self, batch: Batch) -> Tensor:
        """How the inputs' changes grow with the lag, which tells noise from trend and season."""
        inputs = batch.target[:, : self.input_size]
        sizes = torch.cat([change_size(inputs, lag) for lag in (1, 2, *self.periods)], dim=1)
        return (sizes + NARROWEST).log()


class DeepState(GaussianSampler):
    """A state space model of level, trend and seasons, whose parameters an LSTM gives."""

    network_class = DeepStateNetwork
