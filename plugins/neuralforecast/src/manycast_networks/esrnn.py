"""ES-RNN, Smyl's (2020) hybrid of exponential smoothing and a recurrent network."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from manycast import Fitted, Floats, Forecast, Future, Panel, Task
from manycast_networks.forking import Forking, ForkingNetwork
from manycast_networks.holt_winters import initial_seasons, smooth

_SERIES = "esrnn series"
"""A static covariate that labels each series. Its embedding holds the series' own parameters."""
# As shares of a window's centre: below the first, logarithms would magnify the noise.
_LEAST_FOR_LOGS, _LEAST_VALUE = 0.1, 0.01
_LARGEST_LOG = 5.0
_FEWEST_INPUTS, _MOST_INPUTS = 4, 52
# Adam moves every weight at about one pace, and the shared logits have far to go. A series' own
# keep the usual pace, since faster ones overfit a short series.
_LOGIT_SCALE = 5.0

_Block = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class _DilatedLSTM(nn.Module):  # type: ignore[misc]
    """An LSTM whose state comes from `dilation` steps earlier."""

    def __init__(self, inputs: int, width: int, dilation: int) -> None:
        super().__init__()
        self.lstm, self.dilation = nn.LSTM(inputs, width, batch_first=True), dilation

    def forward(self, inputs: Tensor) -> Tensor:
        length = inputs.shape[1]
        padded = pad(inputs, (0, 0, 0, -length % self.dilation))
        strands = padded.unflatten(1, (-1, self.dilation)).transpose(1, 2).flatten(0, 1)
        outputs: Tensor = self.lstm(strands)[0]
        outputs = outputs.reshape(len(inputs), self.dilation, *outputs.shape[1:])
        return outputs.transpose(1, 2).flatten(1, 2)[:, :length]


class ESRNNNetwork(ForkingNetwork):
    """Smoothing takes out each series' level and seasons, and dilated LSTMs forecast the rest."""

    EXOGENOUS_FUTR, EXOGENOUS_HIST, EXOGENOUS_CAT = False, False, True

    def __init__(
        self,
        hidden_size: int,
        dilations: tuple[tuple[int, ...], ...] | None,
        level_variability_penalty: float,
        **arguments: Any,
    ) -> None:
        super().__init__(**arguments)
        self.penalty, self.roughness = level_variability_penalty, torch.zeros(())
        self.variation: Tensor | None = None
        main = self.periods[0] if self.periods else _FEWEST_INPUTS
        self.span = min(max(main, _FEWEST_INPUTS), _MOST_INPUTS, self.input_size)

        # Logits of alpha, of each gamma, and of how much of each initial season is believed.
        count = len(self.periods)
        start = torch.tensor([0.0, *[-2.0] * count, *[1.0] * count])
        self.logits = nn.Parameter(start / _LOGIT_SCALE)
        self.own = self._own_parameters(len(start))

        inputs = self.span + self.stat_exog_size - (self.own.stop - self.own.start)
        self.blocks = nn.ModuleList()
        for block in dilations or ((1,), (main,)):
            sizes = [inputs, *[hidden_size] * (len(block) - 1)]
            layers = map(_DilatedLSTM, sizes, [hidden_size] * len(block), block)
            self.blocks.append(nn.Sequential(*layers))
            inputs = hidden_size
        self.adapter = nn.Sequential(
            nn.Linear(hidden_size, hidden_size),
            nn.Tanh(),
            nn.Linear(hidden_size, self.h * self.loss.outputsize_multiplier),
        )

    def _own_parameters(self, count: int) -> slice:
        """Make each series' embedding `count` zeros, and return its place among static inputs.

        The library gives a new series the mean of the others.
        """
        start = len(self.stat_exog_list) - len(self.stat_cat_exog_list)
        for index, name in enumerate(self.stat_cat_exog_list):
            usual = self.stat_cat_embeddings[index]
            if name.endswith(_SERIES):
                self.stat_cat_embeddings[index] = own = nn.Embedding(usual.num_embeddings, count)
                nn.init.zeros_(own.weight)
                self.stat_exog_size += count - usual.embedding_dim
                return slice(start, start + count)
            start += usual.embedding_dim
        return slice(0, 0)

    def _normalization(self, windows: dict[str, Any], y_idx: int) -> dict[str, Any]:
        """Also note each window's scale over its centre; or zero, if it is not clearly positive."""
        lowest = windows["temporal"][:, : self.input_size, y_idx].amin(dim=1)
        windows = super()._normalization(windows, y_idx)
        centre, scale = (part[:, 0] for part in self._get_loc_scale(y_idx))
        positive = (centre > 0) & (lowest > _LEAST_FOR_LOGS * centre)
        self.variation = torch.where(positive, scale / centre, 0)
        return windows

    def forward(self, window: dict[str, Any]) -> Tensor:
        """Forecast from each origin, as (window, origin * horizon, output)."""
        target = window["insample_y"][..., 0]
        variation = target.new_zeros(1, 1) if self.variation is None else self.variation
        # Sums of logarithms are the paper's products. Dividing keeps the window's scale.
        in_logs, unit = variation > 0, variation.clamp(min=1e-9)
        logs = (unit * target).clamp(min=_LEAST_VALUE - 1).log1p() / unit
        outputs = self._additive(torch.where(in_logs, logs, target), window["stat_exog"])
        in_logs, unit = in_logs[..., None], unit[..., None]
        return torch.where(
            in_logs, (unit * outputs).clamp(max=_LARGEST_LOG).expm1() / unit, outputs
        )

    def _additive(self, target: Tensor, static: Tensor | None) -> Tensor:
        """Forecast a (window, time) target as its level, its seasons and the network's output."""
        logits, count = _LOGIT_SCALE * self.logits.expand(len(target), -1), len(self.periods)
        if static is not None and self.own.stop:
            logits = logits + static[:, self.own]
            static = torch.cat([static[:, : self.own.start], static[:, self.own.stop :]], dim=1)
        rates, belief = logits.split([1 + count, count], dim=1)
        patterns = initial_seasons(target[:, : self.input_size], self.periods)
        initial = [belief[:, i, None].sigmoid() * pattern for i, pattern in enumerate(patterns)]
        levels, seasons = smooth(target, rates, initial)
        bends = levels[:, : self.input_size].diff(n=2, dim=1)
        self.roughness = bends.square().sum() / max(bends.numel(), 1)

        adjusted = target - sum(season[:, : target.shape[1]] for season in seasons)
        hidden = adjusted.unfold(1, self.span, 1) - levels[:, self.span - 1 :, None]
        if static is not None:
            hidden = torch.cat([hidden, static[:, None].expand(-1, hidden.shape[1], -1)], dim=-1)
        for index, block in enumerate(self.blocks):
            hidden = block(hidden) + hidden if index else block(hidden)

        origins = self.origins(target)
        steps = torch.arange(self.horizon_backup, device=target.device)
        base = levels[:, origins]
        for period, season in zip(self.periods, seasons, strict=True):
            base = base + season[:, origins + 1 + steps % period]
        rest = self.adapter(hidden[:, self.input_size - self.span :])
        return torch.flatten(base[..., None] + rest.unflatten(-1, (len(steps), -1)), 1, 2)

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> Tensor | None:
        loss = super().training_step(batch, batch_idx)
        roughness, self.roughness = self.roughness, torch.zeros(())
        return None if loss is None else loss + self.penalty * roughness


