"""Presets: models chosen from the shape of the data."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_presets() -> dict[str, Deferred]:
    return {"default": Deferred("manycast_auto.presets:default", "ETS and LightGBM, blended.")}
