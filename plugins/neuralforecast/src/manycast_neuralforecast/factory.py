"""Builds each model's class: the wrapper, with options from the library's signature."""

import inspect
import re
from functools import cache
from typing import Annotated, Any, Literal

from neuralforecast import models
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    create_model,
)

from manycast_neuralforecast.catalogue import MODELS, Family
from manycast_neuralforecast.wrapper import Wrapper

_WITHHELD = {
    "the spec sets it": "h random_seed n_series tgt_size",
    "covariates are declared under `data`": "futr_exog_list hist_exog_list stat_exog_list "
    "cat_exog_list categorical_cardinalities",
    "a model is named by its key under `models`": "alias",
    "it takes Python objects or reaches outside the model": "optimizer optimizer_kwargs "
    "lr_scheduler lr_scheduler_kwargs dataloader_kwargs trainer_kwargs callbacks logger "
    "default_root_dir enable_checkpointing strategy plugins profiler",
    "use `device`": "accelerator devices",
    "use `max_steps`": "max_epochs",
    "early stopping follows `loss`": "valid_loss val_monitor",
    "the wrapper cuts and batches the windows": "start_padding_enabled step_size drop_last_loader "
    "training_data_availability_threshold inference_input_size valid_batch_size "
    "inference_windows_batch_size exclude_insample_y",
    "the library does not use it": "context_size d_layers GRU.encoder_activation "
    "NBEATS.n_polynomials NBEATS.dropout_prob_theta FEDformer.version",
}

_Share = Annotated[float, Field(ge=0, lt=1)]
_Sizes = Annotated[list[PositiveInt], Field(min_length=1)]
_Activation = Literal["ReLU", "Softplus", "Tanh", "SELU", "LeakyReLU", "PReLU", "Sigmoid"]
_PLAIN: dict[type, Any] = {bool: bool, int: PositiveInt, float: NonNegativeFloat}
# Text is always one of a few words, since the library looks some up among torch's names. Keys are
# `option` or `Class.option`.
_TYPES: dict[str, Any] = {
    "activation": Literal["relu", "gelu"],
    "basis": Literal[
        "legendre",
        "polynomial",
        "changepoint",
        "piecewise_linear",
        "linear_hat",
        "spline",
        "chebyshev",
    ],
    "cat_emb_dim": Literal["fastai", "sqrt", "half"] | PositiveInt,
    "cell_type": Literal["GRU", "RNN", "LSTM", "ResLSTM", "AttentiveLSTM"],
    "channel_independence": Literal[0, 1],
    "decoder_activation": _Activation | None,
    "decoder_hidden_layers": NonNegativeInt,
    "decomp_method": Literal["moving_avg", "dft_decomp"],
    "dilations": _Sizes,
    "down_sampling_method": Literal["avg", "max", "conv"],
    "encoder_activation": _Activation,
    "grid_range": Annotated[list[float], Field(min_length=2, max_length=2)],
    "grn_activation": Literal["ReLU", "Softplus", "Tanh", "SELU", "LeakyReLU", "Sigmoid", "ELU"],
    "interpolation_mode": Literal["linear", "nearest", "cubic"],
    "learning_rate": PositiveFloat,
    "mlp_units": list[tuple[PositiveInt, PositiveInt]],
    "mode_select": Literal["random", "low"],
    "n_blocks": _Sizes,
    "n_freq_downsample": _Sizes,
    "n_harmonics": NonNegativeInt,
    "n_polynomials": NonNegativeInt,
    "n_pool_kernel_size": _Sizes,
    "pooling_mode": Literal["MaxPool1d", "AvgPool1d"],
    "rnn_type": Literal["lstm", "gru"],
    "stack_types": list[Literal["identity", "trend", "seasonality"]],
    "wavelet_function": Literal["mexican_hat", "morlet", "dog", "meyer", "shannon"],
    "DeepAR.decoder_hidden_size": NonNegativeInt,
    "DilatedRNN.dilations": list[_Sizes],
    "KAN.hidden_size": PositiveInt | _Sizes,
    "NBEATS.activation": _Activation,
    "NBEATSx.activation": _Activation,
    "NBEATSx.stack_types": list[Literal["identity", "trend", "seasonality", "exogenous"]],
    "NHITS.activation": _Activation,
    "NHITS.stack_types": list[Literal["identity"]],
    "RNN.encoder_activation": Literal["tanh", "relu"],
}

