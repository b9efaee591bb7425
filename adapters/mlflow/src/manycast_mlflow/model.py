"""The pyfunc model's loader. Logged models name this module, so it must not move."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

import manycast


@dataclass(frozen=True)
class Forecaster:
    """A saved run as an MLflow pyfunc model."""

    run: manycast.Run

    def predict(
        self, model_input: pd.DataFrame, params: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """From the history, with any known covariates in trailing rows whose target is empty."""
        # Given a path, `Run.predict` would read it, and a served model's callers must not.
        if not isinstance(model_input, pd.DataFrame):
            raise manycast.InputError(
                f"Give the history as a pandas table; got {type(model_input).__name__}."
            )
        return self.run.predict(model_input, progress=False)


def _load_pyfunc(data_path: str) -> Forecaster:
    return Forecaster(manycast.load(data_path))
