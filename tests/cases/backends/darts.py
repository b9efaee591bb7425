"""Darts' entries for the shared cases: one of each family, and the quickest by default."""

import pytest

from support import needs

INSTALLED = needs("manycast_darts")
TORCH = [needs("manycast_darts", "torch", "pytorch_lightning"), pytest.mark.slow]

MODELS = [
    pytest.param("darts.ExponentialSmoothing", id="darts", marks=INSTALLED),
    pytest.param(
        "darts.LinearRegressionModel", id="darts-linear", marks=[INSTALLED, pytest.mark.slow]
    ),
    pytest.param("darts.NHiTSModel", id="darts-nhits", marks=TORCH),
]
COUNT_MODELS = [
    pytest.param("darts.LinearRegressionModel", id="darts", marks=INSTALLED),
    pytest.param("darts.ExponentialSmoothing", id="darts-ets", marks=[INSTALLED, pytest.mark.slow]),
    pytest.param("darts.NHiTSModel", id="darts-nhits", marks=TORCH),
]
