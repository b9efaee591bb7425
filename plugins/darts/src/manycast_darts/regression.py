"""The family of models that regress each step of the horizon on a window."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt

from manycast import Capabilities, Forecast, Panel, Task
from manycast_darts import regressors
from manycast_darts.windowed import SHORTEST, FittedEstimator, Windowed
from manycast_darts.windows import Batch, Layout, Origins, Windows
from manycast_darts.wrapper import Share, seed_of, time_series


class Regression(Windowed):
    """A Darts model that regresses each step of the horizon on a window of lags."""

    lags: PositiveInt | None = None
    """The window, for the target and covariates alike. By default about four seasons or two
    horizons, and less where there are too few windows to learn that many from."""
    max_windows: PositiveInt | None = None
    """How many windows to learn from, chosen at random. By default fewer the larger they are."""

    lags_option: ClassVar[str] = "lags"
    # Least squares passes through a handful of windows exactly, and then forecasts wildly.
    fewest_origins: ClassVar[int] = 7
    regressor: ClassVar[type[regressors.Regressor]]
    effort: ClassVar[float] = 6e7
    """The default bound on windows times features times steps."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            scope="global",
            runtime="lightgbm" if self.extra else "",
            known=True,
            past=True,
            static=True,
            missing=True,
            shortest=SHORTEST,
        )

    def suitable_lags(self, layout: Layout, history: Panel) -> int:
        """The longest window that leaves four rows for each feature."""
        for lags in range(layout.lags, 2, -1):
            before = max(lags, 2 * layout.season) + layout.horizon - 1
            if np.maximum(history.lengths - before, 0).sum() >= 4 * _features(layout, lags):
                return lags
        return 2

    def arguments(self, rows: int, task: Task) -> dict[str, Any]:
        """The regressor's own arguments, for this many rows."""
        return self.beyond(Regression) | {"n_jobs": task.threads}

    def learn(self, windows: Windows, origins: Origins, task: Task) -> FittedEstimator:
        layout, features = windows.layout, _features(windows.layout, windows.layout.lags)
        most = np.clip(min(self.effort / layout.horizon, 2e7) // features, 2000, 100_000)
        rows, ends = origins.sample(self.max_windows or int(most), seed_of(task))
        batch = windows.cut(rows, ends)
        whole = batch.observed.all(axis=1)
        # Filled-in targets are guesses, so they are learned from only where little else is left.
        if 0.5 <= whole.mean() < 1:
            batch = windows.cut(rows[whole], ends[whole])
        inputs = batch.target[:, : layout.lags]
        # Flat, straight or exactly periodic series give one window over again. CatBoost refuses it.
        if np.ptp(inputs, axis=0).max() < 1e-6:
            inputs[0] += 1e-3
        estimator = self.build(
            **_lags(layout),
            output_chunk_length=layout.horizon,
            random_state=seed_of(task),
            **self.arguments(len(batch), task),
        )
        target, covariates = _end_to_end(batch, layout)
        estimator.fit(target, **covariates, stride=layout.lags + layout.horizon)
        return _Learned(self.regressor.of(estimator.model), layout, task)

    def read(self, folder: Path, layout: Layout, task: Task) -> FittedEstimator:
        return _Learned(self.regressor.read(folder), layout, task)


def _features(layout: Layout, lags: int) -> int:
    known = len(layout.known) * (lags + layout.horizon)
    return lags * (1 + len(layout.past)) + known + len(layout.static)


def _past_names(layout: Layout) -> list[str]:
    return [str(place) for place in range(len(layout.past) + len(layout.static))]


def _lags(layout: Layout) -> dict[str, Any]:
    before = list(range(-layout.lags, 0))
    past = [before] * len(layout.past) + [[-1]] * len(layout.static)
    return {
        "lags": before,
        "lags_past_covariates": dict(zip(_past_names(layout), past, strict=True)) or None,
        "lags_future_covariates": [*before, *range(layout.horizon)] if layout.known else None,
    }


def _end_to_end(batch: Batch, layout: Layout) -> tuple[Any, dict[str, Any]]:
    """The windows as one series, which the library cuts again at a stride of one window.

    That lets each have its own scale, without the cost of an object per window. A series has only
    one row of static covariates, so they travel as past ones with a single lag.
    """
    covariates, points = {}, batch.target.size
    if names := _past_names(layout):
        past = np.zeros((*batch.target.shape, len(names)))
        past[:, : layout.lags, : len(layout.past)] = batch.past
        past[..., len(layout.past) :] = batch.static[:, None]
        covariates["past_covariates"] = time_series(past.reshape(points, -1), names)
    if layout.known:
        covariates["future_covariates"] = time_series(batch.known.reshape(points, -1))
    return time_series(batch.target.ravel()), covariates


@dataclass(frozen=True)
class _Learned:
    regressor: regressors.Regressor
    layout: Layout
    task: Task

    def forecast(self, batch: Batch, history: Panel) -> Forecast:
        from darts.utils.data.tabularization import create_lagged_training_data

        target, covariates = _end_to_end(batch, self.layout)
        features = create_lagged_training_data(
            target,
            output_chunk_length=self.layout.horizon,
            output_chunk_shift=0,
            **covariates,
            **_lags(self.layout),
            uses_static_covariates=False,
            stride=self.layout.lags + self.layout.horizon,
        )[0][..., 0]
        steps = self.regressor.predict(features, self.task.threads)
        return Forecast(steps.reshape(len(batch), -1) * batch.unit + batch.shift)

    def save(self, folder: Path) -> None:
        self.regressor.save(folder)

    def details(self) -> dict[str, JsonValue]:
        return {}


class LinearRegressionModel(Regression):
    """Ridge regression on lags and covariates."""

    fit_intercept: bool = True
    ridge: NonNegativeFloat = 1
    """The penalty on the coefficients. With 0, the lags of a smooth covariate can run wild."""

    regressor: ClassVar[type[regressors.Regressor]] = regressors.Linear
    effort: ClassVar[float] = np.inf

    def build(self, **arguments: Any) -> Any:
        from darts.models import SKLearnModel
        from sklearn.linear_model import Ridge

        if not arguments.pop("ridge"):
            return super().build(**arguments)
        del arguments["n_jobs"]
        penalised = Ridge(self.ridge, fit_intercept=arguments.pop("fit_intercept"))
        return SKLearnModel(model=penalised, **arguments)


class RandomForestModel(Regression):
    """A random forest on lags and covariates."""

    n_estimators: PositiveInt = 100
    max_depth: PositiveInt | None = None
    min_samples_leaf: PositiveInt | None = None
    """By default 3, or enough to keep a tree under about 500 leaves."""
    max_features: Share = 0.3
    """The share of features that each split chooses from."""

    regressor: ClassVar[type[regressors.Regressor]] = regressors.Forest
    effort: ClassVar[float] = 3e7

    def arguments(self, rows: int, task: Task) -> dict[str, Any]:
        leaf = self.min_samples_leaf or max(3, rows // 1000)
        return super().arguments(rows, task) | {"min_samples_leaf": leaf}


class _Boosted(Regression):
    n_estimators: PositiveInt = 100
    learning_rate: PositiveFloat = 0.07
    reg_lambda: NonNegativeFloat = 1

    extra: ClassVar[str] = "boosting"


class LightGBMModel(_Boosted):
    """LightGBM on lags and covariates, a model per step."""

    num_leaves: Annotated[int, Field(ge=2)] = 15
    max_depth: PositiveInt | None = None
    min_child_samples: PositiveInt | None = None
    """By default 20, or a tenth of the rows if that is less."""
    colsample_bytree: Share = 1
    reg_alpha: NonNegativeFloat = 0

    packages: ClassVar[tuple[str, ...]] = ("lightgbm",)
    regressor: ClassVar[type[regressors.Regressor]] = regressors.LightGbm

    def arguments(self, rows: int, task: Task) -> dict[str, Any]:
        return super().arguments(rows, task) | {
            "max_depth": self.max_depth or -1,
            "min_child_samples": self.min_child_samples or int(np.clip(rows // 10, 2, 20)),
            "max_bin": 63,
            "verbose": -1,
            # Otherwise it picks its method by a timing, and results vary from run to run.
            "force_col_wise": True,
            "deterministic": True,
        }


class XGBModel(_Boosted):
    """XGBoost on lags and covariates, a model per step."""

    max_depth: PositiveInt = 4
    min_child_weight: NonNegativeFloat = 3
    subsample: Share = 1
    colsample_bytree: Share = 1
    reg_alpha: NonNegativeFloat = 0

    packages: ClassVar[tuple[str, ...]] = ("xgboost",)
    regressor: ClassVar[type[regressors.Regressor]] = regressors.XgBoost

    def arguments(self, rows: int, task: Task) -> dict[str, Any]:
        return super().arguments(rows, task) | {"max_bin": 64}


class CatBoostModel(_Boosted):
    """CatBoost on lags and covariates, a model per step."""

    learning_rate: Share = 0.15
    max_depth: PositiveInt = 4

    packages: ClassVar[tuple[str, ...]] = ("catboost",)
    regressor: ClassVar[type[regressors.Regressor]] = regressors.CatBoost

    def arguments(self, rows: int, task: Task) -> dict[str, Any]:
        # It raises on a step whose targets are all equal, as in a panel of flat series.
        fixed = {"thread_count": task.threads, "border_count": 63, "allow_const_label": True}
        return self.beyond(Regression) | fixed
