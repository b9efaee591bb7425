"""Taking JSON Schemas apart and putting them together."""

from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Any

Schema = dict[str, Any]

_HOLD_SEVERAL_BY_NAME = "definitions", "properties", "patternProperties"
_HOLD_ONE_OR_A_LIST = (
    *("items", "prefixItems", "additionalProperties", "propertyNames"),
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
)
_ANNOTATIONS = "description", "default"


def with_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Return a copy in which each schema directly inside this one has been through `change`."""

    def changed(child: Any) -> Any:
        if isinstance(child, list):
            return [changed(one) for one in child]
        return change(child) if isinstance(child, dict) else child

    copy = dict(schema)
    for key, held in schema.items():
        if key in _HOLD_SEVERAL_BY_NAME:
            copy[key] = {name: changed(child) for name, child in held.items()}
        elif key in _HOLD_ONE_OR_A_LIST:
            copy[key] = changed(held)
    return copy


def types_of(schema: Schema) -> list[str]:
    """List the JSON types that a schema names."""
    named = schema.get("type", [])
    return [named] if isinstance(named, str) else list(named)


def forms(schema: Schema, of_type: str | None = None) -> list[Schema]:
    """List the alternatives that a schema allows, or only those of one JSON type."""
    if "anyOf" in schema:
        return [form for one in schema["anyOf"] for form in forms(one, of_type)]
    return [schema] if of_type is None or of_type in types_of(schema) else []


def also(schema: Schema, *others: Schema) -> Schema:
    """Return a schema that allows other forms too, and keeps its description and default."""
    allowed: list[Schema] = []
    for form in (form for one in (schema, *others) for form in forms(one)):
        bare = {key: deepcopy(one) for key, one in form.items() if key not in _ANNOTATIONS}
        if bare not in allowed:
            allowed.append(bare)
    if "anyOf" in schema:
        return schema | {"anyOf": allowed}
    return {key: schema[key] for key in _ANNOTATIONS if key in schema} | {"anyOf": allowed}


def hoisted(schema: Schema) -> Schema:
    """Return an equal schema, with the rules for keys moved out of `anyOf` at every depth.

    Given alternatives that all fail, an editor guesses which one was meant, and may say "expected
    true or false" of a misspelt key. Such rules pass any other value, so they can stand outside.
    """
    objects = [form for form in forms(schema) if "object" in (types_of(form) or ["object"])]
    if "anyOf" in schema and len(objects) == 1 and objects[0].get("type") == "object":
        rules = {key: one for key, one in objects[0].items() if key != "type"}
        others = [form for form in forms(schema) if form is not objects[0]]
        # Of equally poor matches it reports the first, and a list of names says the most.
        others.sort(key=lambda form: "enum" not in form)
        if not {"enum", "const", "not", "oneOf"} & rules.keys():
            schema = rules | schema | {"anyOf": [*others, {"type": "object"}]}
    return with_children(schema, hoisted)


def narrowed(schema: Schema, types: Collection[str]) -> list[Schema]:
    """List a schema's alternatives, each cut down to some JSON types."""
    found = []
    for form in forms(schema):
        if kept := [one for one in types_of(form) or types if one in types]:
            found.append(form | {"type": kept if len(kept) > 1 else kept[0]})
    return found
