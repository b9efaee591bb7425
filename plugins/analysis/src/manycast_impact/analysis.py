"""Estimating an effect, and checking the method where there should be none."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from manycast import InputError, Workbench, report
from manycast_analysis.command import deliver
from manycast_analysis.values import Where
from manycast_impact import effects, words
from manycast_impact.declared import Declared
from manycast_impact.gather import gather, treated_rows
from manycast_impact.result import Impact
from manycast_impact.spillover import without_spillover
from manycast_impact.structural import structural
from manycast_impact.study import Counterfactual, Study
from manycast_impact.treated import name_of_sum

Estimator = Callable[[Study, int], Counterfactual]


def impact(
    bench: Workbench,
    start: object,
    *,
    treated: Where | None = None,
    end: object = None,
    controls: Sequence[Where] | Where | None = None,
    ignore: Sequence[str] = (),
    model: str | None = None,
    level: float = 0.9,
    placebos: int | None = None,
) -> Impact:
    """What an intervention did to the `treated` series from `start` to `end`, both included.

    Series are named as for `rows_where`, and several treated ones are summed, but for any that were
    discontinued or are too new. `controls` are by default all others that it did not plainly touch,
    and none if empty. `ignore` names known covariates that the intervention changed. `placebos` is
    the most checks of each kind: 8, or 2 with a declared `model`.
    """
    if not 0.5 <= level <= 0.99:
        raise InputError(f"level: must be from 0.5 to 0.99, as 0.9 is; got {level:g}.")
    placebos = (2 if model else 8) if placebos is None else placebos
    if placebos < 0:
        raise InputError(f"placebos: must be 0 or more; got {placebos}.")
    estimator: Estimator = Declared(bench, model) if model else structural
    controls = [controls] if isinstance(controls, str | Mapping) else controls
    asked, notes = treated_rows(bench, treated), list[str]()
    rows, whole = gather(
        bench, asked, start, end, controls, [ignore] if isinstance(ignore, str) else ignore, notes
    )
    if controls is None:
        whole = without_spillover(whole, bench.spec.seed, notes)
    study = whole.thinned()
    counterfactual = estimator(study, bench.spec.seed)
    table, label = effects.columns(study, counterfactual, level), bench.history.calendar.label

    checks = []
    for kind, cases in {"time": _in_time(whole, label), "control": _on_controls(whole)}.items():
        for name, case in islice((one for one in cases if one[1].is_answerable), placebos):
            guess = estimator(case.thinned(), bench.spec.seed)
            found = effects.final(effects.columns(case, guess, level), "cumulative")
            checks.append((kind, name, found.value, found.lower, found.upper, found.excludes_zero))

    time, subject = bench.spec.data.time_column, bench.spec.data.target_column
    if not bench.history.keys.columns.empty:
        subject += f" of {name_of_sum(bench.history, rows, len(asked))}"
    return Impact(
        subject=subject,
        period=(label(study.ticks[study.before]), label(study.ticks[-1])),
        level=level,
        actual=float(np.nansum(study.actual[study.before :])),
        effect=effects.final(table, "cumulative"),
        relative=effects.final(table, "cumulative_relative"),
        p_value=effects.p_value(study, counterfactual),
        steps=pd.DataFrame({"time" if time in table else time: bench.times(study.ticks), **table}),
        paths=counterfactual.paths,
        placebos=pd.DataFrame(
            checks, columns=["kind", "placebo", "effect", "lower", "upper", "false_alarm"]
        ),
        controls=tuple(study.controls),
        assumptions=words.assumptions(study, model),
        notes=(*bench.notes, *notes, *words.cautions(study, model), *counterfactual.notes),
    )


def command(bench: Workbench, options: Namespace) -> None:
    """Run `manycast impact`."""
    keys = ("treated", "end", "controls", "ignore", "model", "level", "placebos")
    result = impact(bench, options.start, **{key: getattr(options, key) for key in keys})
    report(effect=result.effect, relative=result.relative, p_value=result.p_value)
    deliver(
        bench, options, result, result.steps, "The effect at each step is in", "The chart is in"
    )


def _in_time(study: Study, label: Callable[[int], str]) -> Iterator[tuple[str, Study]]:
    """Periods before the real one that do not overlap, each with a third of the history or more."""
    length = min(study.after, study.before // 3)
    for before in range(study.before - length, study.before // 3 - 1, -length):
        name = f"{label(study.ticks[before])} to {label(study.ticks[before + length - 1])}"
        yield name, study.earlier(before, length)


def _on_controls(study: Study) -> Iterator[tuple[str, Study]]:
    """Each control as if treated, beginning with those that the estimate leans on."""
    used = [name for name in study.thinned().controls if name in study.controls]
    for name in dict.fromkeys([*used, *study.controls]):
        yield name, study.on_control(name)
