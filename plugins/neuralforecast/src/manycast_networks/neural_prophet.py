"""NeuralProphet's model (Triebe et al., 2021): a decomposition, and AR-Net on what it leaves."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import JsonValue, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from manycast import Capabilities, Drivers, Fitted, Forecast, Future, Ints, Panel, Task
from manycast_networks.decomposition import Decomposition
from manycast_neuralforecast.inputs import Layout
from manycast_neuralforecast.loss import Loss
from manycast_neuralforecast.network import Windows
from manycast_neuralforecast.wrapper import Wrapper

AUTOREGRESSION = ("history", "autoregression")


class ARNet(Windows):
    """A perceptron on the target's lags, plus a linear map of each past covariate's lags."""

    EXOGENOUS_FUTR, EXOGENOUS_STAT, EXOGENOUS_CAT = False, False, True

    def __init__(self, ar_layers: tuple[int, ...], **arguments: Any) -> None:
        super().__init__(start_padding_enabled=False, **arguments)
        sizes, self.layers = (self.input_size, *ar_layers), nn.Sequential()
        for inputs, outputs in pairwise(sizes):
            self.layers.extend([nn.Linear(inputs, outputs), nn.ReLU()])
        # Training starts from the decomposition alone.
        self.layers.append(_zero_map(sizes[-1], self.h))
        if self.hist_exog_size:
            self.lagged_regressors = _zero_map(self.input_size * self.hist_exog_size, self.h)

    def forward(self, window: dict[str, Any]) -> Tensor:
        """Forecast as (window, horizon, 1)."""
        outputs: Tensor = self.layers(window["insample_y"].flatten(1))
        if self.hist_exog_size:
            outputs = outputs + self.lagged_regressors(window["hist_exog"].flatten(1))
        return outputs[..., None]


def _zero_map(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class NeuralProphet(Decomposition, Wrapper):
    """NeuralProphet: trend, seasons, events and an autoregressive network."""

    loss: Loss | None = None
    """`huber`, which is the default, `mse` or `mae`."""
    scaler_type: Literal["identity"] = "identity"
    """What the decomposition leaves is standardised by series, and not again in each window."""
    ar_layers: tuple[PositiveInt, ...] = ()
    """The widths of AR-Net's hidden layers. With none it is linear."""
    learning_rate: PositiveFloat = 5e-3
    """Adam's learning rate."""

    network_class: ClassVar[Any] = ARNet
    most_steps: ClassVar[int] = 600
    most_windows: ClassVar[int] = 256

    @model_validator(mode="after")
    def _refuse_unfit_options(self) -> Self:
        if self.loss and not self.loss.is_point:
            raise ValueError(
                "NeuralProphet takes its quantiles from backtest errors: use the loss `huber`, "
                "`mse` or `mae`."
            )
        if self.changepoints and self.growth == "off":
            raise ValueError("with `growth: off` there is no trend for `changepoints` to change.")
        return self

    def chosen_loss(self, counts: bool = False) -> Loss:
        return self.loss or Loss(use="huber")

    def capabilities(self, task: Task) -> Capabilities:
        return replace(super().capabilities(task), known=True)

    def constructor_arguments(self, layout: Layout) -> dict[str, Any]:
        options = super().constructor_arguments(layout)
        return {key: one for key, one in options.items() if key not in Decomposition.model_fields}

    def check(self, history: Panel, task: Task) -> None:
        self.check_changepoints(history)
        super().check(history, task)

    def fit(self, history: Panel, task: Task) -> Fitted:
        remainder, _ = self.split(history, Future.none(history), task)
        return _Decomposed(self, super().fit(remainder, task), task)

    def load(self, folder: Path, task: Task) -> Fitted:
        return _Decomposed(self, super().load(folder, task), task)

    def split(self, history: Panel, future: Future, task: Task) -> tuple[Panel, Drivers]:
        """Return what the decomposition leaves of the history, and its components ahead."""
        remainder, ahead = history.values.copy(), Drivers()
        for row, components in enumerate(self.components(history, future, task)):
            length = history.lengths[row]
            for key, component in components.items():
                remainder[history.span(row)] -= component[:length]
                if key not in ahead:
                    ahead[key] = np.zeros((len(history), future.horizon))
                ahead[key][row] = component[length:]
        return replace(history, values=remainder, known={}), ahead


@dataclass(frozen=True)
class _Decomposed(Fitted):
    """Only AR-Net is kept. The decomposition is fitted to whatever history is given."""

    model: NeuralProphet
    ar_net: Fitted
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        remainder, components = self.model.split(history, future, self.task)
        forecast = self.ar_net.predict(remainder, Future(future.horizon))
        return forecast.rescaled(1.0, np.sum(list(components.values()), axis=0))

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        remainder, drivers = self.model.split(history.take(rows), future.take(rows), self.task)
        steps = Future(future.horizon)
        mean = self.ar_net.predict(remainder, steps).mean
        # The network is a sum over past covariates, so holding one still leaves out its part.
        for name, column in remainder.past.items():
            usual = np.nan if name in history.categories else remainder.mean(column)
            still = remainder.spread_out(np.broadcast_to(usual, len(remainder)))
            remainder = replace(remainder, past={**remainder.past, name: still})
            without = self.ar_net.predict(remainder, steps).mean
            drivers["covariate", name], mean = mean - without, without
        return drivers | {AUTOREGRESSION: mean}

    def save(self, folder: Path) -> None:
        self.ar_net.save(folder)

    def details(self) -> dict[str, JsonValue]:
        return self.ar_net.details()
