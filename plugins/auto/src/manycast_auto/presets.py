"""The presets. Each gives an ordinary spec's models, in the order that `time_limit` keeps them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from manycast import Chosen, InputError, Panel, Task
from manycast_auto.shape import Shape

Member = tuple[dict[str, Any], float]
"""An entry of `models`, and its prior weight."""

_FEWEST_POINTS = 8
# With less, a global model only learns the noise. Ten series also give it a cold start.
_POINTS_FOR_TREES, _SERIES_FOR_TREES = 200, 10
_POINTS_FOR_NETWORK, _LENGTH_FOR_NETWORK = 3_000, 150
_POINTS_OF_PLENTY, _POINTS_FOR_FULL_TREES = 200_000, 5_000_000
# On longer series, smoothing's weight would not pay for its time.
_LONGEST_SMOOTHED = 1_000
# On monthly series smoothing is as good as the rest, and follows a turn in their totals sooner.
_MONTHS = 12
_MOST_ADAPTED = _MOST_TOGETHER = 1_000_000
_FAST_TREES, _FAST_FOLDS = {"rows": 50_000, "trees": 100, "learning_rate": 0.1}, 6
# Chronos' cost grows with every point of every input that it reads.
_CONTEXT_BY_INPUTS = {30: 8_192, 300: 2_048, 1_000: 1_024}
_SHORT_CONTEXT = 384
# Past these, each takes minutes for every origin: points read, and series times inputs.
_MOST_SMOOTHED, _MOST_NEURAL, _MOST_PRETRAINED = 30_000_000, 20_000_000, 20_000
# How many points `smoothing` and the networks read of each series in a large table.
_SMOOTHED_LENGTH, _NEURAL_LENGTH = 300, 2_000


def fast(history: Panel, task: Task, robust: bool = True) -> Chosen:
    """The pretrained network, with smoothing; and quick trees where they alone can help."""
    shape = Shape.of(history, task)
    members = _members(shape)
    members.pop("network", None)
    needs_trees = shape.driven or shape.sparse or shape.newcomers or "pfn" in _too_slow(shape)
    if (trees := members.pop("trees", None)) and needs_trees:
        quick = _FAST_TREES if shape.points >= _POINTS_OF_PLENTY else {}
        members["trees"] = trees[0] | quick, trees[1]
    return _blended(shape, members, shape.backtest(_FAST_FOLDS), robust)


def default(history: Panel, task: Task, robust: bool = True) -> Chosen:
    """Smoothing, a pretrained network, and two models that learn from the table alone."""
    shape = Shape.of(history, task)
    return _blended(shape, _members(shape), shape.backtest(), robust)


def best(history: Panel, task: Task, robust: bool = True) -> Chosen:
    """The default's blend, averaged with Chronos-2."""
    if find_spec("manycast_chronos") is None:
        raise InputError(
            "it needs chronos. In manycast's checkout, run "
            'pip install ".[chronos]"; or choose `preset: default`.'
        )
    shape, chosen = Shape.of(history, task), default(history, task, robust)
    inputs, models = shape.series * shape.inputs, dict(chosen.models)
    if inputs > _MOST_PRETRAINED:
        return replace(chosen, notes=[_left_out("chronos", shape), *chosen.notes])
    if "blend" not in models:
        return chosen
    contexts = [context for most, context in _CONTEXT_BY_INPUTS.items() if inputs <= most]
    context = max([_SHORT_CONTEXT, 4 * shape.season, *contexts])
    chronos = {"use": "chronos", "context": context}
    # A larger table may be the sample of one that is forecast in parts, which keep series apart.
    chronos |= {"cross_learning": "auto"} if shape.points <= _MOST_TOGETHER else {}
    # It needs a long history to read, and it gains less from covariates than a fit does.
    share = 0.4 if shape.driven else np.interp(np.log10(shape.length), [1.3, 2.7], [0.25, 0.6])
    models["default"] = models.pop("blend")
    models["chronos"] = chronos | _treatment(robust, models)
    # Both are calibrated as they stand, and a few folds would only add noise to that.
    models["blend"] = _ensemble({"default": 1 - share, "chronos": share})
    return replace(chosen, models=models)


