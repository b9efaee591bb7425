"""manycast's native global model: LightGBM on the tabular plugin's features."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    boosted = "Boosted trees on window features: one model for all series, with covariates."
    forest = "A random forest on window features: one model for all series, with covariates."
    return {
        "lightgbm": Deferred("manycast_lightgbm.model:LightGBM", boosted),
        "forest": Deferred("manycast_lightgbm.forest:Forest", forest),
    }
