"""The commands that describe manycast itself: models, transforms and schema."""

import json
import sys
from argparse import Namespace
from textwrap import fill

from manycast.registry import Kind, Registry, summary


def models(options: Namespace) -> None:
    registry = Registry()
    if options.name:
        print(*_describe(options.name, registry), sep="\n")
        return
    _list("model", registry)


def transforms(options: Namespace) -> None:
    registry = Registry()
    if options.name:
        print(*_options("transform", options.name, registry), sep="\n")
        return
    _list("transform", registry)


def _list(kind: Kind, registry: Registry) -> None:
    entries = registry.entries(kind)
    width = max(map(len, entries), default=0)
    for name in sorted(entries, key=lambda name: ("." in name, name.lower())):
        print(f"{name:{width}}  {summary(entries[name])}")
    for problem in registry.problems:
        print(problem, file=sys.stderr)


def schema(options: Namespace) -> None:
    from manycast.spec import Spec

    print(json.dumps(Spec.model_json_schema(), indent=2))


def _options(of: Kind, name: str, registry: Registry) -> list[str]:
    from pydantic_core import to_jsonable_python

    from manycast.quiet import quiet

    with quiet():
        kind = registry.get(of, name, f"{of}s")
    lines = [f"{name}: {summary(registry.entry(of, name, of))}", "", "Options"]
    for key, field in kind.model_fields.items():
        default = to_jsonable_python(field.get_default(call_default_factory=True), fallback=str)
        shown = "(required)" if field.is_required() else json.dumps(default)
        lines.append(f"  {field.alias or key}: {shown}")
        if field.description:
            indent = " " * 6
            lines.append(
                fill(field.description, 100, initial_indent=indent, subsequent_indent=indent)
            )
    if kind.model_config.get("extra") == "allow":
        lines.append("  Other keys are parameters of the backend.")
    return lines


def _describe(name: str, registry: Registry) -> list[str]:
    from manycast.contracts import Task

    lines = _options("model", name, registry)
    kind = registry.get("model", name, "models")
    if any(field.is_required() for field in kind.model_fields.values()):
        return lines
    able = kind().capabilities(Task(horizon=12, seasons=(12,)))
    facts = {
        "scope": able.scope,
        "quantiles": "its own" if able.quantiles else "from its backtest errors",
        "known covariates": "yes" if able.known else "through a regression",
        "past covariates": "yes" if able.past else "no",
        "static covariates": "yes" if able.static else "no",
        "missing values": "yes" if able.missing else "filled in for it",
        "shortest series": able.shortest,
    }
    heading = "With these defaults, on monthly data with a horizon of 12"
    return [*lines, "", heading, *(f"  {key}: {value}" for key, value in facts.items())]
