"""DeepVAR with a low-rank Gaussian distribution (Salinas and others, 2019)."""

from __future__ import annotations

from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.linalg import cholesky, solve_triangular
from torch.nn.functional import pad, softplus

from manycast import Panel, Task
from manycast_networks.probabilistic import SeasonalNetwork, SeasonalSampler
from manycast_neuralforecast.generative import Batch, Draws

# In units of the window's scale.
_NARROWEST = 0.01
_MOST_PATHS_AT_ONCE = 8_000


class DeepVARNetwork(SeasonalNetwork):
    """One LSTM runs along each series, and gives its mean, its own noise and its loadings.

    At each step the series are jointly normal. Their covariance is a diagonal matrix plus the
    product of the loadings, so it can be trained on a few series at a time.
    """

    def __init__(self, hidden_size: int, layers: int, rank: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.rank, self.aligned = rank, rank > 0
        seasonal = (lag for p in self.harmonics for lag in (p, p + 1, 2 * p, 3 * p, 4 * p))
        self.target_lags = sorted({lag for lag in (1, 2, 3, *seasonal) if lag <= self.input_size})
        size = len(self.target_lags) + self.feature_size + self.stat_exog_size
        self.lstm = nn.LSTM(size, hidden_size, layers, batch_first=True)
        self.mean = nn.Linear(hidden_size + size, 1)
        self.spread = nn.Linear(hidden_size + self.embedding.embedding_dim, 1 + rank)

    @property
    def at_once(self) -> int:
        return int(max(_MOST_PATHS_AT_ONCE // self.paths, 1))

    def objective(self, batch: Batch) -> Tensor:
        size, inputs = self.input_size, self._inputs(batch)
        # The inputs set the window's scale, so only the horizon is a fair test.
        hidden = self.lstm(inputs)[0][:, size:]
        mean, noise, loadings = self._distribution(hidden, inputs[:, size:], self.embedded(batch))
        seen = batch.observed[:, size:]
        parts = batch.target[:, size:] - mean, noise, loadings, seen
        total = low_rank_loss(*(batch.by_time(part).transpose(1, 2) for part in parts))
        return total.sum() / seen.sum().clamp(min=1)

    def sample(self, batch: Batch, draws: Draws) -> Tensor:
        size, lags, inputs = self.input_size, self.target_lags, self._inputs(batch)
        _, state = self.lstm(inputs[:, :size])
        state = tuple(part.repeat_interleave(self.paths, dim=1) for part in state)
        embedded, shape = self.embedded(batch), (len(inputs), self.paths)
        own, shared = draws.own(self.h), draws.shared(self.h, self.rank)
        values = list(batch.target[:, :size, None].expand(-1, -1, self.paths).unbind(1))
        for step in range(self.h):
            lagged = torch.stack([values[-lag] for lag in lags], dim=-1)
            others = inputs[:, size + step, None, len(lags) :].expand(*shape, -1)
            now = torch.cat([lagged, others], dim=-1)
            hidden, state = self.lstm(now.flatten(0, 1)[:, None], state)
            mean, noise, loadings = self._distribution(hidden.reshape(*shape, -1), now, embedded)
            values.append(mean + noise * own[:, step] + (loadings * shared[step].T).sum(-1))
        return torch.stack(values[size:], dim=1)

    def _inputs(self, batch: Batch) -> Tensor:
        """Lagged values and then all else, as (window, step, input). Before a window lies 0."""
        steps = batch.target.shape[1]
        lagged = [pad(batch.target, (lag, 0))[:, :steps, None] for lag in self.target_lags]
        static = batch.static[:, None].expand(-1, steps, -1)
        return torch.cat([*lagged, self.features(batch), static], dim=-1)

    def _distribution(
        self, hidden: Tensor, inputs: Tensor, embedded: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean and the noise's deviation as (window, n), and loadings as (window, n, rank)."""
        mean = self.mean(torch.cat([hidden, inputs], dim=-1))[..., 0]
        series = embedded[:, None].expand(-1, hidden.shape[1], -1)
        outputs = self.spread(torch.cat([hidden, series], dim=-1))
        noise = softplus(outputs[..., :1]) + _NARROWEST
        return mean, noise[..., 0], noise * outputs[..., 1:]


def low_rank_loss(errors: Tensor, noise: Tensor, loadings: Tensor, seen: Tensor) -> Tensor:
    """The negative log density of the `seen` errors, less its constant, by Woodbury's identity.

    The covariance is `diag(noise**2) + loadings @ loadings.T`. `loadings` is (..., series, rank),
    the other arguments are (..., series), and the result is (...).
    """
    errors, loadings = errors * seen / noise, (loadings * (seen / noise)[..., None]).double()
    identity = torch.eye(loadings.shape[-1], device=loadings.device)
    factor = cholesky(identity + loadings.mT @ loadings)
    explained = solve_triangular(factor, loadings.mT @ errors.double()[..., None], upper=False)
    squares = errors.square().sum(-1) - explained.square().sum((-2, -1))
    return squares / 2 + (noise.log() * seen).sum(-1) + factor.diagonal(0, -2, -1).log().sum(-1)


class DeepVAR(SeasonalSampler):
    """An autoregressive LSTM whose sample paths are correlated across series."""

    rank: NonNegativeInt = 5
    """How many shocks the series share. With 0, or with `origin: own`, they are independent."""
    batch_size: PositiveInt = 20
    """Series whose joint likelihood a training step takes."""

    network_class = DeepVARNetwork
    most_steps = 1000
    most_windows = 100
    options_to_report = ("periods", "rank")

    def _suited(self, history: Panel, task: Task) -> dict[str, Any]:
        return super()._suited(history, task) | {"rank": self.rank if history.shared else 0}
