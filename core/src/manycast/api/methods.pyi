from collections.abc import Mapping
from os import PathLike
from typing import Any, Literal

import pandas as pd

# A plugin's own types are given as Any, since core depends on no plugin.
class PluginMethods:
    @property
    def lead_time(self) -> pd.DataFrame | None:
        """Demand over the lead time, if the spec asks for it."""
    @property
    def overrides(self) -> pd.DataFrame | None:
        """Each of the spec's overrides, with its sum before and after."""
    @property
    def periods(self) -> pd.DataFrame | None:
        """Sums by month or by fiscal period, if the spec asks for them."""
    @property
    def scenarios(self) -> pd.DataFrame | None:
        """The forecast under each of the spec's scenarios."""
    def compare(self, earlier: Any) -> Any:
        """Say what changed since an earlier run, or the path of one."""
    def explain(
        self, data: object, series: Any = None, at: object = None, future: object = None
    ) -> Any:
        """Say which models and drivers make up one forecast."""
    def importance(
        self,
        data: object,
        series: Any = None,
        future: object = None,
        *,
        sample: int = 200,
        repeats: int = 2,
    ) -> Any:
        """Say which covariates matter."""
    def log_to_mlflow(
        self,
        tracking_uri: str | None = None,
        experiment: str | None = None,
        *,
        name: str | None = None,
        registered_model_name: str | None = None,
        input_example: pd.DataFrame | None = None,
        signature: bool = True,
    ) -> Any:
        """Log the run to MLflow, with a model that can be served. It needs the extra `mlflow`."""
    def monitor(
        self,
        data: object,
        forecast: pd.DataFrame | str | PathLike[str] | None = None,
        *,
        origin: object = None,
        false_alarms: float = 0.05,
    ) -> Any:
        """Compare the forecast with the actual values that have arrived since."""
    def plot(self, series: object = None, chart: str = "forecast") -> Any:
        """Return one of the report's charts, as a Plotly figure."""
    def to_html(self) -> str:
        """Return the headline, a chart and the leaderboard, as a notebook shows them."""
    def to_nixtla(
        self,
        table: object = None,
        *,
        point: Literal["mean", "median"] = "mean",
        totals: bool = True,
    ) -> Any:
        """Return the forecast, or another of the run's tables, in utilsforecast's layout."""
    def what_if(
        self, scenarios: Mapping[str, Any], data: object, future: object = None
    ) -> pd.DataFrame:
        """Forecast under other values of the known covariates."""
    def stamped(self, forecast: pd.DataFrame | None = None) -> Any:
        """Add `origin` and `run` to this forecast, or to one from `predict`, as its `table`."""
