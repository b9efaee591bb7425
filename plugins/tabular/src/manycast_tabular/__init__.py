"""Forecasting as regression: window features, row sampling and intervals, for any learner."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    summary = "One linear regression on window features, pooled over all series."
    return {"linear": Deferred("manycast_tabular.linear:Linear", summary)}
