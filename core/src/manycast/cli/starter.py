"""`manycast init`: a spec to start from."""

import json
import os
from argparse import Namespace
from pathlib import Path
from textwrap import wrap

from manycast.cli.forecasting import SPEC_SUFFIXES, spec_from
from manycast.data.findings import Findings
from manycast.data.numbers import holds_numbers
from manycast.data.read import Data, examine, read_source, settled
from manycast.data.summary import describe_span
from manycast.errors import InputError, counted
from manycast.registry import Registry

_FOUND = ("shape", "id", "time", "target", "dates", "decimal", "origin")


def init(options: Namespace) -> None:
    out: Path | None = options.out
    if out and out.exists():
        raise InputError(f"{out} exists. Choose another name, or remove it first.")
    if options.input.suffix.lower() in SPEC_SUFFIXES:
        raise InputError(f"{options.input} is a spec already. Give the table that it should read.")
    registry, (spec, folder) = Registry(), spec_from(options, needs_horizon=False)
    table, roles = read_source(spec.data, registry, folder)
    data, findings = examine(
        spec.model_copy(update={"data": roles}), registry, folder, table, None, True
    )
    unused: dict[str, bool] = {}
    # The spec is where a question gets its answer, so it is worth writing whatever is unclear.
    with Findings().collecting():
        long, roles = settled(table, roles, registry, Findings())
        free = [
            name for name in long.columns if name not in (*roles.columns_named, roles.target_column)
        ]
        unused = {name: holds_numbers(long[name]) for name in free if long[name].notna().any()}

    path = Path(os.path.relpath(options.input, out.parent if out else Path())).as_posix()
    keys = {"path": path} | {key: getattr(data.spec if data else roles, key) for key in _FOUND}
    lines = _comments(
        [f"{counted(len(data.history), 'series')}, {describe_span(data)}."] if data else [], ""
    )
    lines += [
        "data:",
        *(f"  {key}: {_quoted(one)}" for key, one in keys.items() if one is not None),
    ]
    lines += _comments(
        [note for note in findings.notes if not note.startswith("Forecasting ")], "  "
    )
    lines += _comments([f"To settle: {problem}" for problem in findings.problems], "  ")
    if unused:
        lines.append("  # To use other columns, list each as known (in advance), past or static:")
    for role, numeric in {"past": True, "static": False}.items():
        if names := [name for name, holds in unused.items() if holds == numeric]:
            lines.append(f"  # {role}: {_quoted(names)}")
    lines += [
        f"horizon: {options.horizon or (_horizon(data) if data else 12)}",
        "quantiles: [0.1, 0.5, 0.9]",
        "# With no `models`, the default preset chooses them. `manycast models` lists them all.",
    ]
    if out is None:
        print(*lines, sep="\n")
    else:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text("\n".join(lines) + "\n", encoding="utf-8")
        step = (
            "Settle what it lists, then: manycast check"
            if findings.problems
            else "Next: manycast run"
        )
        print(f"Wrote {out}. {step} {out}{'' if findings.problems else ' --out run'}")


def _horizon(data: Data) -> int:
    season = (data.spec.seasons or (1,))[0]
    usual = season * (4 if season in (5, 6, 7) else 1) if season > 1 else 12
    return max(min(usual, int(data.history.lengths.max()) // 4), 1)


def _comments(texts: list[str], indent: str) -> list[str]:
    return [f"{indent}# {line}" for text in texts for line in wrap(text, 96)]


def _quoted(value: object) -> str:
    """JSON is YAML, and keeps a name such as `null` or `a: b` as text."""
    return json.dumps(value, ensure_ascii=False)
