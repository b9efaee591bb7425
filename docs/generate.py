"""Write the pages that are made from the code: `uv run python docs/generate.py`."""

import json
import re
from pathlib import Path

from manycast.ensemble import Ensemble
from manycast.spec import BacktestSpec, DataSpec, ExecutorSpec, ModelSpec, ReconcileSpec, Spec

SECTIONS = {
    "Top level": Spec,
    "`data`": DataSpec,
    "`models.NAME`": ModelSpec,
    "`models.NAME` with `use: ensemble`": Ensemble,
    "`backtest`": BacktestSpec,
    "`reconcile`": ReconcileSpec,
    "`executor`": ExecutorSpec,
}
SPEC_INTRODUCTION = """# Spec reference

<!-- Generated from the pydantic models by docs/generate.py. -->

A spec is a YAML 1.2 file, or a dict from Python. Unknown keys are refused. Where a list is
expected, one value will do. `manycast schema` prints the same as JSON Schema, for editors.
"""
NOUNS = {"integer": "whole number", "string": "text", "boolean": "true or false", "object": "keys"}


def kind(schema: dict) -> str:
    if "anyOf" in schema:
        return " or ".join(kind(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if schema.get("type") == "array":
        return f"list of {kind(schema['items'])}" if "items" in schema else "pair"
    noun = NOUNS.get(schema.get("type", "object"), "number")
    if "maximum" in schema:
        return f"{noun}, {schema['minimum']} to {schema['maximum']:,}"
    return noun


def spec_page() -> str:
    lines = [SPEC_INTRODUCTION]
    for title, model in SECTIONS.items():
        schema = model.model_json_schema()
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
            meaning = re.sub(
                r"\s+", " ", field.get("description") or model.model_fields[key].description
            )
            lines.append(f"| `{key}` | {kind(field)} | {shown} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


PAGES = {"spec.md": spec_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), encoding="utf-8")
