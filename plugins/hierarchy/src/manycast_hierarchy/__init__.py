"""Forecasts that add up, across groupings and over time, for manycast."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_reconcilers() -> dict[str, Deferred]:
    """Announce this plugin's reconcilers."""
    return {"hierarchy": Deferred(f"{__name__}.reconciler:Hierarchy")}


@hookimpl
def manycast_evaluators() -> dict[str, Deferred]:
    """Announce this plugin's evaluators."""
    return {"wrmsse": Deferred(f"{__name__}.wrmsse:WRMSSE")}
