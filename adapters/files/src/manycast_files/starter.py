"""`manycast init`: a spec to start from."""

import json
import os
from argparse import Namespace
from pathlib import Path
from textwrap import wrap

import numpy as np

from manycast import (
    Examination,
    InputError,
    LoadedSpec,
    Panel,
    check_writable,
    describe_span,
    examine,
    is_url,
    pluralize,
    replacing_file,
)
from manycast_files.reading.unused import PlanQuestion

_FLAGS = ("id", "time", "target", "known", "past", "static", "as_of")
_FOUND = ("shape", "id", "time", "target", "frequency", "dates", "decimal", "origin")
# Making the schema imports every backend, which takes longer than all the rest of `init`.
_FOR_EDITORS = (
    "# yaml-language-server: $schema=./manycast.schema.json",
    "# To have your editor complete and check keys, run this once in this file's folder:",
    "#   manycast schema > manycast.schema.json",
)


def init(options: Namespace) -> None:
    """Write a spec for a table, with any open question as a comment."""
    out: Path | None = options.out
    if out and out.exists():
        raise InputError(f"{out} exists. Choose another name, or remove it first.")
    if out:
        check_writable(out)
    if options.input.suffix.lower() in (".yaml", ".yml", ".json"):
        raise InputError(f"{options.input} is a spec already. Give the table that it should read.")
    flags = {key: value for key in _FLAGS if (value := getattr(options, key))}
    horizon = 1 if options.horizon is None else options.horizon

    def examined() -> Examination:
        data = {"path": str(options.input), **flags}
        return examine(LoadedSpec.of({"data": data, "horizon": horizon}))

    found = examined()
    if plans := [one for one in found.report.problems if isinstance(one, PlanQuestion)]:
        flags["known"] = plans[0].columns
        found = examined()
    report, read, roles = found.report, found.data, found.roles
    if roles is None:
        raise InputError("\n".join(report.problems))

    if is_url(options.input) or (out and is_url(out)):
        path = str(options.input.absolute())
    else:
        path = Path(os.path.relpath(options.input, out.parent if out else Path())).as_posix()
    keys = {"path": path} | {key: getattr(roles, key) for key in _FOUND}
    keys |= {key: one for key, one in flags.items() if key not in keys}
    summary = [f"{pluralize(len(read.history), 'series')}, {describe_span(read)}."] if read else []
    lines = [*_FOR_EDITORS, *_comments(summary, "")]
    lines += [
        "data:",
        *(f"  {key}: {_quoted(one)}" for key, one in keys.items() if one is not None),
    ]
    if plans:
        offer = "`known` lists the columns with values after the last observed time, as a plan has."
        lines += _comments([f"{offer} If they are no plan, write `known: []`."], "  ")
    lines += _comments([note for note in report.notes if not note.startswith("Forecasting ")], "  ")
    lines += _comments([f"To settle: {problem}" for problem in report.problems], "  ")
    if found.unused:
        lines.append("  # To use other columns, list each as known (in advance), past or static:")
    for role, numeric in {"past": True, "static": False}.items():
        if names := [name for name, holds in found.unused.items() if holds == numeric]:
            lines.append(f"  # {role}: {_quoted([*flags.get(role, ()), *names])}")
    if options.horizon is None:
        horizon = _horizon(read.history if read else None, roles.seasons)
    if options.horizon is None and read and roles.known:
        horizon = _planned({"path": str(options.input), **flags}, horizon)
    lines += [
        f"horizon: {horizon}",
        "quantiles: [0.1, 0.5, 0.9]",
        "# With no `models`, the default preset chooses them. `manycast models` lists them all.",
    ]
    if out is None:
        print(*lines, sep="\n")
    else:
        with replacing_file(out) as draft:
            draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
        step = (
            "Settle what it lists, then: manycast check"
            if report.problems
            else "Next: manycast run"
        )
        print(f"Wrote {out}. {step} {out}{'' if report.problems else ' --out run'}")


def _horizon(history: Panel | None, seasons: tuple[int, ...] | None) -> int:
    if history is None:
        return 12
    season = (seasons or (1,))[0]
    usual = season * (4 if season in (5, 6, 7) else 1) if season > 1 else 12
    return max(min(usual, int(history.lengths.max()) // 4), 1)


def _planned(data: dict[str, object], most: int) -> int:
    """How many steps the table's plan reaches, up to `most`."""
    read = examine(LoadedSpec.of({"data": data, "horizon": most}), needs_future=False).data
    if read is None:
        return most
    plan = np.array(list(read.future.known.values()))[:, ~read.stopped]
    has_rows = ~np.isnan(plan).all(axis=0)
    return max(int(np.logical_and.accumulate(has_rows.all(axis=0)).sum()), 1)


def _comments(texts: list[str], indent: str) -> list[str]:
    return [f"{indent}# {line}" for text in texts for line in wrap(text, 96)]


def _quoted(value: object) -> str:
    """JSON is YAML, and keeps a name such as `null` or `a: b` as text."""
    return json.dumps(value, ensure_ascii=False)
