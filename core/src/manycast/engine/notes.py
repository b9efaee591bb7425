"""What a user should be told about a forecast, grouped and counted."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from manycast.contract.errors import listing, pluralize
from manycast.contract.panel import Bools, Panel
from manycast.data.read import Data
from manycast.engine.base_models import SavedModel
from manycast.engine.fitting import TrainedTier
from manycast.engine.origins import Origin
from manycast.engine.plan import BASELINE, Plan
from manycast.engine.requests import SAMPLED
from manycast.engine.scores import shortfalls
from manycast.engine.store import Forecasts
from manycast.models.adapt.categories import Vocabulary, labels_in
from manycast.models.groups import groups_of

_ROUNDING = 1e-9


def score_notes(plan: Plan, leaderboard: pd.DataFrame) -> Iterator[str]:
    """Say if the delivered forecast lost to its best member, or to seasonal naive."""
    losses = dict(zip(leaderboard["model"], leaderboard[plan.spec.metric], strict=True))
    # With `reconcile`, what is delivered has a row of its own.
    name = plan.spec.delivered_name if plan.spec.delivered_name in losses else plan.delivered
    losses[plan.delivered] = losses[name]
    for remark in shortfalls(plan.nodes[plan.delivered], losses):
        yield f"In the backtest ({plan.spec.metric}), {name} {remark}."


def with_totals_named(leaderboard: pd.DataFrame, leaves: Plan, totals: Plan) -> pd.DataFrame:
    """The leaderboard, saying which rows' totals are another model's."""
    borrowed = leaves.nodes.keys() - totals.nodes.keys()
    return _with_remarks(leaderboard, dict.fromkeys(borrowed, f"totals by {totals.delivered}"))


def _with_remarks(leaderboard: pd.DataFrame, remarks: Mapping[str, str]) -> pd.DataFrame:
    """Put each model's remark at the front of its `note`."""
    notes = zip(map(remarks.get, leaderboard["model"]), leaderboard["note"], strict=True)
    return leaderboard.assign(note=["; ".join(filter(None, pair)) for pair in notes])


def _unscored(trained: TrainedTier, folds: int) -> list[str]:
    """The models that were fitted, but too late for the backtest that was asked for."""
    scored = trained.store.results[0] if trained.store.results else {}
    return [name for name in trained.plan.nodes if folds and name not in scored]


def with_unfinished(
    leaderboard: pd.DataFrame, asked: Plan, trained: TrainedTier, folds: int
) -> pd.DataFrame:
    """The leaderboard, with a row and a remark for each model that `time_limit` touched."""
    used, unscored = trained.plan.nodes, _unscored(trained, folds)
    remarks = dict.fromkeys(unscored, "not scored: out of time")
    for name, node in asked.nodes.items():
        if name not in used:
            remarks[name] = f"left out: {'failed' if name in trained.failed else 'out of time'}"
        elif lost := [member for member in node.members if member not in used]:
            without = f"without {', '.join(lost)}"
            remarks[name] = f"{without}; {remarks[name]}" if name in remarks else without
    names = list(dict.fromkeys([*leaderboard["model"], *remarks]))
    board = leaderboard.reindex(range(len(names))).assign(model=names)
    board = board.fillna({"fallbacks": 0, "seconds": 0.0, "note": ""})
    return _with_remarks(board.astype({"fallbacks": leaderboard["fallbacks"].dtype}), remarks)


def time_notes(asked: Plan, trained: TrainedTier, folds: int) -> Iterator[str]:
    """Say what `time_limit` cost: models, folds or scores."""
    plan = trained.plan
    dropped = asked.nodes.keys() - plan.nodes.keys() - set(trained.failed)
    limit = f"`time_limit` ({asked.spec.time_limit:g} s)"
    if lost := [name for name in asked.spec.models or {} if name in dropped]:
        yield (f"Left out, not finished within {limit}: {', '.join(lost)}.")
    if plan.delivered != asked.delivered:
        which = "the simplest model" if plan.delivered == BASELINE else "the best that did"
        yield (
            f"{asked.delivered} did not finish in time, so the forecast is that of "
            f"{plan.delivered}, {which}. Allow more time, or declare a quicker model first."
        )
    if 0 < (count := len(trained.store.folds)) < folds:
        yield (f"Scored on {count} of {pluralize(folds, 'fold')}, to keep within {limit}.")
    if unscored := _unscored(trained, folds):
        yield (
            f"Not backtested within {limit}, so with no score, calibration or learned weights: "
            f"{', '.join(unscored)}."
        )


def forecast_notes(
    plan: Plan, data: Data, origin: Origin, forecasts: Forecasts, new: list[int]
) -> Iterator[str]:
    """Count the series that are new, have stopped, fell back or met a bound."""
    if new:
        yield f"New: {_counted(data.history, new)}."
    if stopped := [row for row in np.flatnonzero(data.stopped).tolist() if row not in data.remarks]:
        # The key does nothing for a series with no value at all.
        way_out = " If one will resume, set `data.stopped_after` to more steps, or to `never`."
        way_out *= bool(data.history.observed[stopped].any())
        yield f"Stopped, so not forecast: {_counted(data.history, stopped)}.{way_out}"
    if empty := int((origin.history.observed == 0).sum()):
        yield f"With no history, so forecast from the others: {pluralize(empty, 'series')}."
    yield from fallback_notes(plan, origin, forecasts)
    yield from _bound_notes(plan, origin, forecasts)


