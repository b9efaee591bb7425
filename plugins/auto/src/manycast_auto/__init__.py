"""Presets, which choose models from the shape of the data, and the search behind `tune`."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_presets() -> dict[str, Deferred]:
    summaries = {
        "fast": "A blend of the quickest models.",
        "default": "A blend of statistical and learned models, with no torch.",
        "best": "The default's members, with pretrained and neural ones.",
    }
    return {
        name: Deferred(f"manycast_auto.presets:{name}", summary)
        for name, summary in summaries.items()
    }


@hookimpl
def manycast_tuners() -> dict[str, Deferred]:
    return {"optuna": Deferred("manycast_auto.tuning:search", "Optuna's Parzen estimator.")}
