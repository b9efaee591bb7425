"""The pretrained Chronos models, as `chronos`."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    summary = "Pretrained Chronos-2 or Chronos-Bolt, with no training."
    return {"chronos": Deferred("manycast_chronos.model:Chronos", summary)}
