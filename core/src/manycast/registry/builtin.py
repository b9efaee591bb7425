"""What core itself announces, through the same hooks as any plugin."""

from manycast.contract.hooks import Deferred, hookimpl

_METRICS = "sql wql mase rmsse mae rmse wape smape mape bias coverage"


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    simple = "manycast.models.baselines"
    return {
        "naive": Deferred(f"{simple}:Naive", "The last value."),
        "seasonal_naive": Deferred(f"{simple}:SeasonalNaive", "The last season, again."),
        "mean": Deferred(f"{simple}:Mean", "The mean of the history."),
        "drift": Deferred(f"{simple}:Drift", "A line through the first and last values."),
        "ensemble": Deferred("manycast.models.ensemble:Ensemble", "A blend of declared models."),
    }


@hookimpl
def manycast_evaluators() -> dict[str, Deferred]:
    return {name: Deferred(f"manycast.models.metrics:{name.upper()}") for name in _METRICS.split()}


@hookimpl
def manycast_executors() -> dict[str, Deferred]:
    return {"local": Deferred("manycast.execution.executor:LocalExecutor", "This machine's cores.")}


@hookimpl
def manycast_parsers() -> dict[str, Deferred]:
    return {"plain": Deferred("manycast.data.tidy:PlainParser", "Typed columns and ISO dates.")}
