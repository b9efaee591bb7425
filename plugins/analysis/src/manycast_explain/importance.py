"""Permutation importance: how forecasts of the latest values suffer if a covariate is shuffled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from manycast import Floats, Future, InputError, Ints, Run, Workbench, pluralize
from manycast_explain.naming import (
    Selection,
    aligned,
    chosen_rows,
    covariate_name,
    number,
    places_for,
)
from manycast_files.lookup import Clock

# Few series get more windows, until there are this many points.
_ENOUGH_POINTS, _MOST_WINDOWS = 500, 4
_SHORTEST_HISTORY = 3


@dataclass(frozen=True, eq=False, repr=False)
class Importance:
    """The covariates, ranked by permutation importance."""

    table: pd.DataFrame
    """`covariate`, `role`, `error_increase` and `forecast_change`, most important first.

    Both are means per point, in the target's units. Without actual values the first is NaN.
    """
    error: float
    """The mean absolute error with nothing shuffled."""
    seen_in_training: bool | None
    """Whether the run was fitted on the values that judge it. None if that is not known."""
    basis: str
    """What it was measured on, in words."""

    def __repr__(self) -> str:
        table = self.table.dropna(axis=1, how="all")
        sizes = table.drop(columns=["covariate", "role"])
        places = places_for(np.fmax(sizes.abs().to_numpy().max(), self.error))
        titles = {"error_increase": "error grows by", "forecast_change": "forecast moves by"}
        rows = [("covariate", "role", *(titles[str(name)] for name in sizes))]
        rows += [
            (name, role, *(number(value, places) for value in values))
            for name, role, *values in table.itertuples(index=False)
        ]
        lines = ["When a covariate is shuffled, on average per point:", *aligned(rows), ""]
        if not np.isnan(self.error):
            lines.append(f"With nothing shuffled, the error is {number(self.error, places)}.")
        return "\n".join([*lines, self.basis])


def importance(
    run: Run,
    data: object,
    series: Selection = None,
    future: object = None,
    *,
    sample: int = 200,
    repeats: int = 2,
) -> Importance:
    """Rank the covariates on at most `sample` series, shuffling each `repeats` times."""
    return importance_of(run.on(data, future), series, sample, repeats)


def importance_of(
    bench: Workbench, series: Selection, sample: int = 200, repeats: int = 2, prefix: str = ""
) -> Importance:
    """Rank the covariates by permutation. `prefix` precedes option names in errors."""
    for name, value in {"sample": sample, "repeats": repeats}.items():
        if not isinstance(value, int | np.integer) or value < 1:
            raise InputError(f"{name}: give a whole number from 1 up; got {value!r}.")
    covariates, rng = _covariates(bench), np.random.default_rng(bench.spec.seed)
    every = chosen_rows(bench, series, f"{prefix}series")
    rows = np.sort(rng.permutation(every)[:sample])
    windows, seen = _windows(bench, rows)

    def forecast(one: Workbench) -> Floats:
        return one.forecasts(rows)[str(bench.spec.forecast)].take(rows).mean

    actual = np.array([values for _, values in windows])
    plain = np.array([forecast(one) for one, _ in windows])
    error, records = _mean(np.abs(plain - actual)), []
    for (name, role), columns in covariates.items():
        shuffled = np.array(
            [
                [forecast(_shuffled(one, role, columns, rng)) for one, _ in windows]
                for _ in range(repeats)
            ]
        )
        worse = np.abs(shuffled - actual) - np.abs(plain - actual)
        records.append((name, role, _mean(worse), _mean(np.abs(shuffled - plain))))
    table = pd.DataFrame(
        records, columns=["covariate", "role", "error_increase", "forecast_change"]
    ).sort_values(["error_increase", "forecast_change"], ascending=False, ignore_index=True)
    points = int(np.isfinite(plain - actual).sum())
    return Importance(table, error, seen, _basis(points, len(rows), len(every), seen))


def _covariates(bench: Workbench) -> dict[tuple[str, str], list[str]]:
    """The columns to shuffle together, by their name and role."""
    history, found = bench.history, dict[tuple[str, str], list[str]]()
    roles = {"known": history.known, "past": history.past, "static": history.static}
    for role, columns in roles.items():
        for column in columns:
            found.setdefault((covariate_name(bench, column), role), []).append(column)
    if not found:
        raise InputError(
            "This run has no covariates to rank. Declare them under `data.known`, `data.past` or "
            "`data.static`, and run it again."
        )
    return found


def _windows(bench: Workbench, rows: Ints) -> tuple[list[tuple[Workbench, Floats]], bool | None]:
    """The data as it stood some horizons ago, with what followed; and whether the fit saw that.

    If any values are newer than the fit, only they count.
    """
    history, horizon, newer = bench.history, bench.future.horizon, _steps_since_fit(bench)
    longest = int(history.lengths[rows].max())
    count = min(
        -(-_ENOUGH_POINTS // (len(rows) * horizon)),
        _MOST_WINDOWS,
        (longest - max(_SHORTEST_HISTORY, longest // 2)) // horizon,
        -(-(newer or longest) // horizon),
    )
    windows = []
    for back in range(0, count * horizon, horizon):
        through = history.cut(back)
        known = {name: through.last(horizon, column) for name, column in through.known.items()}
        actual = through.last(horizon)[rows]
        actual[:, : bench.spec.steps.start] = np.nan
        if newer:
            actual[:, : max(horizon + back - newer, 0)] = np.nan
        earlier = through.cut(horizon)
        if np.isfinite(actual[earlier.observed[rows] > 0]).any():
            windows.append((bench.changed(earlier, Future(horizon, known)), actual))
    if not windows:
        return [(bench, np.full((len(rows), horizon), np.nan))], None
    return windows, None if newer is None else not newer


def _steps_since_fit(bench: Workbench) -> int | None:
    history = bench.history
    if bench.run is None or not history.shared:
        return None
    first = Clock.of(bench).tick_at(bench.run.forecast[bench.spec.data.time_column].min(), "run")
    gap = bench.spec.steps.start
    return max((int(history.origins[0]) - first) // history.calendar.step + 1 + gap, 0)


def _shuffled(
    bench: Workbench, role: str, columns: Sequence[str], rng: np.random.Generator
) -> Workbench:
    """Values that change in time stay within their series, so a price stays its product's."""
    history, future = bench.history, bench.future
    if role == "static":
        order = rng.permutation(len(history))
        static = {name: history.static[name][order] for name in columns}
        return bench.changed(replace(history, static={**history.static, **static}))
    if role == "past":
        owners = history.spread_out(np.arange(len(history)))
        order = np.argsort(owners + rng.random(len(owners)) / 2)
        past = {name: history.past[name][order] for name in columns}
        return bench.changed(replace(history, past={**history.past, **past}))
    # Only the steps ahead: a model may work out the effect from the history that it is handed.
    lengths = history.lengths[:, None]
    draws = rng.integers(np.maximum(lengths, 1), size=(len(history), future.horizon))
    picks = np.minimum(history.offsets[:-1, None] + draws, len(history.values) - 1)
    known = {
        name: np.where(lengths > 0, history.known[name][picks], future.known[name])
        for name in columns
    }
    return bench.changed(future=replace(future, known={**future.known, **known}))


def _mean(values: Floats) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else np.nan


def _basis(points: int, used: int, every: int, seen: bool | None) -> str:
    series = pluralize(used, "series") + (f", sampled from {every:,}" if used < every else "")
    if not points:
        return f"There are too few values to measure errors, so this is the forecast of {series}."
    verdicts = {
        True: "The run was fitted on them, so a covariate that it overfits looks useful too. "
        "Give newer data for a fair test.",
        False: "They are newer than the run's fit.",
        None: "The run may have been fitted on them, which would flatter its covariates.",
    }
    return f"Measured on the latest {pluralize(points, 'value')} of {series}.\n{verdicts[seen]}"
