"""A run's tables in the layout of Nixtla's libraries, which utilsforecast scores and plots."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_methods() -> dict[str, Deferred]:
    """Announce this plugin's method of `Run`."""
    summary = "convert a forecast, a backtest or a history to Nixtla's columns"
    return {"to_nixtla": Deferred(f"{__name__}.layout:to_nixtla", summary)}
