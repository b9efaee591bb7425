"""Exponential smoothing of many series at once, in NumPy."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    summary = "Exponential smoothing, averaged over a grid of models by how well each fits."
    return {"smoothing": Deferred("manycast_smoothing.model:Smoothing", summary)}