class ESRNN(Forking):
    """ES-RNN: exponential smoothing with a recurrent network."""

    hidden_size: PositiveInt = 32
    """The width of each LSTM layer."""
    dilations: Annotated[tuple[_Block, ...], Field(min_length=1)] | None = None
    """Blocks of LSTM layers, by each layer's dilation. By default [[1], [m]], where m is
    the shortest period, or 4 if there is none."""
    level_variability_penalty: NonNegativeFloat = 0.05
    """The weight in the loss of the level's squared second differences."""
    learning_rate: PositiveFloat = 5e-3
    """Adam's learning rate."""

    network_class: ClassVar[Any] = ESRNNNetwork
    most_steps: ClassVar[int] = 800
    most_windows: ClassVar[int] = 256

    def units(self, history: Panel) -> tuple[Floats, Floats]:
        """Nothing is subtracted, since seasons are proportional to the level."""
        centre, unit = super().units(history)
        return (centre if self.scaler_type == "identity" else np.zeros_like(centre)), unit

    def fit(self, history: Panel, task: Task) -> Fitted:
        ids = tuple(history.ids)
        return _Labelled(super().fit(_labelled(history, ids), task), ids)

    def load(self, folder: Path, task: Task) -> Fitted:
        ids = tuple(json.loads((folder / "series.json").read_bytes()))
        return _Labelled(super().load(folder, task), ids)


def _labelled(history: Panel, ids: tuple[str, ...]) -> Panel:
    """Add each series' place among `ids` as a categorical covariate, which is NaN for a new one."""
    places = {name: place for place, name in enumerate(ids)}
    codes = np.array([places.get(name, np.nan) for name in history.ids], np.float64)
    return replace(
        history,
        static={**history.static, _SERIES: codes},
        categories={**history.categories, _SERIES: ids},
    )


@dataclass(frozen=True)
class _Labelled(Fitted):
    inner: Fitted
    ids: tuple[str, ...]

    def predict(self, history: Panel, future: Future) -> Forecast:
        return self.inner.predict(_labelled(history, self.ids), future)

    def save(self, folder: Path) -> None:
        self.inner.save(folder)
        (folder / "series.json").write_text(json.dumps(self.ids))

    def details(self) -> dict[str, JsonValue]:
        return self.inner.details()
