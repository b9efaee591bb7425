"""CatBoost as a learner for manycast's native model."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    summary = "CatBoost's trees on window features: one model for all series, with covariates."
    return {"catboost": Deferred("manycast_catboost.model:CatBoost", summary)}
