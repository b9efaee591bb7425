"""The model's options and defaults, and what fitting it returns."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, log2, sqrt
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt

from manycast import Capabilities, Fitted, Forecast, Future, Model, Panel, Task, quiet
from manycast_gluonts.inputs import Layout

if TYPE_CHECKING:
    from manycast_gluonts.network import Network

# The time to draw a step grows with the window.
_LONGEST_WINDOW = 256
# Trained on each point more often, the network memorises it, and its intervals become too narrow.
_MOST_EPOCHS = 40


class WaveNet(Model):
    """GluonTS's WaveNet: dilated causal convolutions over binned values, trained on all series."""

    scaler: Literal["standard", "mean"] = "standard"
    """`standard` centres and scales each window, and spaces the bins by the mu-law. `mean` is the
    library's way: divide by the window's mean absolute value, and space them evenly to 10."""
    num_bins: Annotated[int, Field(ge=16)] = 128
    """The number of values that a step can take."""
    num_residual_channels: PositiveInt = 24
    """The width of each layer."""
    num_skip_channels: PositiveInt = 32
    """The width of the output layers."""
    dilation_depth: Annotated[int, Field(ge=1, le=12)] | None = None
    """Layers in a stack, which reads 2 ** `dilation_depth` steps. By default that covers two
    horizons and two seasons, up to 256 steps or the usual length of a series."""
    num_stacks: PositiveInt = 1
    """How many times the stack of layers is repeated."""
    use_log_scale_feature: bool = False
    """Whether the network is told each window's scale."""
    max_steps: PositiveInt | None = None
    """Training steps. By default they grow with the data."""
    batch_size: PositiveInt | None = None
    """Windows in a training step. By default 64, and fewer of long ones or on little data."""
    lr: PositiveFloat = 0.01
    """The learning rate, which falls to zero over the second half of training."""
    weight_decay: NonNegativeFloat = 1e-8
    """AdamW's weight decay."""
    num_parallel_samples: Annotated[int, Field(ge=2)] = 100
    """Sample paths for each series. Levels beyond 0.02 and 0.98 need more."""
    temperature: PositiveFloat = 1.0
    """Above 1 it widens each step's distribution, and below 1 it narrows it."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is CUDA where torch finds it, and otherwise the CPU."""

    withheld: ClassVar[Mapping[str, str]] = {
        "freq": "the frequency comes from the data",
        "prediction_length": "it is the spec's `horizon`",
        "seasonality": "the seasons come from the spec's `data`",
        "negative_data": "negative values are always allowed",
        "num_batches_per_epoch": "set `max_steps` instead",
        "trainer_kwargs": "set `max_steps` and `device` instead",
    }

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            scope="global",
            slow=True,
            runtime="torch",
            most_points=5_000_000,
            quantiles=True,
            known=True,
            static=True,
            missing=True,
            shortest=8,
        )

    def check(self, history: Panel, task: Task) -> None:
        if self.device == "cuda":
            with quiet():
                from manycast_gluonts.network import accelerator
            accelerator(self.device)

    def fit(self, history: Panel, task: Task) -> Fitted:
        layout = Layout.of(history, task)
        settled = self._settled(history, task)
        network = settled._network(layout, task)
        network.train(layout.entries(history, Future.none(history), task))
        return _Trained(settled, layout, network, task)

    def load(self, folder: Path, task: Task) -> Fitted:
        saved = json.loads((folder / "network.json").read_bytes())
        settled = self.model_validate(saved["options"] | {"device": self.device})
        layout = Layout.model_validate(saved["layout"])
        network = settled._network(layout, task)
        network.read(folder / "weights.npz")
        return _Trained(settled, layout, network, task)

    def _settled(self, history: Panel, task: Task) -> Self:
        """A copy in which every default that depends on the data is stated."""
        length = int(np.median(history.lengths))
        wanted = max(2 * task.horizon, 2 * int(task.season(length)), 16)
        wanted = min(wanted, length, _LONGEST_WINDOW)
        depth = self.dilation_depth or ceil(log2(wanted))
        points = int(history.observed.sum())
        steps = min(max(round(6 * sqrt(points)), 100), 800)
        # Fewer of long windows, so that a step costs about the same.
        windows = min(max(2048 // (2**depth + task.horizon), 4), 64)
        windows = min(windows, ceil(_MOST_EPOCHS * points / (steps * task.horizon)))
        chosen = {"max_steps": self.max_steps or steps, "batch_size": self.batch_size or windows}
        return self.model_copy(update=chosen | {"dilation_depth": depth})

    def _network(self, layout: Layout, task: Task) -> Network:
        with quiet():
            from manycast_gluonts.network import Network

        arguments = self.model_dump(exclude={"scaler", "max_steps", "device"}) | {
            "num_batches_per_epoch": self.max_steps,
            "num_feat_dynamic_real": layout.dynamic,
            "num_feat_static_real": len(layout.static),
        }
        return Network(arguments, self.scaler, self.device, task)


@dataclass(frozen=True)
class _Trained(Fitted):
    model: WaveNet
    layout: Layout
    network: Network
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        paths = self.network.paths(self.layout.entries(history, future, self.task), history.ids)
        quantiles = np.quantile(paths, self.task.quantiles, axis=2, method="hazen")
        return Forecast(paths.mean(axis=2), np.moveaxis(quantiles, 0, 2), paths=paths)

    def save(self, folder: Path) -> None:
        saved = {"options": self.model.model_dump(), "layout": self.layout.model_dump()}
        (folder / "network.json").write_text(json.dumps(saved))
        self.network.save(folder / "weights.npz")

    def details(self) -> dict[str, JsonValue]:
        chosen = self.model.model_dump(include={"dilation_depth", "max_steps", "batch_size"})
        return chosen | {"receptive_field": self.network.estimator.context_length}
