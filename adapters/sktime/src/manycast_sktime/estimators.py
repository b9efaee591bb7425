"""From the names and plain values in a spec to sktime's estimators.

A saved run's spec may be a stranger's. So a name is only looked up in sktime's registry, and no
option may point at a file or at an unknown publisher's checkpoint.
"""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from sktime.registry import all_estimators, craft

from manycast import suggest
from manycast_sktime.catalogue import LEFT_OUT

Estimator = Any
"""An instance of one of sktime's or scikit-learn's classes."""

_NAMED = re.compile(r"(sktime|sklearn)\.")
_LOCATION = re.compile(
    r"(^|_)(path|file|filename|dir|memory|address|checkpoint|repo_id|revision|remote_code)$"
)
_CHECKPOINT = re.compile(r"(\w[\w-]*)/\w[\w.-]*")
# These publish the checkpoints of the forecasters that have no default one.
_PUBLISHERS = {"amazon", "huggingface", "Salesforce", "sktime"}
# Lightning would print its progress, and leave its logs in the working folder.
_SILENT_TRAINER = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


@cache
def _registry() -> dict[str, type]:
    return dict(all_estimators())


@cache
def class_named(use: str) -> type:
    """Look up `sktime.NAME` or `sklearn.NAME` in sktime's registry, or raise `ValueError`."""
    library, _, name = use.partition(".")
    if name in LEFT_OUT:
        raise ValueError(f"{use} cannot be used in a spec: {LEFT_OUT[name]}.")
    if library == "sktime":
        if name not in _registry():
            raise ValueError(f"sktime has no estimator {name!r}. {suggest(name, _registry())}")
        return _registry()[name]
    if library == "sklearn" and name.isidentifier():
        with suppress(ValueError):
            found = craft(name, safe=True)
            if isinstance(found, type) and found.__module__.startswith("sklearn."):
                return found
    raise ValueError(
        f"there is no estimator {use!r}. Name one by its library and class alone, as in "
        "sktime.Detrender or sklearn.Ridge."
    )


@cache
def parameters(kind: type) -> dict[str, inspect.Parameter]:
    """Return the named parameters of a class's constructor."""
    found = inspect.signature(kind).parameters.items()
    return {key: one for key, one in found if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


def build(use: str, options: Mapping[str, Any], season: int = 1, seed: int = 0) -> Estimator:
    """Make an estimator, and any that its options name. Raise `ValueError` if they are wrong.

    Each one that has a seasonal period or a seed, and is not given it, gets `season` or `seed`.
    """
    kind = class_named(use)
    known = parameters(kind)
    arguments: dict[str, Any] = {"random_state": seed} if "random_state" in known else {}
    for key in known.keys() & {"sp", "season_length"}:
        if season > 1 or known[key].default is inspect.Parameter.empty:
            arguments[key] = season
    for key, value in options.items():
        if key not in known:
            raise ValueError(f"{use} has no option {key!r}. {suggest(key, known)}")
        _refuse_location(key, value, known[key].default)
        made = _value(value, season, seed)
        if key == "forecasters" and isinstance(made, list):
            # Most of sktime's ensembles need a name for each member.
            made = [one if isinstance(one, tuple) else (f"f{i}", one) for i, one in enumerate(made)]
        is_tuple = isinstance(made, list) and isinstance(known[key].default, tuple)
        arguments[key] = tuple(made) if is_tuple else made
    if use.startswith("sktime.NeuralForecast"):
        arguments["trainer_kwargs"] = _SILENT_TRAINER | (arguments.get("trainer_kwargs") or {})
    try:
        return kind(**arguments)
    except Exception as error:  # constructors raise every kind
        raise ValueError(f"{use} refused its options: {error}") from error


def parts(value: Any) -> Iterator[Estimator]:
    """Yield an estimator, and then every one among its options, at any depth."""
    if isinstance(value, dict | list | tuple):
        for one in value.values() if isinstance(value, dict) else value:
            yield from parts(one)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        yield from parts(value.get_params(deep=False))


def _value(value: Any, season: int, seed: int) -> Any:
    if isinstance(value, str) and _NAMED.match(value):
        return build(value, {}, season, seed)
    if isinstance(value, Mapping):
        if "use" in value:
            options = {key: one for key, one in value.items() if key != "use"}
            return build(str(value["use"]), options, season, seed)
        for key, one in value.items():
            _refuse_location(str(key), one, None)
        return {key: _value(one, season, seed) for key, one in value.items()}
    if isinstance(value, list | tuple):
        made = [_value(one, season, seed) for one in value]
        # sktime wants a named step as a tuple, which YAML cannot write.
        is_step = len(made) > 1 and isinstance(made[0], str) and hasattr(made[1], "get_params")
        return tuple(made) if is_step else made
    return value


def _refuse_location(key: str, value: Any, default: Any) -> None:
    """A checkpoint can hold a pickle or code, and a path can be written to."""
    own = _CHECKPOINT.fullmatch(default) if isinstance(default, str) else None
    is_location = own or _LOCATION.search(key) or ("model" in key and "/" in str(value))
    if not is_location or not value or value == default:
        return
    publishers = {own[1]} if own else _PUBLISHERS
    named = _CHECKPOINT.fullmatch(value) if isinstance(value, str) else None
    if not (named and named[1] in publishers) or not (own or re.search("model|checkpoint", key)):
        raise ValueError(
            f"`{key}` cannot be {value!r}: a spec may name no file, and only the checkpoints of "
            f"{', '.join(sorted(publishers))}, since loading one can run code."
        )
