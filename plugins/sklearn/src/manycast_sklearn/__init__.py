"""scikit-learn's regressions and their relatives, as learners for manycast's native model."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    return {
        "ngboost": Deferred(
            "manycast_sklearn.natural_gradient:NGBoost",
            "NGBoost on window features: boosted trees for a distribution's location and scale.",
        ),
        "quantile_forest": Deferred(
            "manycast_sklearn.quantile_forest:QuantileForest",
            "A quantile regression forest on window features, pooled over all series.",
        ),
        "svr": Deferred(
            "manycast_sklearn.support_vectors:SVR",
            "Support vector regression on window features, pooled over all series.",
        ),
        "knn": Deferred(
            "manycast_sklearn.neighbours:KNN",
            "Nearest neighbours: what followed the most similar windows, in any series.",
        ),
    }
