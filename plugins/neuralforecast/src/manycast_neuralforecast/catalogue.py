"""Which of the library's classes are offered, and which are not."""

from typing import Literal

Family = Literal["linear", "dense", "sequence", "attention"]

MODELS: dict[str, tuple[Family, str]] = {
    "NHITS": ("dense", "Stacked perceptrons, each working at its own resolution."),
    "NBEATS": ("dense", "Stacked perceptrons for trend, season and the rest."),
    "NBEATSx": ("dense", "N-BEATS with covariates."),
    "MLP": ("dense", "A multilayer perceptron on the input window."),
    "TiDE": ("dense", "A dense encoder and decoder, with covariates at each step."),
    "KAN": ("dense", "A Kolmogorov-Arnold network, whose activations are learned splines."),
    "DeepNPTS": ("dense", "A learned weighted mean of the input window."),
    "DLinear": ("linear", "Linear maps of the window's trend and of its remainder."),
    "NLinear": ("linear", "A linear map of the window less its last value."),
    "RNN": ("sequence", "A plain recurrent encoder and a dense decoder."),
    "GRU": ("sequence", "A gated recurrent encoder and a dense decoder."),
    "LSTM": ("sequence", "A long short-term memory encoder and a dense decoder."),
    "DilatedRNN": ("sequence", "Recurrent layers that skip steps, and a dense decoder."),
    "DeepAR": ("sequence", "An autoregressive LSTM that gives a distribution at each step."),
    "TCN": ("sequence", "Dilated causal convolutions and a dense decoder."),
    "BiTCN": ("sequence", "Convolutions forwards over the past and backwards over the horizon."),
    "TFT": ("attention", "Temporal Fusion Transformer: variable selection, LSTM and attention."),
    "PatchTST": ("attention", "A transformer over patches of the input window."),
    "VanillaTransformer": ("attention", "An encoder-decoder transformer with full attention."),
    "Informer": ("attention", "A transformer with sparse attention."),
    "Autoformer": ("attention", "A transformer that decomposes, and attends by autocorrelation."),
    "FEDformer": ("attention", "A transformer that decomposes, and attends by frequency."),
    "TimesNet": ("attention", "Convolutions over the window folded at its strongest periods."),
    "MLPMultivariate": ("dense", "One perceptron on the windows of all series together."),
    "TSMixer": ("dense", "Mixes over time and across all series in turn."),
    "TSMixerx": ("dense", "TSMixer with covariates."),
    "XLinear": ("dense", "Linear maps gated over time and across all series."),
    "SOFTS": ("dense", "Perceptrons that share one summary of all series."),
    "SOFTSSharp": ("dense", "SOFTS with a stochastic encoding of each series' position."),
    "RMoK": ("dense", "A mixture of Kolmogorov-Arnold layers, on all series together."),
    "TimeMixer": ("attention", "Mixes trend and season at several scales, on all series together."),
    "iTransformer": ("attention", "A transformer with one token for each series."),
    "TimeXer": ("attention", "A transformer over patches, which attends to the other series."),
    "StemGNN": ("attention", "A spectral graph network that learns how the series are linked."),
}
"""By the library's class name: the family whose training defaults it takes, and a summary."""

REWRITTEN = {
    "HINT": (
        "hint:HINT",
        "A mixture network trained on series and their totals; its paths add up.",
    ),
}
"""Written anew, since the library's class is no network: the module and class, and a summary."""

LEFT_OUT = {
    "TimeLLM": "it fetches a language model by name, and the library refuses to save it",
    "xLSTM": "it needs the xlstm and mlstm_kernels packages, which this plugin does not install",
}
