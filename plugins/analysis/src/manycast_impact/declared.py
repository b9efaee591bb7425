"""A counterfactual from a model of the spec, which gets the controls as known covariates."""

from typing import Any

import numpy as np
import pandas as pd

import manycast
from manycast import InputError, Workbench, suggest
from manycast_analysis.values import own_name
from manycast_impact.study import Counterfactual, Study


class Declared:
    """Estimates the counterfactual with one of the spec's models."""

    def __init__(self, bench: Workbench, name: str) -> None:
        models = bench.spec.models or {}
        if name not in models:
            hint = suggest(name, models) if models else "Declare it under `models`."
            raise InputError(f"model: the spec has no model {name!r}. {hint}")
        self.bench, self.name, self.is_probed = bench, name, False
        # `by` goes, as one series is one group.
        entries = {
            key: {"use": one.use, **one.model_dump(exclude_unset=True, exclude={"by"})}
            for key, one in models.items()
        }
        needed = _needed(name, entries)
        self.models = {key: entry for key, entry in entries.items() if key in needed}

    def __call__(self, study: Study, seed: int) -> Counterfactual:
        content, history, future = self._inputs(study, seed)
        run = manycast.run(content, history, future, progress=False)
        if run.paths is None:
            raise InputError(
                f"model: {self.name!r} drew no sample paths, which the interval of a total needs. "
                f"Declare `paths: {{use: bootstrap, member: {self.name}}}` and name that."
            )
        paths = run.paths.filter(regex=r"^path\d+$").to_numpy(float).T[:, -study.after :]
        notes = [f"{self.name}: {note}" for note in run.notes]
        if future is not None and not self.is_probed:
            self.is_probed = True
            if not _responds(run, history, future):
                notes.append(
                    f"{self.name!r} made no use of the controls or covariates, so whatever hit the "
                    "whole market counts towards the effect."
                )
        return Counterfactual(paths, np.full(study.before, np.nan), notes)

    def _inputs(
        self, study: Study, seed: int
    ) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame | None]:
        spec, origin = self.bench.spec, study.seen[-1] + 1
        columns = dict(study.covariates)
        for number, values in enumerate(study.controls.values(), 1):
            columns[own_name(f"control{number}", columns)] = values
        known, time, target = list(columns), own_name("time", columns), own_name("y", columns)
        table = pd.DataFrame({time: self.bench.times(study.ticks), target: study.actual, **columns})
        data = spec.data.model_dump(include={"frequency", "seasons", "timezone"})
        data["bounds"] = study.bounds if study.stated_bounds else None
        kept = {"quantiles", "metric", "backtest", "executor", "cache", "time_limit"}
        content = spec.model_dump(include=kept, exclude_unset=True) | {
            "data": data | {"id": [], "time": time, "target": target, "known": known},
            "horizon": len(table) - int(origin),
            "models": self.models,
            "forecast": self.name,
            "seed": seed,
        }
        future = table[origin:].drop(columns=target) if known else None
        return content, table[:origin], future


def _responds(run: manycast.Run, history: pd.DataFrame, future: pd.DataFrame) -> bool:
    """Whether the forecast moves with the known covariates, which a model is free to ignore."""
    known = history[list(run.spec.data.known)]
    for extreme in (known.min(), known.max()):
        changed = run.predict_in_full(
            history,
            future.assign(**{str(key): one for key, one in extreme.items()}),
            progress=False,
        )
        if not np.allclose(changed.forecast["mean"], run.forecast["mean"], rtol=1e-7, atol=0):
            return True
    return False


def _needed(name: str, entries: dict[str, dict[str, Any]]) -> set[str]:
    """This model and those that it may refer to, so that no others are fitted."""
    needed, waiting = set(), [name]
    while waiting:
        if (key := waiting.pop()) in needed or key not in entries:
            continue
        needed.add(key)
        entry = entries[key]
        waiting += [*_texts({**entry, "use": None}), entry.get("fallback", "seasonal_naive")]
    return needed


def _texts(value: object) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []
