"""GluonTS's WaveNet, as `gluonts.WaveNet`. Listing it imports no backend."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's model."""
    summary = "Dilated causal convolutions over binned values, which draw sample paths."
    return {"gluonts.WaveNet": Deferred(f"{__name__}.wavenet:WaveNet", summary)}
