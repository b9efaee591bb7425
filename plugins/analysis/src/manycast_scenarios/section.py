"""The spec's `scenarios`: one table with the base and each of them, and what stands out in it."""

from __future__ import annotations

import logging
from argparse import Namespace
from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field, model_validator

from manycast import (
    Bools,
    Floats,
    InputError,
    Run,
    Section,
    Workbench,
    configure,
    pluralize,
    ratio,
    report,
)
from manycast_scenarios.changes import Scenario, beyond_history
from manycast_scenarios.effects import moved

BASE = "base"
# A guardrail's tolerance is this share of the widest gap between a series' base and its edges,
_OF_THE_GAP = 0.1
# kept within these shares of its size: their largest value, or its history's average if larger.
_LEAST, _MOST = 0.001, 0.01


class Scenarios(Section[Workbench]):
    """Changes to the known covariates, each forecast beside the base with nothing refitted."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    scenarios: Annotated[dict[str, Scenario], Field(min_length=1, max_length=100)]

    @model_validator(mode="after")
    def _named_apart(self) -> Self:
        edges = [one.guardrail for one in self.scenarios.values() if one.guardrail]
        if BASE in self.scenarios:
            raise ValueError(
                f"among `scenarios`, {BASE!r} is the forecast itself. Choose another name."
            )
        if len(set(edges)) < len(edges):
            raise ValueError("among `scenarios`, only one can be the best case, and one the worst.")
        return self

    def inputs(self) -> Sequence[str]:
        return [one.future for one in self.scenarios.values() if one.future]

    def check(self, bench: Workbench) -> None:
        if not bench.future.known:
            raise InputError(
                "scenarios: they change known covariates. List some under `data.known`."
            )
        for name, scenario in self.scenarios.items():
            scenario.on(bench, f"scenarios.{name}")

    def results(self, bench: Workbench) -> tuple[pd.DataFrame, Sequence[str]]:
        delivered, model = bench.predict().forecast, str(bench.spec.forecast)
        columns, before = bench.spec.forecast_columns, bench.forecasts()[model]
        values, notes = {BASE: delivered[columns].to_numpy(np.float64)}, []
        leaves = slice(int((~bench.stopped).sum()) * bench.spec.horizon)
        for name, scenario in self.scenarios.items():
            changed = scenario.on(bench, f"scenarios.{name}")
            values[name] = moved(bench, delivered, before, changed.forecasts()[model])
            if np.isnan(values[name]).any():
                raise InputError(
                    "scenarios: this reconciler's totals do not say which series they sum."
                )
            old, new = values[BASE][leaves, 0], values[name][leaves, 0]
            effect = _effect(old, new, _changed_points(bench, changed))
            notes.append(f"Scenario {name}: {effect} {scenario.describe()}")
            notes += [f"Scenario {name}: {note}" for note in beyond_history(bench, changed)]

        flags = self._flags(bench, {name: one[:, 0] for name, one in values.items()})
        keys, parts = delivered.drop(columns=columns), []
        for name, own in values.items():
            added: dict[str, Any] = {"scenario": name, **dict(zip(columns, own.T, strict=True))}
            added["change"] = own[:, 0] - values[BASE][:, 0]
            if flags:
                added["guardrail"] = flags[name]
                notes += _flag_notes(name, flags[name].reshape(-1, bench.spec.horizon))
            parts.append(
                keys.assign(**{"_" * (key in keys) + key: one for key, one in added.items()})
            )
        return pd.concat(parts, ignore_index=True), notes

    def _flags(self, bench: Workbench, means: Mapping[str, Floats]) -> dict[str, Any]:
        """With both edges the range lies between them; a best case alone is a ceiling."""
        edges = {
            one.guardrail: means[name] for name, one in self.scenarios.items() if one.guardrail
        }
        if not edges:
            return {}
        worst, best = edges.get("worst", -np.inf), edges.get("best", np.inf)
        slack, flags = _tolerance(bench, [means[BASE], *edges.values()]), {}
        for name, mean in means.items():
            outside = [
                mean > np.maximum(best, worst) + slack,
                mean < np.minimum(best, worst) - slack,
            ]
            flags[name] = np.select(outside, ["above", "below"], "").astype(object)
        return flags


def _tolerance(bench: Workbench, means: Sequence[Floats]) -> Floats:
    """How far each row may pass a guardrail. It is the same at every step of a series.

    A model's response is ragged where a change has almost no effect, as with trees near zero. So a
    step is judged on the scale of its series, and not on its own.
    """
    values = np.reshape(means, (len(means), -1, bench.spec.horizon))
    size, gap = np.abs(values).max(axis=(0, 2)), np.ptp(values, axis=0).max(axis=1)
    history, past = bench.history, np.abs(bench.history.values)
    usual = ratio(history.reduce(np.add, np.nan_to_num(past)), history.reduce(np.add, past >= 0))
    leaves = slice(int((~bench.stopped).sum()))
    size[leaves] = np.fmax(size[leaves], usual[~bench.stopped])
    return np.repeat(np.clip(_OF_THE_GAP * gap, _LEAST * size, _MOST * size), bench.spec.horizon)


def _changed_points(base: Workbench, changed: Workbench) -> Bools:
    """Among the leaves' rows: where any covariate differs."""
    pairs = ((cells, changed.future.known[name]) for name, cells in base.future.known.items())
    same = np.all([np.isclose(*pair, 0, 0, equal_nan=True) for pair in pairs], axis=0)
    return np.asarray(~same[~base.stopped, base.spec.steps].ravel())


