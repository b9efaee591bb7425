"""Networks that are written from their papers, and trained by the NeuralForecast plugin."""

from manycast import Deferred, hookimpl

_MODELS: dict[str, tuple[str, str]] = {}
"""By name: the module and class, and a summary."""


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    return {
        name: Deferred(f"{__name__}.{target}", summary)
        for name, (target, summary) in _MODELS.items()
    }
