"""A search space, checked against the options of the model that it is for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any

from pydantic import JsonValue

from manycast.contracts import Model
from manycast.errors import InputError
from manycast.options import configure
from manycast.search import Range, Space, Trial

_MOST_COMBINATIONS = 200


def with_trial(options: Mapping[str, Any], trial: Trial) -> dict[str, Any]:
    """The options with a trial's values. A dotted name such as `features.lags` is a nested one."""
    merged = dict(options)
    for name, value in sorted(trial.items()):
        key, _, rest = name.partition(".")
        if rest:
            nested = merged.get(key) or {}
            # A name alone is short for `{use: NAME}`.
            nested = nested if isinstance(nested, Mapping) else {"use": nested}
            merged[key] = with_trial(nested, {rest: value})
        else:
            merged[key] = value
    return merged


def checked(
    space: Space, kind: type[Model], options: Mapping[str, Any], place: str
) -> tuple[Space, list[Trial]]:
    """The space with whole ranges marked, and a valid trial for each choice and range end."""
    ends = {name: _ends(values) for name, values in space.items()}
    settled, corners = dict(space), []
    for name, values in space.items():
        for value in ends[name]:
            trial, model = _accepted(name, value, ends, kind, options, place)
            corners.append(trial)
        if not isinstance(values, Range):
            continue
        whole = values.integer
        if whole is None:
            whole = all(isinstance(end, int) for end in ends[name]) and not _is_float(model, name)
            # A backend's own options have no type, and from 0 to 1 they are shares.
            if whole and (values.low, values.high) == (0, 1):
                with suppress(InputError):
                    _accepted(name, 0.5, ends, kind, options, place)
                    whole = False
        if not whole:
            _accepted(name, values.low + (values.high - values.low) / 7, ends, kind, options, place)
        settled[name] = values.model_copy(update={"integer": whole})
    return settled, corners


def _ends(values: Range | Sequence[JsonValue]) -> Sequence[JsonValue]:
    return (values.low, values.high) if isinstance(values, Range) else values


def _accepted(
    name: str,
    value: JsonValue,
    ends: Mapping[str, Sequence[JsonValue]],
    kind: type[Model],
    options: Mapping[str, Any],
    place: str,
) -> tuple[Trial, Model]:
    try:
        return {name: value}, configure(kind, with_trial(options, {name: value}), place)
    except InputError:
        # It may be valid only beside some value of another option that is searched.
        for values in islice(product(*{**ends, name: [value]}.values()), _MOST_COMBINATIONS):
            trial = dict(zip(ends, values, strict=True))
            with suppress(InputError):
                return trial, configure(kind, with_trial(options, trial), place)
        raise


def _is_float(model: Model, name: str) -> bool:
    """Whether the model turned the whole number that it was given into a float."""
    value: Any = model.model_dump(by_alias=True)
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return isinstance(value, float)
