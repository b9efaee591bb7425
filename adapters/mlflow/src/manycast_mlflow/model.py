"""The pyfunc model's loader. Logged models name this module, so it must not move."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any
from zoneinfo import available_timezones

import pandas as pd
from mlflow.exceptions import MlflowException

import manycast
from manycast import InputError, ModelError
from manycast_mlflow.labels import (
    Spellings,
    fragile_labels,
    refuse_emptied_ids,
    with_labels_restored,
)
from manycast_mlflow.signature import PARAMETERS


# MLflow's server tells a client the message of its own errors only.
class RequestError(MlflowException, InputError):  # type: ignore[misc]
    """The table or a parameter is wrong."""


class ForecastError(MlflowException, ModelError):  # type: ignore[misc]
    """A model failed on every series of the table."""


@dataclass(frozen=True)
class Forecaster:
    """A saved run as an MLflow pyfunc model."""

    run: manycast.Run

    def predict(
        self, model_input: pd.DataFrame, params: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Forecast from the history. Known covariates go in trailing rows with an empty target."""
        try:
            _refuse_other_than_table(model_input)
            refuse_emptied_ids(model_input, self.run)
            ids = self.run.spec.data.id or ()
            table = with_labels_restored(model_input, self._fragile_labels, ids)
            keys = self._zone_for(table) | self._keys(params or {})
            return _with_nulls(self.run.predict(table, progress=False, **keys))
        except InputError as error:
            raise RequestError.invalid_parameter_value(str(error)) from None
        except ModelError as error:
            raise ForecastError.invalid_parameter_value(str(error)) from None

    @cached_property
    def _fragile_labels(self) -> Mapping[str, Spellings]:
        return fragile_labels(self.run)

    def _zone_for(self, table: pd.DataFrame) -> dict[str, str]:
        """Times as text, in JSON or CSV, have lost the name of the zone that the run's had."""
        data, zone = self.run.spec.data, str(self.run.trained.calendar.zone)
        are_text = data.time_column in table.select_dtypes(["object", "string"])
        return {"timezone": zone} if are_text and zone in _named_zones() else {}

    def _keys(self, params: Mapping[str, Any]) -> dict[str, Any]:
        keys = {key: params[key] for key in PARAMETERS if params.get(key) not in (None, [])}
        if "extrapolate" in keys:
            keys["extrapolate"] = [*self.run.spec.data.extrapolate, *keys["extrapolate"]]
        return keys


def _with_nulls(forecast: pd.DataFrame) -> pd.DataFrame:
    """A total's missing ids as None. MLflow would write a text column's NaN, which is not JSON."""
    for name, column in forecast.items():
        if isinstance(column.dtype, pd.StringDtype) and column.hasnans:
            ids = [None if pd.isna(one) else one for one in column]
            forecast[name] = pd.Series(ids, forecast.index, dtype=object)
    return forecast


@cache
def _named_zones() -> set[str]:
    # Offsets in text are read as UTC, so that zone says nothing of a run's clock.
    return available_timezones() - {"UTC"}


def _refuse_other_than_table(table: object) -> None:
    # Given a path, `Run.predict` would read it, and a served model's callers must not.
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            "Give the history as a pandas table, or to a server as CSV, `dataframe_records` or "
            f"`dataframe_split`; got {type(table).__name__}."
        )
    for name, column in table.items():
        if column.dtype == object and not all(map(pd.api.types.is_hashable, column)):
            raise InputError(f"Column {name!r} has a list or an object in a cell. Give one value.")


def _load_pyfunc(data_path: str) -> Forecaster:
    """MLflow looks for a loader under this name."""
    return Forecaster(manycast.load(data_path))
