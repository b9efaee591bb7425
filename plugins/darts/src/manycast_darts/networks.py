"""Each torch model's own options. Defaults are sized for a CPU."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from manycast import InputError, Panel, Task
from manycast_darts.neural import Neural
from manycast_darts.windowed import FittedEstimator
from manycast_darts.windows import Layout, Origins, Windows

Dropout = Annotated[float, Field(ge=0, lt=1)]
TwoOrMore = Annotated[int, Field(ge=2)]
Cell = Literal["RNN", "LSTM", "GRU"]
Activation = Literal["ReLU", "LeakyReLU", "GELU", "SELU", "Softplus", "Tanh", "Sigmoid"]


class _Trainable(Neural):
    """A network that can be trained and loaded. Only those two steps import torch."""

    def learn(self, windows: Windows, origins: Origins, task: Task) -> FittedEstimator:
        from manycast_darts.training import Network

        return Network.trained(self, windows, origins, task)

    def read(self, folder: Path, layout: Layout, task: Task) -> FittedEstimator:
        from manycast_darts.training import Network

        return Network.read(self, folder, layout, task)


class _Sequential(_Trainable):
    """A network that works along its window, and so affords fewer and bolder steps."""

    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 0.005
    """Adam's, at the start. It falls to zero by `max_steps`."""


class RNNModel(_Sequential):
    """An LSTM, GRU or plain RNN that samples one step at a time."""

    likelihood: Literal["quantile", "gaussian", "laplace", "none"] = "gaussian"
    """What each step is drawn from. `none` is the mean alone, by squared error."""
    model: Cell = "LSTM"
    hidden_dim: PositiveInt = 32
    n_rnn_layers: PositiveInt = 1
    dropout: Dropout = 0
    num_samples: Annotated[int, Field(ge=20)] = 200
    """How many paths the mean and quantiles are taken from."""

    covariates: ClassVar[tuple[str, ...]] = ("known",)
    training: ClassVar[Literal["direct", "shifted", "stepwise"]] = "stepwise"
    effort: ClassVar[float] = 3e5

    def samples(self) -> int:
        return 1 if self.likelihood == "none" else self.num_samples

    def arguments(self, layout: Layout) -> dict[str, Any]:
        arguments = super().arguments(layout)
        del arguments["num_samples"], arguments["output_chunk_length"]
        return arguments | {"training_length": layout.lags + layout.horizon - 1}


class BlockRNNModel(_Sequential):
    """An LSTM, GRU or plain RNN that gives all steps at once."""

    model: Cell = "LSTM"
    hidden_dim: PositiveInt = 32
    n_rnn_layers: PositiveInt = 1
    hidden_fc_sizes: list[PositiveInt] = Field(default_factory=lambda: [64])
    dropout: Dropout = 0
    activation: Activation = "ReLU"

    effort: ClassVar[float] = 3e5


class TCNModel(_Sequential):
    """A temporal convolutional network."""

    kernel_size: TwoOrMore = 3
    num_filters: PositiveInt = 16
    num_layers: PositiveInt | None = None
    """By default enough to see the whole window."""
    dilation_base: PositiveInt = 2
    weight_norm: bool = False
    dropout: Dropout = 0

    covariates: ClassVar[tuple[str, ...]] = ("past",)
    training: ClassVar[Literal["direct", "shifted", "stepwise"]] = "shifted"
    effort: ClassVar[float] = 1.5e5

    def suitable_lags(self, layout: Layout, history: Panel) -> int:
        return max(layout.lags, layout.horizon + 1, self.kernel_size + 1)

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        bound = max(task.horizon, self.kernel_size)
        if self.input_chunk_length is not None and self.input_chunk_length <= bound:
            raise InputError(
                f"`input_chunk_length` must exceed both the horizon and `kernel_size`. "
                f"Raise it to {bound + 1}, or leave it out."
            )


class NBEATSModel(_Trainable):
    """N-BEATS: stacks of residual dense blocks."""

    generic_architecture: bool = True
    """If not, it has one stack for the trend and one for the season."""
    num_stacks: PositiveInt = 3
    num_blocks: PositiveInt = 1
    num_layers: PositiveInt = 2
    layer_widths: PositiveInt = 256
    expansion_coefficient_dim: PositiveInt = 16
    trend_polynomial_degree: PositiveInt = 2
    dropout: Dropout = 0
    activation: Activation = "ReLU"

    covariates: ClassVar[tuple[str, ...]] = ("past",)


