"""The presets. Each gives an ordinary spec's models, in the order that `time_limit` keeps them."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from manycast import Chosen, InputError, Panel, Task
from manycast_auto.shape import Shape

Member = tuple[dict[str, Any], float]
"""An entry of `models`, and its prior weight."""

_FEWEST_POINTS = 8
# With less, a global model only learns the noise. Ten series also give it a cold start.
_POINTS_FOR_TREES, _SERIES_FOR_TREES = 200, 10
_POINTS_FOR_NETWORK, _POINTS_FOR_DEEP = 3_000, 20_000
_LONG_COUNTS = 200
_FAST_ROWS, _FAST_FOLDS = 50_000, 6
# Chronos' cost grows with every point of every input that it reads.
_CONTEXT, _SHORT_CONTEXT, _MANY_INPUTS = 1_024, 384, 1_000
_PRETRAINED_FOLDS = 4
# Past these, each takes several minutes for every origin: points read, and series times inputs.
_MOST_SMOOTHED, _MOST_PRETRAINED = 30_000_000, 20_000
# How many points `smoothing` reads by default, since its cost stops growing there.
_SMOOTHED_LENGTH = 300
_EXTRAS = {"chronos": "manycast_chronos", "neuralforecast": "manycast_neuralforecast"}


def fast(history: Panel, task: Task, robust: bool = True) -> Chosen:
    """Smoothing, and one global model on fewer rows; two where there are covariates to learn."""
    shape = Shape.of(history, task)
    learned: dict[str, Member] = {}
    if shape.points >= _POINTS_FOR_NETWORK and not shape.sparse:
        learned["network"] = {"use": "network", "rows": _FAST_ROWS}, 1
    if _worth_trees(shape) and (shape.driven or not learned):
        quick = {"use": "lightgbm", "rows": _FAST_ROWS, "trees": 100, "learning_rate": 0.1}
        learned["trees"] = quick, 1
    return _blended(shape, _with_smoothing(shape, learned), shape.backtest(_FAST_FOLDS), robust)


def default(history: Panel, task: Task, robust: bool = True) -> Chosen:
    """Smoothing, trees and a small network, each as far as the data can teach it."""
    shape = Shape.of(history, task)
    return _blended(shape, _with_smoothing(shape, _learned(shape)), shape.backtest(), robust)


def best(history: Panel, task: Task, robust: bool = True) -> Chosen:
    """The default's members, with Chronos-2 and, on a large panel, NHITS."""
    if absent := [extra for extra, module in _EXTRAS.items() if find_spec(module) is None]:
        raise InputError(
            f"it needs {' and '.join(absent)}. In manycast's checkout, run "
            f'pip install ".[{",".join(absent)}]"; or choose `preset: default`.'
        )
    shape = Shape.of(history, task)
    members = _with_smoothing(shape, _learned(shape))
    many = shape.series * shape.inputs > _MANY_INPUTS
    context = max(_SHORT_CONTEXT if many else _CONTEXT, 4 * shape.season)
    # Pretraining counts for most where the table itself teaches least.
    share = 0.4 if shape.points >= _POINTS_FOR_NETWORK else 0.8
    members["chronos"] = {"use": "chronos", "context": context}, share
    if shape.points >= _POINTS_FOR_DEEP and not shape.sparse and shape.length >= 4 * shape.horizon:
        members["nhits"] = {"use": "neuralforecast.NHITS", "max_steps": 500}, 0.15
    return _blended(shape, members, shape.backtest(_PRETRAINED_FOLDS), robust)


def _worth_trees(shape: Shape) -> bool:
    many = shape.points >= _POINTS_FOR_TREES or shape.series >= _SERIES_FOR_TREES
    return many or shape.described


def _learned(shape: Shape) -> dict[str, Member]:
    members: dict[str, Member] = {}
    if shape.points >= _POINTS_FOR_NETWORK and not shape.sparse:
        members["network"] = {"use": "network"}, 0.4
    if _worth_trees(shape):
        members["trees"] = {"use": "lightgbm"}, 0.6
    if shape.sparse and shape.length >= _LONG_COUNTS and shape.points >= _POINTS_FOR_DEEP:
        members["raw_trees"] = _raw_trees(shape), 0.6
    return members


def _raw_trees(shape: Shape) -> dict[str, Any]:
    """Trees on the counts as they are, which see that one sale in ten days is not ten a day."""
    unit = shape.season if 1 < shape.season <= 24 else 7
    features = {
        "standard": False,
        "events": True,
        "lags": sorted({1, 2, 3, *(unit * cycle for cycle in range(1, 5))}),
        "rolling": {
            "mean": [unit * n for n in (1, 2, 4, 8, 26)],
            "std": [unit, 4 * unit, 26 * unit],
        },
        "calendar": ["hour", "weekday", "day", "week", "month"] if shape.dated else [],
    }
    loss = {"objective": "tweedie", "tweedie_variance_power": 1.1}
    return {"use": "lightgbm", **loss, "base": "none", "features": features}


def _with_smoothing(shape: Shape, learned: Mapping[str, Member]) -> dict[str, Member]:
    """All members, with prior weights that sum to 1."""
    share = shape.learned_share if learned else 0
    members: dict[str, Member] = {}
    ets = {"use": "smoothing"}
    # On many sparse series its bell-shaped errors only blur the trees' count distributions.
    if shape.sparse and shape.points >= _POINTS_FOR_NETWORK:
        share = 1
    elif shape.points >= _POINTS_FOR_NETWORK:
        members["ets"] = ets, 1 - share
    else:
        members["ets"] = ets, 0.6 * (1 - share)
        members["theta"] = ets | {"trend": "theta"}, 0.4 * (1 - share)
    total = sum(weight for _, weight in learned.values())
    return members | {name: (entry, share * w / total) for name, (entry, w) in learned.items()}


def _blended(
    shape: Shape, members: Mapping[str, Member], backtest: Mapping[str, Any], robust: bool
) -> Chosen:
    treated = {} if robust is False else {"robust": robust}
    if shape.longest < _FEWEST_POINTS:
        return Chosen({"naive": {"use": "naive", **treated}})
    too_slow = {
        "ets": shape.series * min(shape.length, _SMOOTHED_LENGTH) > _MOST_SMOOTHED,
        "chronos": shape.series * shape.inputs > _MOST_PRETRAINED,
    }
    left_out = [name for name in members if too_slow.get(name)]
    notes = [
        f"The preset leaves out `{members[name][0]['use']}`, which is slow on {shape.series:,} "
        "series. Declare your own `models` to use it."
        for name in left_out
    ]
    if shape.is_large:
        notes.append("On a table this large the preset asks for one fold; `backtest` changes that.")
    members = {name: member for name, member in members.items() if name not in left_out}
    models = {name: entry | treated for name, (entry, _) in members.items()}
    prior = [round(weight, 3) for _, weight in members.values()]
    blend = {"use": "ensemble", "members": list(members), "prior": prior, "calibrate": True}
    return Chosen(models | {"blend": blend}, backtest, notes)
