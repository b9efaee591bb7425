"""Specs as YAML text."""

from collections.abc import Mapping
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from manycast.errors import InputError
from manycast.options import configure
from manycast.spec import Spec

SpecLike = Spec | Mapping[str, Any] | str | PathLike[str]


def read_spec(spec: SpecLike) -> tuple[Spec, Path]:
    """The spec, and the folder that its paths are relative to."""
    if isinstance(spec, Spec):
        return spec, Path()
    if isinstance(spec, Mapping):
        return configure(Spec, spec), Path()
    return configure(Spec, read_yaml(Path(spec))), Path(spec).parent


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the spec {path}: {error.strerror}.") from None
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.{hint}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not YAML text in UTF-8: {str(error)[:200]}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a spec: it should hold keys such as `data` and `horizon`.")
    return content


def to_yaml(content: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(dict(content), text)
    return text.getvalue()
