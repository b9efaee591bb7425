"""The API and hook references, from core's docstrings and signatures."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import griffe

CORE = Path(__file__).parents[1] / "core/src"
API_INTRODUCTION = """# API reference

<!-- Generated from the docstrings by docs/generate.py. -->

Every name on this page is imported from `manycast` itself. [Python](python.md) is a shorter
introduction. A shape such as (series, horizon) names the axes of a NumPy array.
"""
HOOK_INTRODUCTION = """# Hook reference

<!-- Generated from the hook specifications by docs/generate.py. -->

A plugin implements a hook as a function with that name, no arguments and the decorator
`@manycast.hookimpl`. The function returns a mapping from names to the things that the plugin
offers. The [plugin guide](../how-to/plugins.md) explains them, most with an example.
"""
# Each public name goes under the first title that lists its module, or its package.
TOPICS = {
    "Running a forecast": ["api.forecasting", "api.results", "api.newer", "engine.prediction"],
    "Errors and messages": ["contract.errors"],
    "Datasets": ["contract.datasets", "contract.parsers"],
    "Models": [f"contract.{one}" for one in ("models", "panel", "forecast", "calendar")],
    "Evaluators": ["contract.evaluators"],
    "Reconcilers": ["contract.reconcilers"],
    "Transforms, wrappers and tuners": ["contract.transforms", "contract.search", "engine.factory"],
    "Helpers for models": [
        "models",
        "contract.distributions",
        "contract.host",
    ],
    "Specs and plugins": [
        "contract.spec",
        "contract.options",
        "contract.hooks",
        "contract.console",
        "contract.sections",
        "registry.plugins",
        "data.sources",
    ],
    "Executors and middleware": ["contract.executors", "contract.keeping", "execution", "engine"],
    "Stores and files": [
        "api.stores",
        "api.output",
        "api.parts",
        "contract.atomic",
        "contract.paths",
        "registry.locations",
    ],
    "Helpers for reading data": ["data", "registry", "api.text"],
}


@cache
def core() -> griffe.Module:
    return griffe.load("manycast", search_paths=[CORE], allow_inspection=False)


def prose(thing: griffe.Object) -> str:
    """Return a docstring as Markdown, with its examples fenced."""
    text = thing.docstring.value if thing.docstring else ""
    return re.sub(r"^>>> .*(\n.+)*", lambda found: f"```pycon\n{found[0]}\n```", text, flags=re.M)


def signature(function: griffe.Function) -> str:
    stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    parts = []
    for one in function.parameters:
        if one.kind is griffe.ParameterKind.keyword_only and "*" not in parts:
            parts.append("*")
        if one.kind in stars:
            parts.append(stars[one.kind] + one.name)
        elif one.name not in ("self", "cls"):
            parts.append(one.name if one.default is None else f"{one.name}={one.default}")
    return f"{function.name}({', '.join(parts)})"


def returned(function: griffe.Function) -> str:
    return "" if str(function.returns) == "None" else f" -> {function.returns}"


def cell(text: object) -> str:
    return re.sub(r"\s+", " ", str(text)).replace("|", "or")


def class_lines(kind: griffe.Class) -> list[str]:
    """Describe a class, with those of its attributes and methods that have a docstring."""
    members = [one for name, one in kind.members.items() if name[0] != "_" and one.docstring]
    lines = [prose(kind)]
    if rows := [
        f"| `{one.name}` | `{cell(one.annotation)}` | {cell(prose(one).partition('```')[0])} |"
        for one in members
        if one.is_attribute
    ]:
        lines.append("\n".join(["| Attribute | Type | Meaning |", "|---|---|---|", *rows]))
    for one in members:
        if one.is_function:
            lines += [f"#### `{kind.name}.{signature(one)}{returned(one)}`", prose(one)]
    return lines


def entry(thing: griffe.Object) -> list[str]:
    if thing.is_class:
        details = class_lines(thing)
    elif thing.is_function:
        details = [f"`{signature(thing)}{returned(thing)}`", prose(thing)]
    else:
        details = [f"`{thing.name} = {thing.value}`", prose(thing)]
    return [f"### `{thing.name}`", *details]


def public_objects() -> list[griffe.Object]:
    stub = (CORE / "manycast/__init__.pyi").read_text()
    return [core()[f"{one}.{name}"] for one, name in re.findall(r"from \.(\S+) import (\w+)", stub)]


def api_page() -> str:
    by_topic = defaultdict(list)
    for thing in public_objects():
        module = thing.module.path.removeprefix("manycast.")
        title, place = next(
            (title, place)
            for title, modules in TOPICS.items()
            for place, start in enumerate(modules)
            if f"{module}.".startswith(f"{start}.")
        )
        by_topic[title].append(((place, module, thing.lineno), thing))
    lines = [API_INTRODUCTION.strip()]
    for title in TOPICS:
        lines.append(f"## {title}")
        lines += [line for _, thing in sorted(by_topic[title]) for line in entry(thing)]
    return "\n\n".join(filter(None, lines)) + "\n"


def hook_page() -> str:
    hooks = core()["contract.hooks.Hooks"]
    # The comments in the class are the groups' titles.
    found = re.findall(r"^    # (.+)|def (\w+)", hooks.source, re.M)
    lines = [HOOK_INTRODUCTION.strip()]
    for title, name in found:
        if title:
            lines.append(f"## {title}")
        else:
            lines += [f"### `{name}`", prose(hooks[name]), f"It returns `{hooks[name].returns}`."]
    return "\n\n".join(lines) + "\n"
