"""The mean of short series that are often zero."""

import numpy as np
import pytest

from manycast import Panel
from support import run, table

intermittent = pytest.importorskip("manycast_chronos.intermittent")

BOLT = {"use": "chronos", "model": "amazon/chronos-bolt-tiny"}


@pytest.mark.parametrize("rate", [0.3, 0.7])
def test_it_is_near_the_rate_of_demand(rate):
    sales = np.random.default_rng(0).poisson(rate, (60, 10))
    forecast = run(table(dict(enumerate(sales)), "D"), BOLT).forecast
    assert forecast["mean"].mean() == pytest.approx(sales.mean(), rel=0.2)


def test_a_launch_is_not_drawn_down_to_the_zeros_before_it():
    sales = np.append(np.zeros(12), [9, 11, 10, 12, 9, 10, 11, 10])
    mean = np.full((1, 3), 10.0)
    assert (intermittent.shrunk_mean(mean, 0 * mean, Panel.of([sales])) == 10).all()
