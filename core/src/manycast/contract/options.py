"""Validated options, and validation errors in the user's terms."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from manycast.contract.errors import InputError, suggest

Configured = TypeVar("Configured", bound=BaseModel)


class Options(BaseModel):
    """Frozen settings that refuse unknown keys. A field's docstring is its description."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )
    withheld: ClassVar[Mapping[str, str]] = {}
    """A wrapped library's arguments that are not options here, and why."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_withheld(cls, values: Any) -> Any:
        for option, reason in cls.withheld.items():
            if isinstance(values, Mapping) and option in values:
                raise ValueError(f"remove `{option}`: {reason}.")
        return values


def configure(
    kind: type[Configured], values: Mapping[str, Any], place: str = "", siblings: Iterable[str] = ()
) -> Configured:
    """Validate `values`, found at `place` in the spec, where the keys `siblings` also belong."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        details = error.errors()
        # A misspelt key also makes the right one look absent: name the cause alone.
        if any(detail["type"] == "extra_forbidden" for detail in details):
            details = [detail for detail in details if detail["type"] != "missing"]
        lines = [_explain(kind, detail, place, list(siblings)) for detail in _nearest(details)]
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def _nearest(details: list[ErrorDetails]) -> list[ErrorDetails]:
    """A union reports every branch. Keep the one that the value came closest to."""
    closest: dict[object, ErrorDetails] = {}
    for detail in sorted(
        details, key=lambda one: one["type"].endswith(("_type", "_parsing", "literal_error"))
    ):
        branch = next((i for i, part in enumerate(detail["loc"]) if _names_a_type(part)), None)
        closest.setdefault(detail["loc"][:branch], detail)
    return list(closest.values())


def _explain(kind: type[BaseModel], error: ErrorDetails, place: str, siblings: list[str]) -> str:
    path = [str(part) for part in error["loc"] if not _names_a_type(part)]
    where = ".".join([place, *path] if place else path) or "spec"
    if error["type"] == "extra_forbidden":
        keys = [*_keys_at(kind, path[:-1]), *(siblings if len(path) == 1 else [])]
        return f"{where}: unknown key. {suggest(path[-1], keys)}"
    if error["type"] == "missing" and isinstance(error["loc"][-1], int):
        return f"{where.rpartition('.')[0]}: needs more values; got {error['input']!r}."
    if error["type"] == "missing":
        return f"{where}: this key is required; add it."
    if error["type"] == "value_error":
        return f"{where}: {error['ctx']['error']}"
    if error["type"] in ("model_type", "dict_type"):
        return f"{where}: expected keys and values, such as {{key: value}}; got {error['input']!r}."
    return f"{where}: {error['msg'].replace('Input should', 'must')}; got {error['input']!r:.80}."


def _names_a_type(part: str | int) -> bool:
    """Whether pydantic put this in an error's location to name a branch of a union."""
    return isinstance(part, str) and (
        "[" in part or part in ("int", "float", "str", "bool") or part.startswith("constrained-")
    )


def _keys_at(kind: type[BaseModel], path: list[str]) -> list[str]:
    for part in path:
        if field := kind.model_fields.get(part):
            for nested in reversed((field.annotation, *get_args(field.annotation))):
                if isinstance(nested, type) and issubclass(nested, BaseModel):
                    kind = nested
    return [field.alias or name for name, field in kind.model_fields.items()]
