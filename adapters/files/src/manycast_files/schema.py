"""`manycast schema`: what an editor needs to complete and check a spec."""

import json
from argparse import Namespace
from typing import Any

from manycast import Registry, Spec


def schema(options: Namespace) -> None:
    """Print the JSON Schema of a spec, with the keys that installed plugins add."""
    schema: dict[str, Any] = Spec.model_json_schema() | {"additionalProperties": False}
    registry = Registry()
    for key in registry.entries("section"):
        schema["properties"][key] = {"description": registry.summary("section", key)}
    for key in registry.entries("wrapper"):
        own = registry.get("wrapper", key, key).model_json_schema()
        schema["$defs"] |= own.get("$defs", {})
        schema["$defs"]["ModelSpec"]["properties"] |= own["properties"]
    print(json.dumps(schema, indent=2))
