"""LSTNet, after Lai, Chang, Yang and Liu (2018)."""

from __future__ import annotations

from typing import Annotated, Any, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from manycast import Panel, Task
from manycast_networks.related import JointModel, JointNetwork, zero_linear


class _Network(JointNetwork):
    def __init__(
        self,
        filters: int,
        kernel_size: int,
        hidden_size: int,
        skip: int,
        skip_hidden_size: int,
        ar_window: int,
        dropout: float,
        **arguments: Any,
    ) -> None:
        super().__init__(**arguments)
        for name, steps in (("skip", skip), ("ar_window", ar_window)):
            if steps > self.input_size:
                raise ValueError(f"`{name}` is {steps}, over the `input_size` of {self.input_size}")
        self.skip, self.ar_window = skip, ar_window
        self.convolution = nn.Conv1d(self.n_series, filters, kernel_size)
        self.recurrence = nn.GRU(filters, hidden_size, batch_first=True)
        if skip:
            self.skip_recurrence = nn.GRU(filters, skip_hidden_size, batch_first=True)
        self.dense = zero_linear(hidden_size + skip * skip_hidden_size, self.h * self.n_series)
        self.autoregression = zero_linear(ar_window, self.h)
        self.dropout = nn.Dropout(dropout)

    def points(self, target: Tensor) -> Tensor:
        series = target.transpose(1, 2)
        padded = pad(series, (self.convolution.kernel_size[0] - 1, 0))
        features = self.dropout(self.convolution(padded).relu()).transpose(1, 2)
        states = [self.recurrence(features)[1][0]]
        if self.skip:
            # Each point of the season becomes a sequence of its own, with a step for each cycle.
            cycles = features[:, self.input_size % self.skip :].unflatten(1, (-1, self.skip))
            last = self.skip_recurrence(cycles.transpose(1, 2).flatten(0, 1))[1]
            states.append(last.reshape(len(target), -1))
        neural = self.dense(self.dropout(torch.cat(states, dim=1))).unflatten(1, (self.h, -1))
        return neural + self.autoregression(series[..., -self.ar_window :]).transpose(1, 2)


class LSTNet(JointModel):
    """A convolution over all series, two recurrent layers, and a linear autoregression."""

    filters: PositiveInt = 32
    """Filters of the convolution. Each reads every series."""
    kernel_size: PositiveInt = 6
    """Steps that a filter spans."""
    hidden_size: PositiveInt = 32
    """The size of the recurrent layer's state."""
    skip: NonNegativeInt | None = None
    """The period of the recurrent-skip layer, or 0 for none. By default the season, if it fits."""
    skip_hidden_size: PositiveInt = 4
    """The size of the recurrent-skip layer's state, for each point of its period."""
    ar_window: PositiveInt | None = None
    """Steps that the linear autoregression reads. By default the whole input window."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The share of features and states that training drops."""

    network_class = _Network

    def _settled(self, history: Panel, task: Task) -> Self:
        settled, season = super()._settled(history, task), task.seasons[0]
        usual = season if 1 < season <= settled._window else 0
        chosen = {
            "skip": usual if self.skip is None else self.skip,
            "ar_window": self.ar_window or settled._window,
        }
        return settled.model_copy(update=chosen)
