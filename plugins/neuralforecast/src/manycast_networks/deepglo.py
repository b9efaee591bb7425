"""DeepGLO, after Sen, Yu and Dhillon (2019)."""

from __future__ import annotations

from typing import Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import huber_loss, pad

from manycast_networks.related import JointModel, JointNetwork, zero_linear


class _Convolutions(nn.Module):  # type: ignore[misc]
    """Causal convolutions whose dilation grows by the kernel size, until they span the window.

    Only the last step's state is needed. It reads every `kernel`-th step of the layer below, so
    each layer is worked out at those steps alone.
    """

    def __init__(self, channels: int, size: int, kernel: int, window: int) -> None:
        super().__init__()
        self.kernel, self.layers = kernel, nn.ModuleList([nn.Linear(kernel * channels, size)])
        while kernel ** len(self.layers) < window:
            self.layers.append(nn.Linear(kernel * size, size))

    def forward(self, values: Tensor) -> Tensor:
        """Map (sequence, step, channel) values to the last state, as (sequence, size)."""
        for depth, layer in enumerate(self.layers):
            values = pad(values, (0, 0, -values.shape[1] % self.kernel, 0))
            groups = values.unflatten(1, (-1, self.kernel))
            values = layer(groups.flatten(2)).relu()
            if depth:
                values = values + groups[:, :, -1]
        return values[:, 0]


class _Network(JointNetwork):
    def __init__(
        self, rank: int, hidden_size: int, kernel_size: int, factor_weight: float, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        rank, window, self.factor_weight = min(rank, self.n_series), self.input_size, factor_weight
        self.loadings = nn.Parameter(torch.randn(self.n_series, rank) / self.n_series**0.5)
        self.global_convolutions = _Convolutions(rank, hidden_size, kernel_size, window)
        self.global_dense = zero_linear(hidden_size, self.h * rank)
        self.global_residual = zero_linear(window, self.h)
        self.local_convolutions = _Convolutions(2, hidden_size, kernel_size, window)
        self.local_dense = zero_linear(hidden_size, 2 * self.h)
        self.local_residual = zero_linear(window, self.h)

    def points(self, target: Tensor) -> Tensor:
        # With orthonormal loadings, a projection gives the factors that fit by least squares.
        basis = torch.linalg.qr(self.loadings)[0]
        unit = (basis.shape[0] / basis.shape[1]) ** 0.5
        factors = target @ basis
        state = self.global_convolutions(factors / unit)
        ahead = unit * self.global_dense(state).unflatten(1, (self.h, -1))
        ahead = ahead + self.global_residual(factors.mT).mT
        fitted, forecast = factors @ basis.T, ahead @ basis.T
        self._global = target - fitted, forecast, basis

        state = self.local_convolutions(torch.stack([target.mT, fitted.mT], dim=-1).flatten(0, 1))
        own, trust = self.local_dense(state).unflatten(0, (len(target), -1)).mT.chunk(2, dim=1)
        return own + (1 + trust) * forecast + self.local_residual((target - fitted).mT).mT

    def _parse_windows(self, batch: dict[str, Any], windows: dict[str, Any]) -> Any:
        parsed = super()._parse_windows(batch, windows)
        self._ahead = parsed[2:4]
        return parsed

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> Tensor | None:
        """Add the factorisation's error, and that of the factors' forecast, to the loss."""
        if (loss := super().training_step(batch, batch_idx)) is None:
            return None
        (unexplained, forecast, basis), (actual, observed) = self._global, self._ahead
        missed = ((forecast - actual) * observed) @ basis @ basis.T
        errors = sum(huber_loss(one, torch.zeros_like(one)) for one in (unexplained, missed))
        return loss + self.factor_weight * errors


class DeepGLO(JointModel):
    """A convolutional network forecasts shared factors, and a second one each series from those."""

    rank: PositiveInt = 16
    """The number of factors, which is at most that of series."""
    hidden_size: PositiveInt = 32
    """Channels in each layer of both convolutional networks."""
    kernel_size: int = Field(4, ge=2)
    """Steps that a filter reads, and the ratio of each layer's dilation to the last one's."""
    factor_weight: NonNegativeFloat = 0.5
    """The weight in the loss of the factorisation's error, and of the factors' forecast error."""

    network_class = _Network