# The library's sizes suit a GPU. These are by family, then by class.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "linear": {"learning_rate": 1e-2},
    "dense": {"mlp_units": [(256, 256)] * 2, "hidden_size": 256, "d_core": 64, "d_ff": 256},
    "sequence": {
        "learning_rate": 5e-3,
        "encoder_n_layers": 1,
        "encoder_hidden_size": 48,
        "decoder_hidden_size": 64,
        "decoder_layers": 3,
    },
    "attention": {
        "learning_rate": 2e-3,
        "hidden_size": 32,
        "linear_hidden_size": 64,
        "d_ff": 64,
        "n_heads": 4,
        "e_layers": 2,
    },
    "BiTCN": {"dropout": 0.1},
    "DeepAR": {
        "lstm_n_layers": 1,
        "lstm_hidden_size": 48,
        "lstm_dropout": 0.0,
        "decoder_hidden_size": 0,
        "trajectory_samples": 64,
    },
    "DeepNPTS": {"hidden_size": 32},
    "KAN": {"hidden_size": 32},
    "SOFTS": {"hidden_size": 128},
    "SOFTSSharp": {"hidden_size": 128},
    "StemGNN": {"multi_layer": 2},
    "TiDE": {"decoder_output_dim": 8, "temporal_decoder_dim": 32, "dropout": 0.1},
    "TimesNet": {"hidden_size": 16, "conv_hidden_size": 16, "num_kernels": 2, "encoder_layers": 1},
    "TSMixer": {"dropout": 0.1},
}
# The most training steps, and windows in a step.
_EFFORT: dict[Family, tuple[int, int]] = {
    "linear": (1500, 256),
    "dense": (1500, 256),
    "sequence": (1500, 64),
    "attention": (800, 32),
}
_SEASONAL_INPUTS = (
    "Give each step the target's latest values at the same point of each season, as known inputs."
)


@cache
def model_class(name: str) -> type[Wrapper]:
    """The model for one of the library's classes, under that class's name."""
    family, summary = MODELS[name]
    library = getattr(models, name)
    described = dict(re.findall(r"^\s+(\w+) \(.*?\):\s+(.*\S)", library.__doc__, re.MULTILINE))
    withheld = {
        key.removeprefix(f"{name}."): reason
        for reason, keys in _WITHHELD.items()
        for key in keys.split()
    }
    defaults = _DEFAULTS[family] | _DEFAULTS.get(name, {})
    fields: dict[str, Any] = {}
    for option, parameter in inspect.signature(library).parameters.items():
        if option in Wrapper.model_fields or option in withheld:
            continue
        plain = _Share if "dropout" in option else _PLAIN.get(type(parameter.default))
        # An argument of a newer release that is neither a number nor listed is not offered.
        if kind := _TYPES.get(f"{name}.{option}", _TYPES.get(option, plain)):
            default = defaults.get(option, parameter.default)
            fields[option] = (kind, Field(default, description=described.get(option)))
    if "h_train" in fields:
        fields["h_train"] = (
            PositiveInt | None,
            Field(None, description="Steps that a recurrent model trains on: the horizon."),
        )
    if family in ("sequence", "attention") and library.EXOGENOUS_FUTR and not library.MULTIVARIATE:
        fields["seasonal_inputs"] = (bool, Field(True, description=_SEASONAL_INPUTS))
    made = create_model(name, __base__=Wrapper, __doc__=summary, __module__=__name__, **fields)
    made.network_class, made.withheld = library, withheld
    made.most_steps, made.most_windows = _EFFORT[family]
    return made
