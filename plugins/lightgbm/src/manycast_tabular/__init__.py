"""Forecasting as regression: window features, row sampling and intervals, for any learner."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    return {
        "linear": Deferred(
            "manycast_tabular.linear:Linear",
            "One linear regression on window features, pooled over all series.",
        ),
        "quantile_regression": Deferred(
            "manycast_tabular.linear:QuantileRegression",
            "Linear regressions for the median and each quantile, pooled over all series.",
        ),
        "network": Deferred(
            "manycast_tabular.network:Network",
            "A small neural network on window features, pooled over all series. It needs no torch.",
        ),
        "glm": Deferred(
            "manycast_tabular.linear:GLM",
            "A log-linear regression for counts or positive values, pooled over all series.",
        ),
    }
