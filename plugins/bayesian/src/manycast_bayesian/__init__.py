"""Bayesian trend models for manycast."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    return {
        "lgt": Deferred(
            f"{__name__}.models:Lgt",
            "Bayesian exponential smoothing with a local and a global trend, and heavy tails.",
        ),
        "dlt": Deferred(
            f"{__name__}.models:Dlt",
            "Bayesian exponential smoothing with a damped local trend, and heavy tails.",
        ),
    }
