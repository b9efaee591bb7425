"""What differs between two runs: their forecasts by series and level, their specs and scores."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from manycast import Calendar, InputError, Run, ratio
from manycast_analysis.keys import key_columns, labels
from manycast_analysis.values import beside
from manycast_files.parsing.columns import factorized

_SCORES = "mase", "wape", "bias", "coverage"
# They say where work ran or went, and change no forecast.
_UNTOLD = "executor", "cache", "output"
_SERIES = "series"


def _points(run: Run, calendar: Calendar) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The run's keys by the name of each series; and its means, by name, step and time."""
    spec, table = run.spec, run.forecast
    keys = table[key_columns(table, spec)].iloc[:: spec.horizon].reset_index(drop=True)
    level = np.full(len(keys), _SERIES, object)
    if spec.reconcile and "level" in keys:
        own, keys = labels(keys["level"]), keys.drop(columns="level")
        level = np.where(own == own[0], _SERIES, np.where(own == _SERIES, f"by {_SERIES}", own))
    # A series is known by its ids alone, whichever static columns the run's levels add.
    parts = {"": level}
    for name in sorted(keys.columns):
        is_told = (level != _SERIES) | (name in (spec.data.id or ()))
        parts[name] = np.where(is_told, labels(keys[name]), "")
    names = [
        json.dumps([pair for pair in zip(parts, row, strict=True) if pair[1]])
        for row in zip(*parts.values(), strict=True)
    ]
    codes, times = factorized(table[spec.data.time_column])
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    points = {
        "name": np.repeat(names, spec.horizon),
        "step": np.tile(np.arange(spec.horizon), len(keys)),
        "tick": calendar.ticks(times)[codes],
        "mean": table["mean"].to_numpy(),
    }
    return keys.set_axis(pd.MultiIndex.from_arrays([names, level])), pd.DataFrame(points)


def forecast_changes(old: Run, new: Run) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """Return the change by series and by level, and say in words which steps they cover."""
    calendar = new.trained.calendar
    if set(old.spec.data.id or ()) != set(new.spec.data.id or ()):
        raise InputError(
            "The two runs have different id columns, so their series cannot be matched."
        )
    if (old.trained.calendar.unit, old.trained.calendar.step) != (calendar.unit, calendar.step):
        kinds = f"{old.trained.calendar.describe()}, and the other {calendar.describe()}"
        raise InputError(f"One run is {kinds}, so their forecasts cannot be compared.")
    (old_keys, before), (new_keys, after) = _points(old, calendar), _points(new, calendar)
    shared = before.merge(after, on=["name", "tick"])
    by = "tick" if len(shared) else "step"
    shared = shared if len(shared) else before.merge(after, on=["name", "step"])
    common = np.intersect1d(before[by], after[by])
    if by == "tick":
        span = (
            f"from {calendar.label(common[0])} to {calendar.label(common[-1])}, which both forecast"
        )
    else:
        span = f"over the first {len(common):,} steps of each, since they share no date"

    keys = pd.concat([new_keys, old_keys[~old_keys.index.isin(new_keys.index)]])
    names, levels = (keys.index.get_level_values(part) for part in (0, 1))
    is_old, is_new = keys.index.isin(old_keys.index), keys.index.isin(new_keys.index)
    sums = []
    for points, side in (before, "mean_x"), (after, "mean_y"):
        alone = points[points[by].isin(common)].groupby("name")["mean"].sum().reindex(names)
        both = shared.groupby("name")[side].sum().reindex(names)
        sums.append(np.nan_to_num(np.where(is_old & is_new, both, alone)))
    change = sums[1] - sums[0]
    status = np.select([~is_old, ~is_new], ["new", "lost"], "kept").astype(object)
    columns = {"level": levels, "status": status, "before": sums[0], "after": sums[1]}
    figures = pd.DataFrame(
        columns | {"change": change, "relative_change": ratio(change, np.abs(sums[0]))}
    )
    depth = np.where(levels == _SERIES, np.inf, figures.groupby("level")["level"].transform("size"))
    order = np.lexsort([-np.abs(change), pd.factorize(levels)[0], depth])
    figures = figures.iloc[order].reset_index(drop=True)
    series = beside(keys.iloc[order].reset_index(drop=True), dict(figures))
    return series, _by_level(figures), span


def _by_level(figures: pd.DataFrame) -> pd.DataFrame:
    flags = {name: figures["status"] == name for name in ("new", "lost")}
    parts = figures.assign(series=1, **flags, gross_change=figures["change"].abs())
    names = ["series", "new", "lost", "before", "after", "change", "gross_change"]
    levels = parts.groupby("level", sort=False)[names].sum().reset_index()
    levels.insert(7, "relative_change", ratio(levels["change"], levels["before"].abs()))
    return levels


def spec_changes(old: Run, new: Run) -> pd.DataFrame:
    """Return a row for each key that differs, with its value in each run as text."""
    before, after = (
        dict(_flat(run.spec.model_dump(mode="json", exclude={*_UNTOLD}), "")) for run in (old, new)
    )
    keys = dict.fromkeys([*after, *before])
    rows = [
        [key.partition("\0")[0], before.get(key, ""), after.get(key, "")]
        for key in keys
        if before.get(key) != after.get(key)
    ]
    return pd.DataFrame(rows, columns=["key", "before", "after"])


def _flat(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Each value as text, by its dotted key. The entries of a list are told apart by content."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list) and any(isinstance(one, dict) for one in value):
        yield from ((f"{key}\0{_text(one)}", _text(one)) for one in value)
    elif value not in (None, []) and not key.endswith(".read.folder"):
        yield key, _text(value)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(one)}" for key, one in value.items()) + "}"
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, list) else str(value)


def score_changes(old: Run, new: Run) -> pd.DataFrame:
    """Return each model's main scores in the two backtests."""
    names = list(dict.fromkeys([new.spec.metric, *_SCORES]))
    before, after = (
        run.leaderboard.reindex(columns=["model", *names]).melt("model", None, "score", key)
        for key, run in {"before": old, "after": new}.items()
    )
    both = before.merge(after, "outer").dropna(subset=["before", "after"], how="all")
    return both.assign(change=both["after"] - both["before"]).reset_index(drop=True)
