"""The spec's `output`: a file or a database that also gets the forecast."""

from pathlib import Path

import pandas as pd

from manycast.contracts import Output
from manycast.data.read import open_source
from manycast.errors import InputError
from manycast.options import configure
from manycast.registry import Registry
from manycast.sections import inputs_of
from manycast.spec import OutputSpec, Spec


def _opened(choice: OutputSpec, registry: Registry) -> Output:
    kind = registry.get("output", choice.use, "output")
    output: Output = configure(kind, choice.options, "output", OutputSpec.model_fields)
    return output


def check_output(spec: Spec, registry: Registry, folder: Path) -> None:
    if spec.output is None:
        return
    data, path = spec.data, spec.output.options.get("path")
    inputs = [one.resolve() for one in inputs_of(spec, folder)]
    if isinstance(path, str) and (folder / Path(path).expanduser()).resolve() in inputs:
        raise InputError(f"output: writing {path} would replace the data. Choose another name.")
    source = open_source(data, registry) if data.source or data.path else None
    _opened(spec.output, registry).check(folder, source)


def write_output(
    spec: Spec, forecast: pd.DataFrame, registry: Registry, folder: Path
) -> str | None:
    """Where it went, if the spec has an `output`."""
    return _opened(spec.output, registry).write(forecast, folder) if spec.output else None
