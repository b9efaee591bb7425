"""The commands that describe what is installed: models and transforms."""

import json
import sys
from argparse import Namespace
from textwrap import wrap
from typing import Literal

from manycast import Registry, report


def show(options: Namespace) -> None:
    """Describe the model or transform that was asked for, or else list all of that kind."""
    registry, kind = Registry(), options.kind
    if options.name:
        lines = _options(kind, options.name, registry)
        print(*lines, *(_capabilities(options.name, registry) if kind == "model" else ()), sep="\n")
        return
    entries = registry.entries(kind)
    report(entries={name: registry.summary(kind, name) for name in sorted(entries)})
    width = max(map(len, entries), default=0)
    for name in sorted(entries, key=lambda name: ("." in name, name.lower())):
        print(f"{name:{width}}  {registry.summary(kind, name)}")
    for problem in registry.problems:
        print(problem, file=sys.stderr)


def _options(of: Literal["model", "transform"], name: str, registry: Registry) -> list[str]:
    # Imported here, so that a plain list loads neither pydantic nor NumPy.
    from pydantic_core import to_jsonable_python

    from manycast import quiet

    with quiet():
        kind = registry.get(of, name, f"{of}s")
    lines = [f"{name}: {registry.summary(of, name)}", "", "Options"]
    for key, field in kind.model_fields.items():
        default = to_jsonable_python(field.get_default(call_default_factory=True), fallback=str)
        shown = "(required)" if field.is_required() else json.dumps(default)
        lines.append(f"  {field.alias or key}: {shown}")
        indent = " " * 6
        lines += wrap(field.description or "", 100, initial_indent=indent, subsequent_indent=indent)
    if kind.model_config.get("extra") == "allow":
        lines.append("  Other keys are parameters of the backend.")
    return lines


def _capabilities(name: str, registry: Registry) -> list[str]:
    from manycast import Task

    kind = registry.get("model", name, "models")
    if any(field.is_required() for field in kind.model_fields.values()):
        return []
    capabilities = kind().capabilities(Task(horizon=12, seasons=(12,)))
    facts = {
        "scope": capabilities.scope,
        "quantiles": "its own" if capabilities.quantiles else "from its backtest errors",
        "known covariates": "yes" if capabilities.known else "through a regression",
        "past covariates": "yes" if capabilities.past else "no",
        "static covariates": "yes" if capabilities.static else "no",
        "missing values": "yes" if capabilities.missing else "filled in for it",
        "shortest series": capabilities.shortest,
    }
    heading = "With these defaults, on monthly data with a horizon of 12"
    return ["", heading, *(f"  {key}: {value}" for key, value in facts.items())]
