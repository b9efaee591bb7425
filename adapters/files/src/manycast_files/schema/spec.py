"""The JSON Schema of a whole spec: core's keys, and the places where plugins add to them."""

from manycast import Options, Registry, Spec
from manycast_files.lookup import Selection
from manycast_files.reading.successors import Succession
from manycast_files.schema.choices import BY_PATH, IMPLIED, PLUGIN, Choices, one_of
from manycast_files.schema.options import options_schema
from manycast_files.schema.tree import Schema, also, forms, hoisted

# The newest draft that every editor's YAML language server understands.
_DRAFT = "http://json-schema.org/draft-07/schema#"
_ENTRIES: dict[str, type[Options]] = {"exclude": Selection, "successors": Succession}
_KINDS = {"preset": "preset", "reconcile": "reconciler", "executor": "executor", "cache": "cache"}
# Null, false, 0, "", [] or {}. If they were listed, an editor would offer them as values.
_EMPTY: Schema = {"not": {"not": {"enum": [None, False, 0, "", [], {}]}}}
_CELL = {"type": ["string", "number", "boolean", "null"]}
_CELLS = also(_CELL, {"type": "array", "items": _CELL, "minItems": 1})
_NOT = {"properties": {"not": _CELLS}, "required": ["not"], "additionalProperties": False}


def spec_schema(registry: Registry) -> tuple[Schema, list[str]]:
    """Return the schema of a spec for these plugins, and a note on each that could not be read."""
    choices, schema = Choices(registry), options_schema(Spec)
    keys = schema["properties"]
    _describe_data(keys["data"], registry)
    _describe_model(forms(keys["models"], "object")[0]["additionalProperties"], choices)
    for key, kind in _KINDS.items():
        _mark_choice(keys[key], kind)
    # Text alone is a file's path here, and no plugin's name.
    _mark_choice(forms(keys["output"], "object")[0], "output")
    scores = {name: choices.loaded("evaluator", name) for name in registry.entries("evaluator")}
    losses = [name for name, score in scores.items() if score is None or score.is_loss]
    summaries = {name: registry.summary("evaluator", name) for name in losses}
    keys["metric"] = one_of(summaries, keys["metric"])
    keys |= _owned_keys("section", _EMPTY, choices)

    schema |= {
        "description": "What manycast is to forecast, and how.",
        "additionalProperties": False,
    }
    whole = {"$schema": _DRAFT, "title": "manycast spec", **choices.filled(schema, "spec")}
    whole["definitions"] = choices.definitions
    return hoisted(whole), [*registry.problems, *choices.problems]


def _describe_data(data: Schema, registry: Registry) -> None:
    """Add what core leaves to plugins under `data`."""
    keys = data["properties"]
    keys["source"] |= {PLUGIN: "dataset", IMPLIED: "files", BY_PATH: {r"\.[tT][sS][fF]$": "tsf"}}
    keys["where"]["additionalProperties"] = also(_CELLS, {"type": "object", **_NOT})
    for key, entry in _ENTRIES.items():
        for form in _entries(keys[key], "object"):
            form.update(options_schema(entry))
    for key in registry.entries("covariate"):
        keys.setdefault(key, {"description": registry.summary("covariate", key)})


def _describe_model(model: Schema, choices: Choices) -> None:
    """Add what core leaves to plugins in a model's entry."""
    _mark_choice(model, "model")
    keys = forms(model, "object")[0]["properties"]
    _mark_choice(keys["transforms"], "transform")
    keys |= _owned_keys("wrapper", {"type": "null"}, choices)


def _owned_keys(kind: str, unused: Schema, choices: Choices) -> dict[str, Schema]:
    """Describe the keys that sections or wrappers own. A value like `unused` asks for nothing."""
    registry = choices.registry
    # A saved spec may hold the empty key of a plugin that is not installed here.
    keys: dict[str, Schema] = dict.fromkeys(sorted(registry.names(kind)), _EMPTY)
    for key in registry.entries(kind):
        owner = choices.options(kind, key)
        about = owner.get("description") or registry.summary(kind, key)
        field = owner.get("properties", {}).get(key, {})
        keys[key] = {"description": field.get("description", about), "anyOf": [field, unused]}
    return keys


def _mark_choice(schema: Schema, kind: str) -> None:
    """Say which kind of plugin a choice names, whether by `use` or by a name alone."""
    for name in _entries(schema, "string"):
        name[PLUGIN] = kind
    for choice in _entries(schema, "object"):
        choice["properties"]["use"][PLUGIN] = kind


def _entries(schema: Schema, of_type: str) -> list[Schema]:
    """List the forms of one JSON type that a value may take, alone or as an item of a list."""
    items = [form["items"] for form in forms(schema, "array")]
    return [form for one in (schema, *items) for form in forms(one, of_type)]
