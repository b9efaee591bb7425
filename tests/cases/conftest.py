import pytest

BLEND = {
    "ets": "statsforecast.AutoETS",
    "trees": "lightgbm",
    "blend": {"use": "ensemble", "members": ["ets", "trees"], "calibrate": True},
}
MODELS = {
    "seasonal_naive": "seasonal_naive",
    "ets": "statsforecast.AutoETS",
    "arima": {"use": "statsforecast.AutoARIMA", "max_p": 1, "max_q": 1, "max_P": 1, "max_Q": 1},
    "lightgbm": "lightgbm",
    "linear": "linear",
    "blend": BLEND,
}


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def model(request):
    """One seasonal model from each backend, and a blend of two backends."""
    return request.param
