"""NeuralForecast's models, as `neuralforecast.<ClassName>`. Listing them imports no backend."""

from manycast import Deferred, hookimpl
from manycast_neuralforecast.catalogue import MODELS, REWRITTEN


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    wrapped = {
        f"neuralforecast.{name}": Deferred(f"{__name__}.factory:model_class", summary, (name,))
        for name, (_, summary) in MODELS.items()
    }
    return wrapped | {
        f"neuralforecast.{name}": Deferred(f"{__name__}.{target}", summary)
        for name, (target, summary) in REWRITTEN.items()
    }
