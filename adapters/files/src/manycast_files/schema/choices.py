"""Filling a schema in with the installed plugins: their names, and each one's options.

A field says that it names a plugin with the keyword `x-plugin`, whose value is the kind. If its
class allows other keys, they are taken to be the options of the plugin that it names.
"""

import re
from collections.abc import Iterator, Mapping
from inspect import signature
from typing import Any

from pydantic import BaseModel

from manycast import Registry, contained
from manycast_files.schema.options import options_schema
from manycast_files.schema.tree import Schema, forms, with_children

PLUGIN = "x-plugin"
"""On a text field: the kind of plugin that it names, such as `tuner`."""
IMPLIED = "x-plugin-default"
"""Beside it: the plugin that is meant if the field is left out, unless that is its default."""
PREFIX = "x-plugin-prefix"
"""Beside it: only names that start with this will do, and they may be written without it."""
BY_PATH = "x-plugin-by-path"
"""Beside it: the plugins that are implied by a `path` that matches a pattern, by that pattern."""
MODEL_OPTIONS = "x-model-options"
"""On a mapping inside a wrapper: its keys are the model's options, and lists hold values."""
_REPLACED = "properties", MODEL_OPTIONS


class Choices:
    """Fills in schemas from a registry, and gathers the definitions that they then refer to."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.definitions: dict[str, Schema] = {}
        self.problems: list[str] = []
        self._options: dict[tuple[str, str], Schema] = {}
        self._titles: dict[tuple[str, ...], str] = {}

    def loaded(self, kind: str, name: str) -> Any:
        """Import a plugin. If that fails, note the problem and return None."""
        try:
            # A backend's first import may print, which must not end up in the schema's file.
            with contained():
                return self.registry.get(kind, name, kind)
        except Exception as error:  # One broken plugin must not cost the others their schema.
            self.problems.append(f"The schema allows any options for the {kind} {name!r}: {error}")
            return None

    def options(self, kind: str, name: str) -> Schema:
        """Return the schema of a plugin's own options, which is empty if they are not known."""
        if (kind, name) not in self._options:
            own, found = self.loaded(kind, name), Schema()
            if isinstance(own, type) and issubclass(own, BaseModel):
                found = forms(options_schema(own), "object")[0]
            elif own and kind == "preset":
                keys = list(signature(own).parameters)[2:]
                found = {"properties": {key: {} for key in keys}, "additionalProperties": False}
            self._options[kind, name] = found
        return self._options[kind, name]

    def filled(self, schema: Schema, place: str, outer: Mapping[str, Schema] = {}) -> Schema:
        """Return a schema with plugins' names and options wherever it has `x-plugin`.

        `place` names its definitions. `outer` has the keys that stand beside its own.
        """
        if PLUGIN in schema:
            return self._names(schema, alone=True)
        own: dict[str, Schema] = schema.get("properties", {})
        key = next((key for key, field in own.items() if PLUGIN in field), None)
        rest = {word: one for word, one in schema.items() if word not in _REPLACED}
        result = with_children(rest, lambda one: self.filled(one, place))
        if own or outer:
            result["properties"] = {name: {} for name in outer} | {
                name: self._names(field) if name == key else self.filled(field, name)
                for name, field in own.items()
                if name not in outer
            }
        if key and schema.get("additionalProperties") is True:
            # With no plugin of the kind installed there are no cases, and `allOf` needs one.
            result["allOf"] = [*self._cases(key, own[key], place, {**outer, **own})] or [{}]
        return result

    def _spellings(self, field: Schema) -> dict[str, str]:
        """Map each name that a field may hold to the plugin's name."""
        prefix = field.get(PREFIX, "")
        names = [name for name in self.registry.entries(field[PLUGIN]) if name.startswith(prefix)]
        return {written: name for name in names for written in (name.removeprefix(prefix), name)}

    def _names(self, field: Schema, alone: bool = False) -> Schema:
        """List the names that a field may hold. One that needs options cannot stand `alone`."""
        kind = field[PLUGIN]
        names = {
            written: self.registry.summary(kind, name)
            for written, name in self._spellings(field).items()
            if not (alone and self.options(kind, name).get("required"))
        }
        return one_of(names, field)

    def _cases(
        self, key: str, field: Schema, place: str, beside: Mapping[str, Schema]
    ) -> Iterator[Schema]:
        """Yield, for each plugin that `key` may name, the keys that are then allowed."""
        kind, spellings = field[PLUGIN], self._spellings(field)
        for name in dict.fromkeys(spellings.values()):
            written = [one for one in spellings if spellings[one] == name]
            named = _having(key, {"enum": written})
            yield {"if": named, "then": self._defined(kind, name, place, beside)}
        if (implied := field.get(IMPLIED, field.get("default"))) in spellings:
            then = self._defined(kind, implied, place, beside)
            for pattern, name in field.get(BY_PATH, {}).items():
                if name in spellings:
                    matches = _having("path", {"type": "string", "pattern": pattern})
                    own = self._defined(kind, name, place, beside)
                    then = {"if": matches, "then": own, "else": then}
            unnamed = {"type": "object", "properties": {key: {"type": "null"}}}
            yield {"if": unnamed, "then": then}

    def _defined(self, kind: str, name: str, place: str, beside: Mapping[str, Schema]) -> Schema:
        """Refer to a plugin's options, as they stand at one place among the keys `beside` them."""
        if not (title := self._titles.get((kind, name, *beside))):
            title = re.sub(r"[^\w.]", "_", f"{place}.{name}", flags=re.ASCII)
            title += f".{len(self.definitions)}" if title in self.definitions else ""
            # The title is taken first, since a plugin's options may name that plugin again.
            self._titles[kind, name, *beside], self.definitions[title] = title, {}
            options = self.options(kind, name)
            found = self.filled(options, title, beside)
            found["required"] = [key for key in options.get("required", ()) if key not in beside]
            if kind == "model" and found.get("additionalProperties") is False:
                own = {key: one for key, one in found["properties"].items() if key not in beside}
                for key, field in beside.items():
                    found["properties"][key] = _over_options(field, own)
            self.definitions[title] = {
                key: one for key, one in found.items() if key != "type" and one != []
            }
        return {"$ref": f"#/definitions/{title}"}