def _effect(before: Floats, after: Floats, changed: Bools) -> str:
    if not changed.any():
        return "it is the same as the plan."
    if np.allclose(after, before, rtol=1e-9, atol=0):
        return "no change, as the models found no effect."

    def size(rows: Bools | slice) -> str:
        change, base = (after - before)[rows].sum(), before[rows]
        amount = f"{change:+,.0f}" if abs(change) >= 100 else f"{change:+.3g}"
        return f"{amount} ({change / base.sum():+.1%})" if base.min() >= 0 < base.sum() else amount

    where = f"; {size(changed)} at the {pluralize(int(changed.sum()), 'point')} that it changes"
    return f"{size(slice(None))} over the horizon{where * (not changed.all())}."


def _flag_notes(name: str, flags: Any) -> list[str]:
    outside, what = flags != "", "The forecast" if name == BASE else f"Scenario {name}"
    points, series = (
        pluralize(int(outside.sum()), "point"),
        pluralize(int(outside.any(axis=1).sum()), "series"),
    )
    return [f"{what} is outside the guardrails at {points} of {series}."] * bool(outside.any())


def _tried(scenarios: object, bench: Workbench) -> tuple[pd.DataFrame, Sequence[str]]:
    section = configure(Scenarios, {"scenarios": scenarios})
    section.check(bench)
    return section.results(bench)


def what_if(
    run: Run, scenarios: Mapping[str, Any], data: object, future: object = None
) -> pd.DataFrame:
    """Each scenario beside the base, from `data` and this run's fits. Notes are logged."""
    table, notes = _tried(scenarios, run.on(data, future))
    for note in notes:
        logging.getLogger("manycast").warning(note)
    return table


def command(bench: Workbench, options: Namespace) -> None:
    """Run `manycast scenarios`."""
    if "scenarios" not in bench.spec.sections:
        raise InputError("--data: name a spec that has `scenarios`.")
    table, notes = _tried(bench.spec.sections["scenarios"], bench)
    report(notes=notes)
    print(*(fill(note, 100, subsequent_indent="  ") for note in notes), sep="\n")
    if options.out:
        bench.write(table, options.out)
        print(f"Every row is in {options.out}")
