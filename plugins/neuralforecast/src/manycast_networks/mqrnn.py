"""MQ-RNN, the multi-horizon quantile recurrent forecaster of Wen et al. (2017)."""

from __future__ import annotations

from typing import Any, ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from manycast_networks.forking import Forking, ForkingNetwork


class MQRNNNetwork(ForkingNetwork):
    """An LSTM encoder, a global decoder for the whole horizon, and a local one for each step."""

    EXOGENOUS_CAT = True

    def __init__(
        self, hidden_size: int, n_layers: int, context_size: int, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self.context_size = context_size
        covariates = self.futr_exog_size + self.hist_exog_size + self.stat_exog_size
        self.encoder = nn.LSTM(
            1 + len(self.periods) + covariates, hidden_size, n_layers, batch_first=True
        )
        self.global_decoder = nn.Sequential(
            nn.Linear(hidden_size + self.h * self.futr_exog_size, hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, (self.h + 1) * context_size),
        )
        self.local_decoder = nn.Sequential(
            nn.Linear(
                2 * context_size + self.futr_exog_size + 1 + 2 * len(self.periods), hidden_size
            ),
            nn.ReLU(),
            nn.Linear(hidden_size, self.loss.outputsize_multiplier),
        )

    def forward(self, window: dict[str, Any]) -> Tensor:
        """Forecast from each origin, as (window, origin * horizon, output)."""
        target, horizon = window["insample_y"][..., 0], self.horizon_backup
        known = window["futr_exog"] if self.futr_exog_size else None
        origins, steps = self.origins(target), torch.arange(1, horizon + 1, device=target.device)
        states = self.encoder(self._encoder_inputs(target, known, window))[0][:, origins[:, 0]]

        # As (window, origin, step, covariate).
        ahead = states.new_zeros(*states.shape[:2], horizon, 0)
        ahead = ahead if known is None else known[:, origins + steps]
        contexts = self.global_decoder(torch.cat([states, ahead.flatten(2)], dim=-1))
        contexts = contexts.unflatten(-1, (horizon + 1, self.context_size))
        specific, shared = contexts[:, :, 1:], contexts[:, :, :1].expand(-1, -1, horizon, -1)

        # Measuring from the last season's mean makes every origin look alike to the decoder.
        span = torch.arange(self.periods[0] if self.periods else 1, device=target.device)
        level = target[:, origins - span].mean(dim=-1)[..., None, None]
        lagged = self._latest_values(target, origins, steps) - level
        outputs = level + self.local_decoder(torch.cat([specific, shared, ahead, lagged], dim=-1))
        return torch.flatten(outputs, 1, 2)

    def _encoder_inputs(
        self, target: Tensor, known: Tensor | None, window: dict[str, Any]
    ) -> Tensor:
        """The target, its seasonal lags and the covariates, as (window, time, input)."""
        length = target.shape[1]
        lags = [nn.functional.pad(target, (lag, 0))[:, :length] for lag in (0, *self.periods)]
        inputs = [torch.stack(lags, dim=-1)]
        if known is not None:
            inputs.append(known[:, :length])
        if self.hist_exog_size:
            inputs.append(window["hist_exog"])
        if self.stat_exog_size:
            inputs.append(window["stat_exog"][:, None].expand(-1, length, -1))
        return torch.cat(inputs, dim=-1)

    def _latest_values(self, target: Tensor, origins: Tensor, steps: Tensor) -> Tensor:
        """The last value; and for each season, the latest and the mean at the step's point of it.

        They are (window, origin, step, input), and stand in for the paper's calendar features.
        """
        columns = [target[:, origins.expand(-1, len(steps))]]
        for period in self.periods:
            latest = origins - (-steps) % period
            earlier = period * torch.arange(self.input_size // period, device=target.device)
            columns += [target[:, latest], target[:, latest[..., None] - earlier].mean(dim=-1)]
        return torch.stack(columns, dim=-1)


class MQRNN(Forking):
    """MQ-RNN: a recurrent encoder that gives every step's quantiles."""

    hidden_size: PositiveInt = 48
    """The width of the LSTM, and of each decoder's hidden layer."""
    n_layers: PositiveInt = 1
    """Layers in the LSTM."""
    context_size: PositiveInt = 8
    """The size of each step's context, and of the one that all steps share."""
    learning_rate: PositiveFloat = 5e-3
    """Adam's learning rate."""

    network_class: ClassVar[Any] = MQRNNNetwork
    most_steps: ClassVar[int] = 1000
    most_windows: ClassVar[int] = 256
