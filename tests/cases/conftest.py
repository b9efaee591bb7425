import runpy
from pathlib import Path

import pytest

BLEND = {
    "ets": "statsforecast.AutoETS",
    "trees": "lightgbm",
    "blend": {"use": "ensemble", "members": ["ets", "trees"], "calibrate": True},
}
MODELS = {
    "seasonal_naive": "seasonal_naive",
    "ets": "statsforecast.AutoETS",
    "lightgbm": "lightgbm",
    "linear": "linear",
    "blend": BLEND,
}
ARIMA = {"use": "statsforecast.AutoARIMA", "max_p": 1, "max_q": 1, "max_P": 1, "max_Q": 1}
# The optional backends each list their own, with the marks that skip them where absent.
OPTIONAL = [runpy.run_path(path) for path in sorted(Path(__file__).parent.glob("backends/*.py"))]


def listed(name):
    return [model for backend in OPTIONAL for model in backend[name]]


@pytest.fixture(
    params=[
        *(pytest.param(m, id=name) for name, m in MODELS.items()),
        pytest.param(ARIMA, id="arima", marks=pytest.mark.slow),
        *listed("MODELS"),
    ]
)
def model(request):
    """One seasonal model from each backend, and a blend of two backends."""
    return request.param


@pytest.fixture(
    params=[
        "mean",
        "statsforecast.AutoETS",
        "statsforecast.CrostonSBA",
        "lightgbm",
        "linear",
        pytest.param(BLEND | {"ets": "mean"}, id="blend"),
        *listed("COUNT_MODELS"),
    ]
)
def count_model(request):
    return request.param


@pytest.fixture
def slack(model):
    """Widens a tolerance for the one model that meets each series with no training on it."""
    return 1.5 if model == "chronos" else 1
