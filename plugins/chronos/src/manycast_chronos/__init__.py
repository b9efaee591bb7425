"""Pretrained models: Chronos as `chronos`, and TimesFM as `timesfm`."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    chronos = "Pretrained Chronos-2 or Chronos-Bolt, with no training."
    timesfm = "Pretrained TimesFM 2.5, with no training."
    return {
        "chronos": Deferred("manycast_chronos.model:Chronos", chronos),
        "timesfm": Deferred("manycast_chronos.timesfm:TimesFM", timesfm),
    }
