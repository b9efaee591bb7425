"""Presets, which choose models from the shape of the data; and the keys `robust` and `tune`."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_presets() -> dict[str, Deferred]:
    """Announce this plugin's presets."""
    summaries = {
        "fast": "A blend of the quickest models.",
        "default": "A blend of statistical and learned models, with no torch.",
        "best": "The default's members, with Chronos-2.",
    }
    return {
        name: Deferred(f"manycast_auto.presets:{name}", summary)
        for name, summary in summaries.items()
    }


@hookimpl
def manycast_tuners() -> dict[str, Deferred]:
    """Announce this plugin's tuners."""
    return {"optuna": Deferred("manycast_auto.parzen:search", "Optuna's Parzen estimator.")}


@hookimpl
def manycast_wrappers() -> dict[str, Deferred]:
    """Announce the keys `robust` and `tune` of a model's entry."""
    return {
        "robust": Deferred("manycast_auto.robust.model:RobustKey", "Adjusts an untidy history."),
        "tune": Deferred("manycast_auto.tuning:Tune", "Chooses a model's options by trial."),
    }