def _members(shape: Shape) -> dict[str, Member]:
    """The default's members. Weights are beside `pfn`'s, which needs the least data."""
    members: dict[str, Member] = {}
    is_small = shape.points < _POINTS_FOR_NETWORK
    if is_small:
        # With so little to learn from, only a regression finds the whole effect of a covariate.
        weight = 4 if shape.driven else 0.3
        members["ets"] = {"use": "smoothing"}, 0.6 * weight
        members["theta"] = {"use": "smoothing", "trend": "theta"}, 0.4 * weight
    elif shape.length <= _LONGEST_SMOOTHED and not shape.sparse:
        members["ets"] = {"use": "smoothing"}, 0.4 if shape.season == _MONTHS else 0.15
    members["pfn"] = {"use": "pfn"}, 1
    # Elsewhere, the models that start from nothing take most of the time and add nothing.
    is_rich = shape.driven or shape.described or shape.sparse or shape.intraday
    is_rich |= shape.points >= _POINTS_OF_PLENTY
    length, size = shape.length / 1_000, shape.points / 30_000
    if not is_small and (is_rich or shape.length >= _LENGTH_FOR_NETWORK):
        weight = min(0.65 * length**0.45 * size**0.2, 4) * (0.75 if shape.driven else 1)
        members["network"] = {"use": "quantile_network"}, weight
    is_enough = shape.points >= _POINTS_FOR_TREES or shape.series >= _SERIES_FOR_TREES
    if shape.described or (is_enough and (is_rich or shape.newcomers)):
        weight = 0.6 * length**0.15 * size**0.4 * (1.4 if shape.driven else 1)
        members["trees"] = _trees(shape), float(np.clip(weight, 0.05, 4))
    return members


def _trees(shape: Shape) -> dict[str, Any]:
    """Beside the networks, a short fit serves as well as a full one."""
    if shape.points >= _POINTS_FOR_FULL_TREES:
        return {"use": "lightgbm"}
    size = shape.points**0.5 * (1.5 if shape.driven or shape.described else 1)
    rows = int(np.clip(round(90 * size, -3), 12_000, 80_000))
    return {"use": "lightgbm", "rows": rows, "trees": 40 + rows // 500, "learning_rate": 0.12}


def _too_slow(shape: Shape) -> set[str]:
    """The members that would take minutes for every origin."""
    smoothed = shape.series * min(shape.length, _SMOOTHED_LENGTH) > _MOST_SMOOTHED
    neural = shape.series * min(shape.length, _NEURAL_LENGTH) > _MOST_NEURAL
    return ({"ets"} if smoothed else set()) | ({"pfn", "network"} if neural else set())


def _left_out(use: str, shape: Shape) -> str:
    return (
        f"The preset leaves out `{use}`, which is slow on {shape.series:,} series. "
        "Declare your own `models` to use it."
    )


def _treatment(robust: bool, models: Collection[str] = ()) -> dict[str, Any]:
    """The keys for a member's untidy history. Only the trees can start a series from nothing."""
    fallback = {"fallback": "trees"} if "trees" in models else {}
    return fallback if robust is False else {"robust": robust, **fallback}


def _ensemble(weights: Mapping[str, float]) -> dict[str, Any]:
    total = sum(weights.values())
    return {
        "use": "ensemble",
        "members": list(weights),
        # A search among such like members follows the luck of the folds, and loses to the prior.
        "weights": "inverse_error",
        "prior": [round(float(weight / total), 3) for weight in weights.values()],
    }


def _blended(
    shape: Shape, members: Mapping[str, Member], backtest: Mapping[str, Any], robust: bool
) -> Chosen:
    if shape.longest < _FEWEST_POINTS:
        return Chosen({"naive": {"use": "naive", **_treatment(robust)}})
    slow = _too_slow(shape)
    notes = [_left_out(entry["use"], shape) for name, (entry, _) in members.items() if name in slow]
    if shape.is_large:
        notes.append("On a table this large the preset asks for one fold; `backtest` changes that.")
    weights = {name: weight for name, (_, weight) in members.items() if name not in slow}
    models = {
        name: members[name][0] | _treatment(robust, weights.keys() - {name}) for name in weights
    }
    # Adapting takes several forecasts at each `predict`, and does nothing for sparse counts.
    adapts = shape.points <= _MOST_ADAPTED and not shape.sparse
    blend = _ensemble(weights) | {"calibrate": "adaptive" if adapts else True}
    return Chosen(models | {"blend": blend}, backtest, notes)
