"""The presets. Each returns an ordinary `models` section."""

from typing import Any

from manycast import Panel, Task

_FEWEST_POINTS = 12
# ETS forgets old points, but its cost grows with every one of them.
_ETS_POINTS, _ETS_SEASONS = 500, 20


def default(history: Panel, task: Task) -> dict[str, dict[str, Any]]:
    """ETS and the native trees under learned weights; the simplest model if data is scant."""
    if history.observed.max() < _FEWEST_POINTS:
        return {"naive": {"use": "naive"}}
    ets: dict[str, Any] = {"use": "statsforecast.AutoETS"}
    if history.lengths.max() > (enough := max(_ETS_POINTS, _ETS_SEASONS * task.seasons[0])):
        ets["history"] = enough
    return {
        "ets": ets,
        "trees": {"use": "lightgbm"},
        "blend": {"use": "ensemble", "members": ["ets", "trees"], "calibrate": True},
    }
