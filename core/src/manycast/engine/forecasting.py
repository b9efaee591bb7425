"""The forecasts at one origin: base models, ensembles, calibration, fallback and bounds."""

from collections.abc import Sequence
from dataclasses import replace

from manycast.contract.distributions import as_counts
from manycast.contract.errors import InputError, ModelError
from manycast.contract.forecast import Forecast
from manycast.contract.panel import Floats
from manycast.engine.base_models import Stage
from manycast.engine.finished import is_dispensable
from manycast.engine.jobs import Job, JobResult
from manycast.engine.origins import Origin
from manycast.engine.plan import Node, Plan
from manycast.engine.store import BacktestStore, Forecasts, ModelForecast
from manycast.models.calibration import adaptive_scale, calibrated, fit_conformal_scale
from manycast.models.cold_start import from_peers, near_peers
from manycast.models.postprocess import postprocess, total_failure, with_failures_marked


def forecast_origin(
    plan: Plan, stage: Stage, results: dict[str, JobResult], store: BacktestStore
) -> dict[str, ModelForecast]:
    """Finish every model's forecast at one origin, in the order in which they need each other.

    `results` holds the base models' results, and gains those of the ensembles. Weights and
    calibration are learned from the earlier folds in `store`, unless `stage` has them saved.
    """
    origin, forecasts = stage.origin, dict[str, ModelForecast]()
    peers = from_peers(origin.peers or origin.training, origin.history, origin.task)
    for node in stage.nodes:
        if node.members:
            results[node.name] = _combine(plan, node, stage, forecasts, store)
        saved = stage.saved[node.name] if stage.saved else None
        scale = saved.conformal_scale if saved else _conformal_scale(node, origin, store)
        if saved and node.calibrate == "adaptive" and (record := store.record([node.name], 0)):
            outcomes = record.outcomes.after(plan.task.gap)
            factors = adaptive_scale(outcomes, record.forecasts[node.name], len(origin.rows))
            scale = factors[:, None, None] * (1 if scale is None else scale)
        fallback = forecasts[node.fallback].forecast if node.fallback else peers
        own = near_peers(results[node.name].forecast, peers, origin.history)
        finished = finish_forecast(own, node.capabilities.counts, origin, scale, fallback)
        forecasts[node.name] = replace(finished, seconds=results[node.name].seconds)
    return forecasts


def finish_forecast(
    own: Forecast, counts: bool, origin: Origin, scale: Floats | None, fallback: Forecast
) -> ModelForecast:
    """Turn what a model returned into what can be delivered: calibrated, complete and bounded.

    `counts` is the model's capability of that name, and `scale` its conformal scale.
    """
    levels = origin.task.quantiles
    if own.quantiles is None:
        own = replace(own, quantiles=own.mean[..., None] + origin.naive_spread)
    # Quantiles of sparse counts move in whole steps, which no scaling can match.
    forecast = own if scale is None else calibrated(own, scale, ~origin.sparse, levels)
    if not counts:
        forecast = as_counts(forecast, origin.sparse & ~own.fell_back(), levels)
    forecast, clipped = postprocess(with_failures_marked(forecast), fallback, origin.bounds, levels)
    return ModelForecast(forecast, own, scale, clipped, 0.0)


def _combine(
    plan: Plan, node: Node, stage: Stage, finished: Forecasts, store: BacktestStore
) -> JobResult:
    origin = stage.origin
    record = store.record(node.members, origin.steps_back) if _has_record(node, store) else None
    task = replace(origin.task, metric=plan.evaluators[plan.spec.metric], record=record)
    members = {name: finished[name].forecast for name in node.members}
    future = replace(origin.future, forecasts=members)
    source = stage.saved[node.name].parts[0] if stage.saved else origin.history
    result = Job(node.factory, task, origin.history, future, source, stage.keep)(1)
    result = replace(result, forecast=with_failures_marked(result.forecast))
    total_failure_of(plan, node.name, [result])
    return result


def with_left_out(plan: Plan, forecasts: Forecasts, failed: dict[str, str]) -> Forecasts:
    """Say that the `failed` members were left out. If none works, their fallbacks were blended."""
    if all(node.members or node.name in failed for node in plan.feeding()):
        return forecasts
    return {**forecasts, plan.delivered: replace(forecasts[plan.delivered], left_out=failed)}


def _has_record(node: Node, store: BacktestStore) -> bool:
    """Whether it was in the folds so far, which `time_limit` may have prevented."""
    return all(node.name in results for results in store.results)


def _conformal_scale(node: Node, origin: Origin, store: BacktestStore) -> Floats | None:
    if (node.capabilities.quantiles and not node.calibrate) or not _has_record(node, store):
        return None
    record = store.record([node.name], origin.steps_back, calibrated=False)
    if record is None:
        return None
    forecast = record.forecasts[node.name]
    usable = ~forecast.fell_back() & ~store.sparse()
    return fit_conformal_scale(record.outcomes, forecast, usable, node.capabilities.quantiles)


def total_failure_of(plan: Plan, name: str, attempts: Sequence[JobResult]) -> str:
    """Why a model failed on every series, if it did. It is an error unless blends can spare it."""
    why = total_failure([one.forecast for one in attempts])
    refused = any(one.refused for one in attempts)
    if why and (refused or not is_dispensable(plan, name)):
        kind = InputError if refused else ModelError
        raise kind(f"models.{name} failed on every series: {why}")
    return why
