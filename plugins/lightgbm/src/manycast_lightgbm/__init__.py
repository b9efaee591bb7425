"""manycast's native global model: LightGBM on the tabular plugin's features."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    summary = "Boosted trees on window features: one model for all series, with covariates."
    return {"lightgbm": Deferred("manycast_lightgbm.model:LightGBM", summary)}
