"""Write the pages that are made from the code: `uv run --no-sync python docs/generate.py`."""

import json
import re
from collections import defaultdict
from importlib import import_module
from pathlib import Path

from pydantic import Field, create_model
from python_pages import api_page, hook_page

import manycast_files
from manycast import Task
from manycast.contract.spec import (
    BacktestSpec,
    CacheSpec,
    DataSpec,
    ExecutorSpec,
    ModelSpec,
    OutputSpec,
    ReconcileSpec,
    Spec,
)
from manycast.execution.executor import LocalExecutor
from manycast.models.ensemble import Ensemble
from manycast.registry.plugins import Registry
from manycast_auto.tuning import Tune
from manycast_cache.disk import Disk
from manycast_dask.executor import Dask
from manycast_files.lookup import Selection
from manycast_files.read import File
from manycast_files.reading.successors import Succession
from manycast_hierarchy.reconciler import Hierarchy
from manycast_planning.external import External
from manycast_planning.lead_time import LeadTime
from manycast_planning.override_entries import Override
from manycast_planning.periods import Periods
from manycast_scenarios.changes import Scenario
from manycast_transforms.as_known import AsKnownKey

WRAPPER_KEYS = {
    key: (field.annotation | None, Field(None, description=field.description))
    for wrapper in (Tune, AsKnownKey)
    for key, field in wrapper.model_fields.items()
}
ModelEntry = create_model("Entry", __base__=ModelSpec, __doc__=ModelSpec.__doc__, **WRAPPER_KEYS)
FLAG_KEYS = {
    key: (bool | str | None, Field(None, description=entry.summary))
    for key, entry in manycast_files.manycast_covariates().items()
}
DataEntry = create_model("Data", __base__=DataSpec, __doc__=DataSpec.__doc__, **FLAG_KEYS)
SECTIONS = {
    "Top level": Spec,
    "`data`": DataEntry,
    "`data` with a `path`": File,
    "A range of `data.exclude`": Selection,
    "An entry of `data.successors`": Succession,
    "`models.NAME`": ModelEntry,
    "`models.NAME` with `use: ensemble`": Ensemble,
    "`models.NAME` with `use: external`": External,
    "`backtest`": BacktestSpec,
    "`reconcile`": ReconcileSpec,
    "`reconcile` with `use: hierarchy`": Hierarchy,
    "`scenarios.NAME`": Scenario,
    "`lead_time`": LeadTime,
    "`periods`": Periods,
    "An entry of `overrides`": Override,
    "`output`": OutputSpec,
    "`executor`": ExecutorSpec,
    "`executor` with `use: local`": LocalExecutor,
    "`executor` with `use: dask`": Dask,
    "`cache`": CacheSpec,
    "`cache` with `use: disk`": Disk,
}
SPEC_INTRODUCTION = """# Spec reference

<!-- Generated from the pydantic models by docs/generate.py. -->

A spec is a YAML 1.2 file, or a dict from Python. Unknown keys are refused. Where a list is
expected, one value will do. `manycast schema` prints the same as JSON Schema, for editors.
"""
MODEL_INTRODUCTION = """# Model table

<!-- Generated from the plugins by docs/generate.py. -->

What each model takes by itself, with its default options. Core [supplies the rest](models.md).
"""
NOUNS = {"integer": "whole number", "string": "text", "boolean": "true or false", "object": "keys"}


def kind(schema: dict) -> str:
    if "anyOf" in schema:
        return " or ".join(kind(one) for one in schema["anyOf"] if one.get("type") != "null")
    if not {"type", "$ref"} & schema.keys():
        return "any value"
    if "const" in schema:
        return f"`{schema['const']}`"
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if schema.get("type") == "array":
        return f"list of {kind(schema['items'])}" if "items" in schema else "pair"
    noun = NOUNS.get(schema.get("type", "object"), "number")
    if {"minimum", "maximum"} <= schema.keys():
        return f"{noun}, {schema['minimum']} to {schema['maximum']:,}"
    return noun


def spec_page() -> str:
    lines = [SPEC_INTRODUCTION]
    for title, model in SECTIONS.items():
        schema = model.model_json_schema()
        described = {one.alias or key: one.description for key, one in model.model_fields.items()}
        lines += [f"## {title}\n", f"{schema['description']}\n"]
        lines += ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
        for key, field in schema["properties"].items():
            default = field.get("default")
            shown = (
                ""
                if default in (None, []) or isinstance(default, dict)
                else f"`{json.dumps(default)}`"
            )
            shown = "required" if key in schema.get("required", ()) else shown.replace('"', "")
            meaning = re.sub(r"\s+", " ", field.get("description") or described[key])
            lines.append(f"| `{key}` | {kind(field)} | {shown} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def model_row(name: str, registry: Registry) -> str:
    model = registry.get("model", name, "models")
    about = registry.summary("model", name)
    if any(field.is_required() for field in model.model_fields.values()):
        return f"| `{name}` | by its options | | | {about} |"
    capabilities = model().capabilities(Task(horizon=12, seasons=(12,)))
    covariates = ", ".join(
        kind for kind in ("known", "past", "static") if getattr(capabilities, kind)
    )
    quantiles = "own" if capabilities.quantiles else ""
    return f"| `{name}` | {capabilities.scope} | {covariates} | {quantiles} | {about} |"


def model_page() -> str:
    """Needs every backend installed."""
    registry = Registry()
    lines = [
        MODEL_INTRODUCTION,
        "| `use` | Scope | Covariates | Quantiles | Is |",
        "|---|---|---|---|---|",
    ]
    names = sorted(registry.entries("model"), key=lambda name: ("." in name, name.lower()))
    lines += [model_row(name, registry) for name in names]
    lines += ["", "## Left out", "", "| Of the library's models | Because |", "|---|---|"]
    for backend in ("darts", "neuralforecast", "statsforecast"):
        by_reason = defaultdict(list)
        for name, reason in import_module(f"manycast_{backend}.catalogue").LEFT_OUT.items():
            by_reason[reason].append(f"`{backend}.{name}`")
        lines += [f"| {', '.join(names)} | {reason} |" for reason, names in by_reason.items()]
    return "\n".join(lines) + "\n"


PAGES = {
    "reference/spec.md": spec_page,
    "reference/model-table.md": model_page,
    "reference/api.md": api_page,
    "reference/hooks.md": hook_page,
}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent / name).write_text(page(), encoding="utf-8")
