"""Deep factors with random effects (Wang and others, 2019)."""

from __future__ import annotations

from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from manycast_networks.state_space import (
    NARROWEST,
    UNKNOWN_LEVEL,
    GaussianNetwork,
    GaussianSampler,
    autoregression,
    covariance,
    trend_growth,
)
from manycast_neuralforecast.generative import Batch


class DeepFactorNetwork(GaussianNetwork):
    """A series is its own mix of an LSTM's global factors, plus its own random effect."""

    def __init__(
        self, hidden_size: int, layers: int, factors: int, random_effect: str, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self.random_effect = random_effect
        self.lstm = nn.LSTM(self.feature_size, hidden_size, layers, batch_first=True)
        self.factors = nn.Linear(hidden_size + self.feature_size, factors)
        size = self.embedding.embedding_dim + self.stat_exog_size
        self.loadings, self.local = nn.Linear(size, factors), nn.Linear(size, 7)
        self.damping = nn.Parameter(torch.tensor(3.0))

    def moments(self, batch: Batch, steps: int) -> tuple[Tensor, Tensor]:
        """`local` gives a series' drift, its AR(1) coefficient and then five deviations."""
        features = self.features(batch)[:, :steps]
        factors = self.factors(torch.cat([self.lstm(features)[0], features], dim=-1))
        series = torch.cat([self.embedded(batch), batch.static], dim=1)
        mean, size = self.levelled(batch, (factors * self.loadings(series)[:, None]).sum(-1))
        local, damping = self.local(series), self.damping.sigmoid()
        mean = mean + local[:, :1] / 10 * size * trend_growth(damping, steps)
        noise, level, trend, slope, passing = softplus(local[:, 2:]).split(1, dim=1)
        noise = (noise + NARROWEST).expand(-1, steps)
        if self.random_effect == "gaussian_process":
            matrix = _radial(4 * level, 1 + self.input_size * trend / 2, noise)
        else:
            innovations = torch.stack([level, trend / 10], dim=-1).expand(-1, steps, -1)
            matrix = covariance(innovations, slope / 3, noise, damping, ())
            matrix = matrix + autoregression(passing, local[:, 1:2].sigmoid(), steps)
        return mean, matrix * size[..., None] ** 2


def _radial(amplitude: Tensor, length: Tensor, noise: Tensor) -> Tensor:
    """The covariance of a Gaussian process with a radial basis kernel, around an unknown level.

    `amplitude` and the `length` scale are (window, 1), and `noise` is (window, step).
    """
    steps = torch.arange(noise.shape[1], device=noise.device)
    distance = (steps[:, None] - steps) / length.double()[..., None]
    kernel = amplitude.double()[..., None] ** 2 * (-(distance**2) / 2).exp()
    return kernel + UNKNOWN_LEVEL**2 + torch.diag_embed(noise.double() ** 2)


class DeepFactor(GaussianSampler):
    """Patterns that all series share, and a random effect for each series."""

    factors: PositiveInt = 10
    """How many global factors the LSTM gives."""
    random_effect: Literal["state_space", "gaussian_process"] = "state_space"
    """The model of what the factors leave: a level with a damped trend, or a Gaussian process."""
    learning_rate: PositiveFloat = 2e-2
    """Adam's learning rate. It is high, since each series must learn its own loadings."""

    network_class = DeepFactorNetwork
