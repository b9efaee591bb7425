"""Small neural networks that give quantiles directly, in NumPy: `pfn` and `quantile_network`."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    return {
        "pfn": Deferred(
            "manycast_neural.model:PriorFitted",
            "A network pretrained on generated series, and fine-tuned on yours. It needs no torch.",
        ),
        "quantile_network": Deferred(
            "manycast_neural.model:QuantileNetwork",
            "A network that learns quantiles from your series alone. It needs no torch.",
        ),
    }
