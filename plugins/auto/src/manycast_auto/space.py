"""The settings of `tune`, and its search space checked against the model's options."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue

from manycast import InputError, Model, Options, Range, Space, Trial, configure

_MOST_COMBINATIONS = 200


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"must be a number; got {value!r}.")
    return value


Whole = BeforeValidator(_not_a_flag)


def _range_or_choices(value: object) -> object:
    if isinstance(value, dict):
        try:
            return configure(Range, value, "range")
        except InputError as error:
            raise ValueError(str(error).replace("range: ", "").replace("range.", "")) from None
    if not isinstance(value, Range | list | tuple) or not value:
        raise ValueError(
            f"give a range such as {{low: 1, high: 9}}, or a list of choices; got {value!r}."
        )
    return value


class TuneSpec(Options):
    """A search of the model's own options, for the least `metric` on folds inside each fit."""

    space: Annotated[
        dict[str, Annotated[Range | list[JsonValue], BeforeValidator(_range_or_choices)]],
        Field(min_length=1, json_schema_extra={"x-model-options": True}),
    ]
    """For each option, a list of choices or `{low, high}`, with `log: true` for a log scale."""
    trials: Annotated[int, Field(ge=2, le=10_000), Whole] = 20
    """The most settings to try. The first is the options as they are written."""
    folds: Annotated[int, Field(ge=1, le=10_000), Whole] = 2
    """How many inner folds judge each trial."""
    series: Annotated[int, Field(ge=1), Whole] = 200
    """For a local model: the most series that trials are judged on, drawn at random."""
    use: str = Field("optuna", json_schema_extra={"x-plugin": "tuner"})
    """A tuner plugin."""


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
