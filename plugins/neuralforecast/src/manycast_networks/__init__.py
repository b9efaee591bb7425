"""Networks that are written from their papers, and trained by the NeuralForecast plugin."""

from manycast import Deferred, hookimpl

_MODELS = {
    "deepfactor": ("deep_factor:DeepFactor", "Deep factors: shared patterns, and noise by series."),
    "deepglo": ("deepglo:DeepGLO", "DeepGLO: a convolutional network on factors of all series."),
    "deepstate": ("deep_state:DeepState", "A state space model whose parameters an LSTM gives."),
    "deepvar": ("deepvar:DeepVAR", "DeepVAR: sample paths that are correlated across series."),
    "esrnn": ("esrnn:ESRNN", "ES-RNN: exponential smoothing with a recurrent network."),
    "lstnet": ("lstnet:LSTNet", "LSTNet: convolutions and recurrences over all series at once."),
    "mqrnn": ("mqrnn:MQRNN", "MQ-RNN: a recurrent encoder that gives every step's quantiles."),
    "neuralprophet": (
        "neural_prophet:NeuralProphet",
        "NeuralProphet: trend, seasons, events and an autoregressive network.",
    ),
    "s4": ("s4:S4", "S4: structured state space layers, for dependence far back."),
}
"""By name: the module and class, and a summary."""


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    return {
        name: Deferred(f"{__name__}.{target}", summary)
        for name, (target, summary) in _MODELS.items()
    }
