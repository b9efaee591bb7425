"""The search behind `tune`: Optuna's tree-structured Parzen estimator."""

import json
import math
from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING, Any

from manycast import Range, Space, Trial, contained

if TYPE_CHECKING:
    import optuna

# Optuna's own ten random trials would use up half of a usual budget.
_FEWEST_RANDOM, _MOST_RANDOM = 4, 10
# A proposal that was tried before is answered from memory and costs no trial, up to a point.
_PROPOSALS_PER_TRIAL = 3


def search(space: Space, loss: Callable[[Trial], float], trials: int, seed: int) -> None:
    """Try every combination if the trials suffice, and otherwise let Optuna propose."""
    if (grid := _grid(space, trials)) is not None:
        for trial in grid:
            loss(trial)
        return

    # Imported here, so that a saved run predicts without it.
    import optuna

    random = min(max(trials // 3, _FEWEST_RANDOM), _MOST_RANDOM)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=random)
    with contained("optuna"):
        study, seen = optuna.create_study(sampler=sampler), dict[str, float]()
    for _ in range(_PROPOSALS_PER_TRIAL * trials):
        if len(seen) == trials:
            break
        asked = study.ask()
        trial = {name: _suggested(asked, name, space) for name in sorted(space)}
        if (key := json.dumps(trial)) not in seen:
            seen[key] = loss(trial)
        # Told as infinite and not as failed, so that the sampler learns to keep away.
        study.tell(asked, seen[key])


def _grid(space: Space, most: int) -> list[Trial] | None:
    """Every combination, or None if there are more than `most`."""
    axes: dict[str, Any] = {}
    for name, values in sorted(space.items()):
        if not isinstance(values, Range):
            axes[name] = values
        elif values.integer:
            axes[name] = range(int(values.low), int(values.high) + 1)
        else:
            return None
    if math.prod(map(len, axes.values())) > most:
        return None
    return [dict(zip(axes, point, strict=True)) for point in product(*axes.values())]


def _suggested(asked: "optuna.Trial", name: str, space: Space) -> Any:
    values = space[name]
    if not isinstance(values, Range):
        # By position, since Optuna takes no lists or mappings as choices.
        return values[asked.suggest_categorical(name, range(len(values)))]
    if values.integer:
        return asked.suggest_int(name, int(values.low), int(values.high), log=values.log)
    return asked.suggest_float(name, values.low, values.high, log=values.log)
