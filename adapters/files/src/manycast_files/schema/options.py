"""The JSON Schema of one class of options, with every way to write them that validation accepts.

Pydantic's own schema describes the values after validators and conversions. A user writes those
before: one name for a list of names, `yes` for true, a number for a column's name.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from copy import copy
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from manycast_files.schema.tree import Schema, also, forms, narrowed, with_children

_SAMPLES = {
    "string": "name",
    "integer": 3,
    "number": 2.5,
    "boolean": True,
    "null": None,
    "array": ["name"],
    "object": {"key": "name"},
}
# Shorthands wait under this keyword until the `$ref`s that they may lead into are resolved.
_SHORTHANDS = "x-shorthands"
Shorthand = tuple[str, str]
"""What a validator makes of a value: a list's `item`, a named `key`, `unlisted` or `other`."""

_NUMBER = r"^\s*[+-]?(\d[\d_]*\.?[\d_]*|\.\d+)([eE][+-]?\d+)?\s*$"
_WHOLE_NUMBER = r"^\s*[+-]?\d[\d_]*(\.0+)?\s*$"
_FLAG = re.sub(  # JSON Schema's patterns have no flag for either case.
    "[a-z]", lambda one: f"[{one[0]}{one[0].upper()}]", "^([01]|t|f|y|n|true|false|yes|no|on|off)$"
)


def options_schema(kind: type[BaseModel]) -> Schema:
    """Return a class's schema in draft 7, with no `$ref`, so that it can be put inside another."""
    whole = kind.model_json_schema(schema_generator=_AsWritten)
    definitions = whole.pop("$defs", {})

    def resolved(schema: Schema, within: tuple[str, ...] = ()) -> Schema:
        if (name := schema.get("$ref", "").rpartition("/")[2]) in definitions:
            # Where a class holds itself, anything is allowed.
            target = {} if name in within else definitions[name]
            own = {key: one for key, one in schema.items() if key != "$ref"}
            shorthands = [*target.get(_SHORTHANDS, ()), *own.get(_SHORTHANDS, ())]
            return resolved(target | own | {_SHORTHANDS: shorthands}, (*within, name))
        schema = _tidied(with_children(schema, lambda child: resolved(child, within)))
        for how, key, types in schema.pop(_SHORTHANDS, ()):
            schema = also(schema, *_short_forms(schema, how, key, types))
        return schema

    return resolved(whole)


class _AsWritten(GenerateJsonSchema):
    """Adds pydantic's own conversions, and notes what each before-validator converts."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012
    _class_config: core_schema.CoreConfig = {}  # noqa: RUF012

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        outer, self._class_config = self._class_config, schema.get("config", {})
        try:
            return super().model_schema(schema)
        finally:
            self._class_config = outer

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        inner = super().function_before_schema(schema)
        found = _shorthands(schema["function"]["function"]).items()
        shorthands = [*inner.get(_SHORTHANDS, ()), *([*one, types] for one, types in found)]
        return inner | {_SHORTHANDS: shorthands} if shorthands else inner

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        takes_numbers = {**self._class_config, **schema}.get("coerce_numbers_to_str")
        numbers = {"type": ["string", "integer", "number"]} if takes_numbers else {}
        return super().str_schema(schema) | numbers

    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        text = _or_text(["integer"], _WHOLE_NUMBER, "a whole number")
        return super().int_schema(schema) | ({} if self._is_strict(schema) else text)

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        text = _or_text(["number", "integer"], _NUMBER, "a number")
        return super().float_schema(schema) | ({} if self._is_strict(schema) else text)

    def bool_schema(self, schema: core_schema.BoolSchema) -> Schema:
        text = _or_text(["boolean", "integer"], _FLAG, "true or false")
        lax = text | {"minimum": 0, "maximum": 1}
        return super().bool_schema(schema) | ({} if self._is_strict(schema) else lax)

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> Schema:
        # An editor holds the format `date-time` to its letter, and would refuse a plain date.
        return {"type": ["string", "integer", "number"]}

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        keys = self.generate_inner(schema.get("keys_schema", core_schema.any_schema()))
        values = self.generate_inner(schema.get("values_schema", core_schema.any_schema()))
        found: Schema = {"type": "object", "additionalProperties": values}
        # Editors complete `properties`, and not all complete pydantic's `propertyNames`.
        if names := [keys["const"]] if "const" in keys else keys.get("enum"):
            properties = {str(name): copy(values) for name in names}
            found |= {"properties": properties, "additionalProperties": False}
        self.update_with_validations(found, schema, self.ValidationsMapping.object)
        return found

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}

    def _is_strict(self, schema: Any) -> bool:
        return bool(schema.get("strict", self._class_config.get("strict")))


def _or_text(types: list[str], pattern: str, noun: str) -> Schema:
    message = f"Expected {noun}."
    return {"type": [*types, "string"], "pattern": pattern, "patternErrorMessage": message}


def _shorthands(validator: Callable[..., object]) -> dict[Shorthand, list[str]]:
    """Try a value of each JSON type on a validator, and group the types by what comes out."""
    found = defaultdict[Shorthand, list[str]](list)
    for name, sample in _SAMPLES.items():
        given = copy(sample)
        try:
            made = validator(given)
        except Exception:  # A plugin's validator may refuse a value in any way.
            continue
        values = made.items() if isinstance(made, dict) else ()
        if isinstance(made, list | tuple) and list(made) == [given]:
            found["item", ""].append(name)
        elif keys := [key for key, value in values if value is given]:
            found["key", keys[0]].append(name)
        elif [made] == given:
            found["unlisted", ""].append(name)
        elif type(made) is not type(given):
            found["other", ""].append(name)
    return found


def _short_forms(schema: Schema, how: str, key: str, types: list[str]) -> list[Schema]:
    """List the forms that a shorthand adds to the schema of what it stands for."""
    if how == "unlisted":
        return [{"type": "array", "items": schema, "minItems": 1, "maxItems": 1}]
    parts: list[Schema] = [{}]
    if how == "item":
        lists = [form.get("items", {}) for form in forms(schema, "array")]
        parts = [items[0] if isinstance(items, list) else items for items in lists]
    elif how == "key":
        parts = [form.get("properties", {}).get(key, {}) for form in forms(schema, "object")]
    return [form for part in parts for form in narrowed(part, types)]


def _tidied(schema: Schema) -> Schema:
    """Put one schema in draft 7's words, without what would be noise in an editor."""
    tidy = {key: one for key, one in schema.items() if key not in ("title", "discriminator")}
    if "prefixItems" in tidy:
        tidy["items"] = tidy.pop("prefixItems")
    if "description" in tidy:
        tidy["description"] = " ".join(tidy["description"].split())
    if not _is_worth_showing(tidy.get("default")):
        tidy.pop("default", None)
    return tidy


def _is_worth_showing(default: object) -> bool:
    """Completing a key inserts its default, which is no help if it is nothing or a whole block."""
    if isinstance(default, list):
        return bool(default) and all(map(_is_worth_showing, default))
    # JSON has no infinity, and an editor drops a whole schema that holds one.
    return math.isfinite(default) if isinstance(default, float) else isinstance(default, int | str)
