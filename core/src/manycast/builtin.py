"""What core itself announces, through the same hooks as any plugin."""

from manycast.hooks import Deferred, hookimpl

_METRICS = "sql wql mase rmsse mae rmse wape smape mape bias coverage"


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    return {
        "naive": Deferred("manycast.baselines:Naive", "The last value."),
        "seasonal_naive": Deferred("manycast.baselines:SeasonalNaive", "The last season, again."),
        "mean": Deferred("manycast.baselines:Mean", "The mean of the history."),
        "drift": Deferred("manycast.baselines:Drift", "A line through the first and last values."),
        "ensemble": Deferred("manycast.ensemble:Ensemble", "A blend of other declared models."),
    }


@hookimpl
def manycast_evaluators() -> dict[str, Deferred]:
    return {name: Deferred(f"manycast.metrics:{name.upper()}") for name in _METRICS.split()}


@hookimpl
def manycast_executors() -> dict[str, Deferred]:
    return {"local": Deferred("manycast.executor:LocalExecutor", "This machine's cores.")}
