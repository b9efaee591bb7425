"""S4, the structured state space model of Gu et al. (2022), in its diagonal form (S4D)."""

from __future__ import annotations

from math import ceil, log, pi
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn.functional import gelu, glu, pad

from manycast_neuralforecast.network import Windows
from manycast_neuralforecast.wrapper import Wrapper

_LONGEST_STEP = 0.1


class StateSpace(nn.Module):  # type: ignore[misc]
    """For each channel, the system x' = A x + B u, y = C x + D u, applied as one convolution.

    A is diagonal and complex, and B is 1. Only one of each conjugate pair of states is kept.
    """

    def __init__(self, channels: int, state_size: int, length: int) -> None:
        super().__init__()
        pairs = state_size // 2
        # The slowest channel's memory spans the sequence.
        shortest = min(1 / length, _LONGEST_STEP / 10)
        self.log_step = nn.Parameter(torch.linspace(log(shortest), log(_LONGEST_STEP), channels))
        # S4D-Lin: the nth eigenvalue starts at -1/2 + i pi n. The logarithm keeps it stable.
        self.log_decay = nn.Parameter(torch.full((channels, pairs), log(0.5)))
        self.frequency = nn.Parameter(pi * torch.arange(pairs).repeat(channels, 1))
        self.readout = nn.Parameter(torch.randn(channels, pairs, 2) * 0.5**0.5)
        self.skip = nn.Parameter(torch.randn(channels))

    def kernel(self, length: int) -> Tensor:
        """The response to an impulse, under a zero-order hold, as (channel, lag)."""
        eigenvalues = torch.complex(-self.log_decay.exp(), self.frequency)
        exponent = eigenvalues * self.log_step.exp()[:, None]
        weights = torch.view_as_complex(self.readout) * exponent.expm1() / eigenvalues
        # With lag = side * i + j, the powers are products from two small tables.
        side = ceil(length**0.5)
        powers = exponent[..., None] * torch.arange(side, device=exponent.device)
        coarse = weights[..., None] * (side * powers).exp()
        return 2 * (coarse.transpose(1, 2) @ powers.exp()).real.flatten(1)[:, :length]

    def forward(self, inputs: Tensor) -> Tensor:
        """Filter (window, time, channel) inputs. An output depends on no later input."""
        length = inputs.shape[1]
        size = next_fast_len(2 * length, real=True)
        spectrum = torch.fft.rfft(inputs.transpose(1, 2), size)
        spectrum = spectrum * torch.fft.rfft(self.kernel(length), size)
        filtered: Tensor = torch.fft.irfft(spectrum, size)[..., :length].transpose(1, 2)
        return filtered + self.skip * inputs


class _Block(nn.Module):  # type: ignore[misc]
    """A state space layer, then a gated mix of its channels, added to the block's input."""

    def __init__(self, channels: int, state_size: int, length: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.filter = StateSpace(channels, state_size, length)
        self.dropout = nn.Dropout(dropout)
        self.mix = nn.Linear(channels, 2 * channels)

    def forward(self, inputs: Tensor, kept: int) -> Tensor:
        """Return the last `kept` steps, as (window, kept, channel)."""
        filtered = self.filter(self.norm(inputs))[:, -kept:]
        return inputs[:, -kept:] + glu(self.mix(self.dropout(gelu(filtered))))


class S4Network(Windows):
    """Reads the window followed by a masked horizon, and fills in the masked steps."""

    EXOGENOUS_CAT = True

    def __init__(
        self, hidden_size: int, state_size: int, n_layers: int, dropout: float, **arguments: Any
    ) -> None:
        super().__init__(start_padding_enabled=False, **arguments)
        covariates = self.futr_exog_size + self.hist_exog_size + self.stat_exog_size
        self.encoder = nn.Linear(2 + covariates, hidden_size)
        length = self.input_size + self.h
        self.blocks = nn.ModuleList(
            _Block(hidden_size, state_size, length, dropout) for _ in range(n_layers)
        )
        self.decoder = nn.Linear(hidden_size, self.loss.outputsize_multiplier)

    def forward(self, window: dict[str, Any]) -> Tensor:
        """Forecast as (window, horizon, output)."""
        target, length = window["insample_y"], self.input_size + self.h
        seen = [target, torch.ones_like(target)]
        if self.hist_exog_size:
            seen.append(window["hist_exog"])
        inputs = [pad(torch.cat(seen, dim=-1), (0, 0, 0, self.h))]
        if self.futr_exog_size:
            inputs.append(window["futr_exog"])
        if self.stat_exog_size:
            inputs.append(window["stat_exog"][:, None].expand(-1, length, -1))
        hidden = self.encoder(torch.cat(inputs, dim=-1))
        for block in self.blocks:
            hidden = block(hidden, self.h if block is self.blocks[-1] else length)
        outputs: Tensor = self.decoder(hidden)
        return outputs


class S4(Wrapper):
    """S4: structured state space layers, for dependence far back."""

    hidden_size: PositiveInt = 32
    """Channels, each of which has a state space model of its own."""
    state_size: Annotated[int, Field(ge=2, multiple_of=2)] = 64
    """The size of each channel's state. It is even, since states come in conjugate pairs."""
    n_layers: PositiveInt = 2
    """State space layers."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of each layer's outputs that is dropped in training."""
    seasonal_inputs: bool = True
    """Give each step the target's latest values at the same point of each season."""
    learning_rate: PositiveFloat = 5e-3
    """Adam's learning rate."""

    network_class: ClassVar[Any] = S4Network
    most_steps: ClassVar[int] = 1000
    most_windows: ClassVar[int] = 32
