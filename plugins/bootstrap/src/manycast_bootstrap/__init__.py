"""Sample paths for manycast: the residual bootstrap and bagged ETS."""

from importlib.util import find_spec

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    models = {
        "bootstrap": Deferred(
            f"{__name__}.residual:Bootstrap",
            "Sample paths for another declared model, from its errors in the backtest.",
        )
    }
    # Where it is not announced, core names the extra to install.
    if find_spec("statsforecast"):
        models["bagged_ets"] = Deferred(
            f"{__name__}.bagged:BaggedEts",
            "ETS on bootstrapped copies of each series, averaged, with sample paths.",
        )
    return models
