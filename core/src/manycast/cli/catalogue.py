"""The commands that describe what is installed: models and transforms."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from textwrap import wrap

from manycast.registry.plugins import Kind, Registry


def models(options: Namespace) -> None:
    """List the installed models, or describe one."""
    _show("model", options.name, _describe)


def transforms(options: Namespace) -> None:
    """List the installed transforms, or describe one."""
    _show("transform", options.name, partial(_options, "transform"))


def _show(kind: Kind, asked: str | None, describe: Callable[[str, Registry], list[str]]) -> None:
    """Describe the entry that was asked for, or else list all of this kind."""
    registry = Registry()
    if asked:
        print(*describe(asked, registry), sep="\n")
        return
    entries = registry.entries(kind)
    width = max(map(len, entries), default=0)
    for name in sorted(entries, key=lambda name: ("." in name, name.lower())):
        print(f"{name:{width}}  {registry.summary(kind, name)}")
    for problem in registry.problems:
        print(problem, file=sys.stderr)


def _options(of: Kind, name: str, registry: Registry) -> list[str]:
    from pydantic_core import to_jsonable_python

    from manycast.contract.host import quiet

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


def _describe(name: str, registry: Registry) -> list[str]:
    from manycast.contract.models import Task

    lines = _options("model", name, registry)
    kind = registry.get("model", name, "models")
    if any(field.is_required() for field in kind.model_fields.values()):
        return lines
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
    return [*lines, "", heading, *(f"  {key}: {value}" for key, value in facts.items())]
