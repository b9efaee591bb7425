import pytest

from support import needs

# The tiny Bolt model cannot find a season of 5 in 40 points, so Chronos-2 takes the cases.
MODELS = [pytest.param("chronos", id="chronos", marks=needs("manycast_chronos"))]
COUNT_MODELS = [
    pytest.param(
        {"use": "chronos", "model": "amazon/chronos-bolt-tiny"},
        id="chronos",
        marks=needs("manycast_chronos"),
    ),
    pytest.param("chronos", id="chronos2", marks=[needs("manycast_chronos"), pytest.mark.slow]),
]
