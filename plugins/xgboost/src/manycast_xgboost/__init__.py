"""XGBoost as a learner for manycast's native model."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    summary = "XGBoost's trees on window features: one model for all series, with covariates."
    return {"xgboost": Deferred("manycast_xgboost.model:XGBoost", summary)}