def _bound_notes(plan: Plan, origin: Origin, forecasts: Forecasts) -> Iterator[str]:
    """Only values that a bound changed count, and only those that are delivered on that bound."""
    forecast, bounds = forecasts[plan.delivered].forecast, origin.bounds[:, None]
    moved, clipped = _clipped(plan, plan.delivered, forecasts)
    held = (moved & (forecast.mean[..., None] == bounds).any(axis=-1)).any(axis=1)
    cut = clipped & ~held & (forecast.bands[..., [0, -1]] == bounds).any(axis=(1, 2))
    where, which, way_out = "at a stated bound", "Quantiles", ""
    if not plan.spec.data.bounds:
        where, which = "at zero, having never been negative", "Low quantiles"
        if np.isfinite(origin.bounds[held | cut, 1]).any():
            where, which = "at zero, or at the 1 or 100 that a share has never passed", "Quantiles"
        way_out = " `bounds: [null, null]` lifts that."
    when = ", before reconciling" if plan.reconciler else ""
    for what, rows in (("Held", held), (f"{which} cut off", cut)):
        if rows.any():
            yield f"{what} {where}: {pluralize(int(rows.sum()), 'series')}{when}.{way_out}"


def _clipped(plan: Plan, name: str, forecasts: Forecasts) -> tuple[Bools, Bools]:
    """Which means a bound changed, in a model or in what it is made of; and which series at all."""
    node, own = plan.nodes[name], forecasts[name]
    failed = own.forecast.fell_back()
    size = np.abs(own.forecast.bands).max(axis=(1, 2))[:, None]
    moved = np.abs(own.forecast.mean - own.uncalibrated.mean) > _ROUNDING * size
    clipped, sources = own.clipped, [(member, ~failed) for member in node.members]
    for source, rows in [*sources, (node.fallback, failed)] if node.fallback else sources:
        means, series = _clipped(plan, source, forecasts)
        moved, clipped = moved | means & rows[:, None], clipped | series & rows
    return moved, clipped


def fallback_notes(plan: Plan, origin: Origin, forecasts: Forecasts) -> Iterator[str]:
    """Say which models failed on which series, and what stood in for them."""
    delivered = forecasts[plan.delivered]
    for name, why in delivered.left_out.items():
        yield f"{name} failed on every series ({why}), so {plan.delivered} is made without it."
    for name, reasons in delivered.missed.items():
        folds = f"{pluralize(len(reasons), 'fold')} of the backtest ({reasons[0]})"
        yield f"{name} failed on every series in {folds}, and was not judged there."
    for node in plan.feeding():
        failures = forecasts[node.name].forecast.failures
        failures = {row: why for row, why in failures.items() if origin.history.observed[row]}
        if node.fallback and failures and node.name not in delivered.left_out:
            reasons = [f"{n:,} {why}" for why, n in Counter(failures.values()).most_common()]
            yield (
                f"{node.name}: {len(failures):,} of {pluralize(len(origin.rows), 'series')} used "
                f"{node.fallback} ({listing(reasons)}), "
                f"such as {origin.history.name(min(failures))}."
            )


def sample_notes(saved: Mapping[str, SavedModel]) -> Iterator[str]:
    """Say which models were fitted on a sample of the series."""
    for name, own in saved.items():
        groups = own.details.get("groups")
        fits = groups.values() if isinstance(groups, dict) else [own.details]
        sizes = [one.get(SAMPLED) for one in fits if isinstance(one, dict)]
        if total := sum(size for size in sizes if isinstance(size, int)):
            yield (f"{name} was fitted on a random sample of {pluralize(total, 'series')}.")


def new_group_notes(plan: Plan, origin: Origin, saved: Mapping[str, SavedModel]) -> Iterator[str]:
    """Say which groups of `by` are new since the run, and so were fitted now."""
    for node in (one for one in plan.delivering() if one.by):
        observed = origin.history.tail(0).take(np.flatnonzero(origin.history.observed))
        fitted = {part.group for part in saved[node.name].parts}
        if new := [group for group in groups_of(observed, node.by) if group not in fitted]:
            yield (
                f"{node.name}: the run has no model for {pluralize(len(new), 'group')} of "
                f"{', '.join(node.by)} ({listing(new)}), so one was fitted now where possible."
            )


def unseen_label_notes(origin: Origin, vocabulary: Vocabulary) -> Iterator[str]:
    """List the labels of categorical covariates that the models were not fitted on."""
    history = origin.history
    columns = {**history.known, **history.past, **history.static}
    for name, seen in vocabulary.items():
        used = set(labels_in(columns[name], history.categories[name]))
        if name in origin.future.known:
            used.update(labels_in(origin.future.known[name].ravel(), history.categories[name]))
        if unseen := sorted(used.difference(seen)):
            yield (
                f"{name!r} has labels that the models were not fitted on, taken as missing: "
                f"{listing([repr(label) for label in unseen])}."
            )


def _counted(history: Panel, rows: Sequence[int]) -> str:
    names = [history.name(row).removeprefix("series ") for row in rows[:3]]
    return f"{pluralize(len(rows), 'series')} ({listing(names + [''] * (len(rows) - 3))})"
