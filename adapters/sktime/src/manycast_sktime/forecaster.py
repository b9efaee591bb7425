"""manycast as an sktime forecaster."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import pandas as pd
from sktime.forecasting.base import BaseForecaster, ForecastingHorizon

from manycast import Ints, LoadedSpec, Run, Spec
from manycast_sktime.observations import Observations
from manycast_sktime.runs import Runs

_FRAMES = ["pd.DataFrame", "pd-multiindex", "pd_multiindex_hier"]


class ManycastForecaster(BaseForecaster):  # type: ignore[misc]
    """Backtest, fit and blend the models of a manycast spec.

    All series of a panel or a hierarchy go into one run, so global models learn across them. Each
    column of a multivariate `y` gets a run of its own.

    Parameters
    ----------
    spec : dict, str, path or None, default=None
        A manycast spec, or its YAML file. None asks for the default preset. A dict need not have a
        `horizon`. `y` and `X` replace the spec's table, and its `output` is not written. The
        columns of `X` are known covariates, unless the spec's `data` gives them another role.

    Attributes
    ----------
    run_ : manycast.Run or None
        The run that `fit` made, with its leaderboard, weights and notes. It is None if neither
        the spec nor `fit` gave a horizon, in which case the models are fitted by `predict`.

    Examples
    --------
    >>> import pandas as pd
    >>> from manycast_sktime import ManycastForecaster
    >>> y = pd.Series(range(24), pd.period_range("2023-01", periods=24, freq="M"), float)
    >>> forecaster = ManycastForecaster({"models": {"line": "drift"}}).fit(y, fh=[1, 3])
    >>> forecaster.predict().tolist()
    [24.0, 26.0]
    """

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "manycast",
        "maintainers": "manycast",
        "y_inner_mtype": _FRAMES,
        "X_inner_mtype": _FRAMES,
        "requires-fh-in-fit": False,
        "X-y-must-have-same-index": False,
        "capability:exogenous": True,
        "capability:categorical_in_X": True,
        "capability:missing_values": True,
        "capability:insample": False,
        "capability:pred_int": True,
        "capability:pred_int:insample": False,
        "capability:update": True,
    }

    def __init__(self, spec: Mapping[str, Any] | Spec | str | PathLike[str] | None = None) -> None:
        self.spec = spec
        super().__init__()

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> Self:
        self._target, self._covariates = y, X
        spec, data = _split(self.spec)
        observed = Observations.of(y, X, data)
        self._data = data
        self._runs = Runs.fit(spec, observed, None if fh is None else _ticks(fh, observed))
        return self

    @property
    def run_(self) -> Run | None:
        """The run that `fit` made."""
        return self._runs.first()

    def _predict(self, fh: ForecastingHorizon, X: pd.DataFrame | None) -> pd.DataFrame:
        mean = self._runs.forecast(_ticks(fh, self._runs.latest), X)
        return mean.set_axis(self._target.columns, axis=1)

    def _predict_quantiles(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None, alpha: list[float]
    ) -> pd.DataFrame:
        quantiles = self._runs.forecast(_ticks(fh, self._runs.latest), X, alpha)
        columns = pd.MultiIndex.from_product([self._target.columns, alpha])
        return quantiles.set_axis(columns, axis=1)

    def _update(
        self, y: pd.DataFrame, X: pd.DataFrame | None = None, update_params: bool = True
    ) -> Self:
        target = _joined(self._target, y.set_axis(self._target.columns, axis=1))
        covariates = self._covariates
        if covariates is not None and X is not None:
            covariates = _joined(covariates, X)
        observed, runs = Observations.of(target, covariates, self._data), self._runs
        if update_params:
            self._runs = Runs.fit(runs.spec, observed, None)
        else:
            self._runs = replace(runs, latest=observed)
        self._target, self._covariates = target, covariates
        return self

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return quick specs for sktime's checks: one model, and a blend with a backtest."""
        quick = {"executor": {"workers": 0}, "cache": False}
        both = {"use": "ensemble", "members": ["last", "line"]}
        blend = {"last": "naive", "line": "drift", "both": both}
        return [
            {"spec": {"models": {"line": "drift"}, "backtest": {"folds": 0}, **quick}},
            {"spec": {"horizon": 2, "models": blend, "backtest": {"folds": 1}, **quick}},
        ]


def _split(spec: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the spec's keys without `data` and `output`, and those of its `data`."""
    if spec is not None and not isinstance(spec, Mapping):
        spec = LoadedSpec.of(spec).spec.model_dump(exclude_unset=True)
    keys = deepcopy(dict(spec or {}))
    keys.pop("output", None)
    return keys, keys.pop("data", None) or {}


def _ticks(fh: ForecastingHorizon, observed: Observations) -> Ints:
    return observed.ticks(fh.to_pandas(), fh.is_relative)


def _joined(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Add newer rows. Where both have a time, the newer value replaces the older."""
    both = pd.concat([old, new.rename_axis(old.index.names)])
    return both[~both.index.duplicated(keep="last")]
