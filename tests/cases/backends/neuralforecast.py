"""NeuralForecast's entries for the shared cases."""

import pytest

from support import needs

INSTALLED = needs("manycast_neuralforecast")
# A linear network, since the cases ask for close forecasts from a few dozen points.
LINEAR = {"use": "neuralforecast.NLinear", "learning_rate": 0.03, "max_steps": 60}
SMALL = {"use": "neuralforecast.NHITS", "mlp_units": [[32, 32]], "max_steps": 150}

MODELS = [pytest.param(LINEAR, id="neuralforecast", marks=INSTALLED)]
COUNT_MODELS = [pytest.param(SMALL, id="neuralforecast", marks=INSTALLED)]
