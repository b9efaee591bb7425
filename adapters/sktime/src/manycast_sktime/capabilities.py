"""What a configured sktime forecaster can do, read from its tags and those of its parts."""

import re
from typing import Literal

from sktime.forecasting.base import BaseForecaster

from manycast import Capabilities
from manycast_sktime.estimators import Estimator, parts

# sktime's `capability:multivariate` does not tell these from the many that loop over columns.
_JOINT = {"DynamicFactor", "VAR", "VARMAX", "VARReduce", "VECM"}
# Their tags say that they read covariates, but a step's own covariates never move its forecast.
_WITHOUT_KNOWN = {
    "DirectTabularRegressionForecaster",
    "DirectTimeSeriesRegressionForecaster",
    "DummyGlobalForecaster",
    "FhPlexForecaster",
    "MultioutputTabularRegressionForecaster",
    "MultioutputTimeSeriesRegressionForecaster",
    "RecursiveTabularRegressionForecaster",
    "RecursiveTimeSeriesRegressionForecaster",
    "TSB",
    "ThetaModularForecaster",
}
# Its tag says that it gives quantiles, but it mixes up their levels.
_WITHOUT_QUANTILES = {"BoxCoxBiasAdjustedForecaster"}
# manycast would centre a very high series, and a multiplicative season cannot take that.
_ANY_SCALE = {"ThetaForecaster"}
# These fail on some of pandas' frequencies, and have no use for dates.
_NUMBERED = {
    "ConditionalDeseasonalizer",
    "Deseasonalizer",
    "RecursiveReductionForecaster",
    "ThetaForecaster",
    "ThetaModularForecaster",
}
_SHORTEST = 6


def capabilities_of(estimator: Estimator) -> Capabilities:
    """Say what the forecaster does itself. manycast supplies the rest."""
    forecasters = [one for one in parts(estimator) if isinstance(one, BaseForecaster)]
    scope, names = _scope(forecasters), {type(one).__name__ for one in forecasters}
    needs = str([one.get_tag("python_dependencies") for one in forecasters])
    on_torch = "torch" in needs or "neural" in needs or "chronos" in needs
    # A blend claims covariates if any member does, and the other members would then lose them.
    known = all(map(_reads_known, forecasters))
    # `missing` stays off: AutoETS and the reductions have that tag, but fail on a gap.
    return Capabilities(
        scope=scope,
        together=scope == "global",
        slow=on_torch and scope != "local",
        runtime="torch" if on_torch else "",
        quantiles=estimator.get_tag("capability:pred_int") and not names & _WITHOUT_QUANTILES,
        any_scale=type(estimator).__name__ in _ANY_SCALE,
        known=known and scope != "joint",
        shortest=_SHORTEST,
    )


def takes_dates(estimator: Estimator) -> bool:
    """Whether the forecaster gets dates in its index. If not, it gets numbered steps."""
    names = {type(one).__name__ for one in parts(estimator)}
    reads_them = re.search("Prophet|DateTime|Holiday|PeakTime|SeasonalDummies", " ".join(names))
    return bool(reads_them or not names & _NUMBERED)


def _reads_known(forecaster: Estimator) -> bool:
    name = type(forecaster).__name__
    if name == "ARDL" and forecaster.order is None and not forecaster.auto_ardl:
        return False
    return bool(forecaster.get_tag("capability:exogenous")) and name not in _WITHOUT_KNOWN


def _scope(forecasters: list[Estimator]) -> Literal["local", "global", "joint"]:
    if any(type(one).__name__ in _JOINT for one in forecasters):
        return "joint"
    return "global" if any(map(_pools_series, forecasters)) else "local"


def _pools_series(forecaster: Estimator) -> bool:
    if pooling := forecaster.get_params(deep=False).get("pooling"):
        return pooling in ("global", "panel")
    # sktime's own wrappers take panels only to pass them on. A wrapped library learns from them.
    takes_panels = "multiindex" in str(forecaster.get_tag("y_inner_mtype"))
    wraps_a_library = forecaster.get_tag("python_dependencies") and not forecaster.is_composite()
    return bool(takes_panels and wraps_a_library)
