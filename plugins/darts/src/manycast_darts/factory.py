"""Finds a model's class, without importing the library."""

from importlib.util import find_spec
from pkgutil import resolve_name

from manycast import InputError
from manycast_darts.catalogue import MODELS
from manycast_darts.wrapper import Wrapper


def model_class(name: str) -> type[Wrapper]:
    """The model for one of the library's classes, provided that its extra is installed."""
    kind: type[Wrapper] = resolve_name(f"{__package__}.{MODELS[name][0]}:{name}")
    if absent := [package for package in kind.packages if find_spec(package) is None]:
        raise InputError(
            f"darts.{name} needs {' and '.join(absent)}. From manycast's checkout, run: "
            f'pip install "./plugins/darts[{kind.extra}]"'
        )
    return kind
