"""What LSTNet and DeepGLO share: the base of their models, and that of their networks."""

from __future__ import annotations

from typing import Any, Self

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from manycast import Panel, Task
from manycast_neuralforecast.network import Windows
from manycast_neuralforecast.wrapper import Wrapper

_FEWEST_WINDOWS, _MOST_WINDOWS = 4, 32


class JointNetwork(Windows):
    """A network on all series at once. A subclass gives points, and this adds their spread."""

    MULTIVARIATE = True
    RECURRENT = False
    EXOGENOUS_FUTR = EXOGENOUS_HIST = EXOGENOUS_STAT = EXOGENOUS_CAT = False

    def __init__(self, **arguments: Any) -> None:
        super().__init__(start_padding_enabled=False, **arguments)
        outputs = self.loss.outputsize_multiplier
        start, is_location = torch.zeros(outputs), torch.ones(outputs)
        if self.loss.is_distribution_output:
            # Student's t has its degrees of freedom first.
            is_location = torch.eye(outputs)[int(self.loss.distribution == "StudentT")]
        elif outputs > 1:
            start = torch.special.ndtri(self.loss.quantiles.detach().float()) / 2
        self.register_buffer("is_location", is_location[:, None], persistent=False)
        self.by_step = nn.Parameter(start.repeat(self.h, 1)[..., None])
        self.by_series = nn.Parameter(torch.zeros(outputs, self.n_series))
        self.by_roughness = nn.Parameter(torch.zeros(self.h, outputs, 1))

    def points(self, target: Tensor) -> Tensor:
        """Map (window, input step, series) values to forecasts, as (window, horizon, series)."""
        raise NotImplementedError

    def forward(self, windows: dict[str, Any]) -> Tensor:
        """Return the loss's outputs, as (window, horizon, output * series)."""
        target = windows["insample_y"]
        roughness = target.diff(dim=1).abs().sum(1)[:, None, None] / self.input_size
        spread = self.by_step + self.by_series + self.by_roughness * roughness
        return (self.points(target)[:, :, None] * self.is_location + spread).flatten(2)


class JointModel(Wrapper):
    """A model whose network is a `JointNetwork`."""

    learning_rate: PositiveFloat = 5e-3
    """Adam's step size."""

    most_steps = 500
    most_windows = 2048

    def _settled(self, history: Panel, task: Task) -> Self:
        windows = self.most_windows // len(history)
        windows = self.windows_batch_size or min(max(windows, _FEWEST_WINDOWS), _MOST_WINDOWS)
        sized = self.model_copy(update={"windows_batch_size": windows})
        return super(JointModel, sized)._settled(history, task)


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """Make a layer that starts by giving zero, which in a scaled window is the window's mean."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
