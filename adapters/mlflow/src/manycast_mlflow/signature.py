"""A run's model signature: the columns and parameters that it takes, and the columns it returns.

MLflow enforces a signature before the model sees a table, and more strictly than manycast reads:
`double` refuses whole numbers, `string` refuses categories and `datetime` refuses time zones. So a
column is of any type, unless it has ids such as `007`, which only `string` keeps in a CSV table.
"""

from typing import Any

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from manycast import Run
from manycast_mlflow.labels import fragile_labels

# The keys that answer a question about a newer table. None of them can name a file.
_READING = "gaps", "origin", "id_match", "duplicates", "dates", "timezone", "as_of"
PARAMETERS = "horizon", *_READING, "extrapolate"
_OUTPUT_TYPES = {"M": "datetime", "f": "double", "i": "long", "u": "long", "b": "boolean"}


def signature_of(run: Run) -> ModelSignature:
    """Return the signature. It holds the names of columns, but none of their values."""
    parameters = [
        ParamSpec("horizon", "long", run.spec.horizon),
        *(ParamSpec(key, "string", None) for key in _READING),
        ParamSpec("extrapolate", "string", [], (-1,)),
    ]
    outputs = [ColSpec(_output_type(column), name) for name, column in run.forecast.items()]
    inputs = None if _is_wide(run) else _inputs(run)
    return ModelSignature(inputs, Schema(outputs), ParamSchema(parameters))


def _is_wide(run: Run) -> bool:
    """A wide table gains columns with time, and MLflow drops any that a signature lacks."""
    data = run.spec.data
    # Only this note tells that headers were found to be parts of a row's time, such as months.
    has_parts = any(note.startswith("Read with a row per") for note in run.notes)
    return has_parts or data.shape not in (None, "long") or isinstance(data.target, tuple)


def _inputs(run: Run) -> Schema:
    data = run.spec.data
    fragile_ids = fragile_labels(run).keys() & set(data.id or ())
    texts = fragile_ids - set(run.forecast.select_dtypes("category"))
    # Ids and times may be in a table's index, which MLflow does not look at.
    optional = {*(data.id or ()), *data.time_columns, *data.where}
    if data.duplicates == "count":
        optional.add(data.target_column)
    columns = [
        ColSpec("string" if name in texts else AnyType(), name, required=name not in optional)
        for name in dict.fromkeys([*data.columns_named, *data.where])
    ]
    return Schema(columns)


def _output_type(column: "pd.Series[Any]") -> str:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    if pd.api.types.infer_dtype(column) in ("date", "period"):
        return "datetime"
    return _OUTPUT_TYPES.get(dtype.kind, "string")