def one_of(names: Mapping[str, str], field: Schema) -> Schema:
    """Return a text field that takes only some names, each with its description."""
    kept = {key: field[key] for key in ("description", "default") if key in field}
    named = {"type": "string", "enum": list(names), "enumDescriptions": list(names.values())}
    allowed: list[Schema] = [named if names else {"not": {}}, *forms(field, "null")]
    return kept | ({"anyOf": allowed} if len(allowed) > 1 else allowed[0])


def _having(key: str, value: Schema) -> Schema:
    return {"type": "object", "properties": {key: value}, "required": [key]}


def _over_options(field: Schema, options: Mapping[str, Schema]) -> Schema:
    """Return what a model's options add to a wrapper's schema, where it has `x-model-options`."""
    if field.get(MODEL_OPTIONS):
        known = dict(_dotted(options))
        names = {name: one for name, one in known.items() if not name.endswith(".")}
        free: Schema = {f"^{re.escape(name)}": {} for name in known.keys() - names.keys()}
        patterns = {"patternProperties": dict(sorted(free.items()))} if free else {}
        return {"properties": names, **patterns, "additionalProperties": False}
    inner = {
        key: found
        for form in forms(field, "object")
        for key, one in form.get("properties", {}).items()
        if (found := _over_options(one, options))
    }
    return {"properties": inner} if inner else {}


def _dotted(options: Mapping[str, Schema], start: str = "") -> Iterator[tuple[str, Schema]]:
    """Yield each option, nested ones as `features.lags`, with the schema of a list of its values.

    A name that ends in a dot stands for a mapping that takes any keys.
    """
    for name, field in options.items():
        nested = forms(field, "object")
        # Plain values hold nothing to misspell, and repeating them all would double the file.
        has_names = nested or any({"enum", "items"} & form.keys() for form in forms(field))
        yield f"{start}{name}", {"items": field} if has_names else {}
        for form in nested:
            yield from _dotted(form.get("properties", {}), f"{start}{name}.")
            if form.get("additionalProperties") is not False:
                yield f"{start}{name}.", {}