class NHiTSModel(_Trainable):
    """N-HiTS: N-BEATS at several resolutions."""

    num_stacks: TwoOrMore = 3
    num_blocks: PositiveInt = 1
    num_layers: PositiveInt = 2
    layer_widths: PositiveInt = 256
    dropout: Dropout = 0.1
    activation: Activation = "ReLU"
    MaxPool1d: bool = True
    """Pool by the maximum, and otherwise by the mean."""

    covariates: ClassVar[tuple[str, ...]] = ("past",)


class TFTModel(_Sequential):
    """The temporal fusion transformer."""

    batch_size: PositiveInt = 32
    hidden_size: PositiveInt = 16
    lstm_layers: PositiveInt = 1
    num_attention_heads: PositiveInt = 2
    full_attention: bool = False
    hidden_continuous_size: PositiveInt = 8
    dropout: Dropout = 0.1

    effort: ClassVar[float] = 6e4

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.num_attention_heads > self.hidden_size:
            raise ValueError("`num_attention_heads` cannot exceed `hidden_size`.")
        return self

    def arguments(self, layout: Layout) -> dict[str, Any]:
        # Its decoder needs something that is known in advance.
        return super().arguments(layout) | {"add_relative_index": True}


class TransformerModel(_Sequential):
    """An encoder-decoder transformer."""

    likelihood: Literal["none"] = "none"
    """It is trained on the true earlier steps, so its own intervals would never widen."""
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 0.002
    """Adam's, at the start. It falls to zero by `max_steps`."""
    d_model: PositiveInt = 32
    nhead: PositiveInt = 2
    num_encoder_layers: PositiveInt = 1
    num_decoder_layers: PositiveInt = 1
    dim_feedforward: PositiveInt = 64
    dropout: Dropout = 0
    activation: Literal["relu", "gelu"] = "relu"

    covariates: ClassVar[tuple[str, ...]] = ("past",)
    effort: ClassVar[float] = 1.5e5

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.d_model % self.nhead or self.d_model % 2:
            raise ValueError("`d_model` must be even, and a multiple of `nhead`.")
        return self


class _Linear(_Trainable):
    learning_rate: PositiveFloat = 0.04
    """Adam's, at the start. It falls to zero by `max_steps`."""
    const_init: bool = True
    """Start from the window's mean, and otherwise from random weights."""


class DLinearModel(_Linear):
    """Linear maps of a window's trend and remainder."""

    kernel_size: PositiveInt = 25
    """The length of the moving average that is the trend."""


class NLinearModel(_Linear):
    """One linear map of a window."""

    def arguments(self, layout: Layout) -> dict[str, Any]:
        # The library refuses to subtract the last value when there is a likelihood.
        return super().arguments(layout) | {"normalize": self.likelihood == "none"}


class TiDEModel(_Trainable):
    """TiDE: a dense encoder and decoder, with covariates."""

    learning_rate: PositiveFloat = 0.003
    """Adam's, at the start. It falls to zero by `max_steps`."""
    batch_size: PositiveInt = 64
    num_encoder_layers: PositiveInt = 1
    num_decoder_layers: PositiveInt = 1
    decoder_output_dim: PositiveInt = 4
    hidden_size: PositiveInt = 128
    temporal_width_past: NonNegativeInt = 4
    temporal_width_future: NonNegativeInt = 4
    temporal_decoder_hidden: PositiveInt = 32
    use_layer_norm: bool = False
    dropout: Dropout = 0.1

    effort: ClassVar[float] = 3e5


class TSMixerModel(_Sequential):
    """TSMixer: dense layers across time and across features."""

    hidden_size: PositiveInt = 16
    ff_size: PositiveInt = 32
    num_blocks: PositiveInt = 2
    activation: Activation = "ReLU"
    dropout: Dropout = 0.1
    normalize_before: bool = False

    effort: ClassVar[float] = 3e5
