"""`manycast init`: a spec to start from."""

import json
import os
from argparse import Namespace
from pathlib import Path
from textwrap import wrap

from manycast import (
    InputError,
    LoadedSpec,
    Panel,
    check_writable,
    describe_span,
    examine,
    pluralize,
    replacing_file,
)

_FOUND = ("shape", "id", "time", "target", "dates", "decimal", "origin")


def init(options: Namespace) -> None:
    """Write a spec for a table, with any open question as a comment."""
    out: Path | None = options.out
    if out and out.exists():
        raise InputError(f"{out} exists. Choose another name, or remove it first.")
    if out:
        check_writable(out)
    if options.input.suffix.lower() in (".yaml", ".yml", ".json"):
        raise InputError(f"{options.input} is a spec already. Give the table that it should read.")
    flags = {key: value for key in ("id", "time", "target") if (value := getattr(options, key))}
    horizon = 1 if options.horizon is None else options.horizon
    spec = {"data": {"path": str(options.input), **flags}, "horizon": horizon}
    found = examine(LoadedSpec.of(spec))
    report, read, roles = found.report, found.data, found.roles
    if roles is None:
        raise InputError("\n".join(report.problems))

    path = Path(os.path.relpath(options.input, out.parent if out else Path())).as_posix()
    keys = {"path": path} | {key: getattr(roles, key) for key in _FOUND}
    summary = [f"{pluralize(len(read.history), 'series')}, {describe_span(read)}."] if read else []
    lines = _comments(summary, "")
    lines += [
        "data:",
        *(f"  {key}: {_quoted(one)}" for key, one in keys.items() if one is not None),
    ]
    lines += _comments([note for note in report.notes if not note.startswith("Forecasting ")], "  ")
    lines += _comments([f"To settle: {problem}" for problem in report.problems], "  ")
    if found.unused:
        lines.append("  # To use other columns, list each as known (in advance), past or static:")
    for role, numeric in {"past": True, "static": False}.items():
        if names := [name for name, holds in found.unused.items() if holds == numeric]:
            lines.append(f"  # {role}: {_quoted(names)}")
    lines += [
        f"horizon: {options.horizon or _horizon(read.history if read else None, roles.seasons)}",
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


def _comments(texts: list[str], indent: str) -> list[str]:
    return [f"{indent}# {line}" for text in texts for line in wrap(text, 96)]


def _quoted(value: object) -> str:
    """JSON is YAML, and keeps a name such as `null` or `a: b` as text."""
    return json.dumps(value, ensure_ascii=False)
