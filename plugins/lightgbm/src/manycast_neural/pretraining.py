"""Trains the weights that `pfn` ships with, on generated series alone.

Run `python -m manycast_neural.pretraining FILE.npz`. It takes about a quarter of an hour on a core.
"""

import argparse
from pathlib import Path

import numpy as np
from tqdm import trange

from manycast import thread_limit
from manycast_neural.inputs import Inputs, PriorInputs
from manycast_neural.network import Network
from manycast_neural.prior import draw
from manycast_neural.tracks import Rows, Tracks, spread_steps
from manycast_tabular.perceptron import Adam, Singles

_ORIGIN_WIDTHS, _STEP_WIDTHS = (192, 192), (96, 96, 96)
_BATCH, _STEPS_PER_ORIGIN = 512, 4
_RATE, _DECAY, _WARM_UP, _MOMENTUM = 2e-3, 0.15, 100, 0.95
# Batches mix the origins of many tables. One table is replaced every few steps.
_TABLES, _TABLE_POINTS, _TABLE_ORIGINS, _STEPS_PER_TABLE = 80, 25_000, 2_500, 7
# Real series never quite match the prior, so the network must not lean on any one feature.
_NOISE = 0.15


def pretrain(steps: int, seed: int = 0, tables: int = _TABLES) -> Network:
    """Train a new network for so many steps, holding so many generated tables at a time."""
    rng = np.random.default_rng(seed)
    pool = Inputs(*map(np.concatenate, zip(*(_table(rng) for _ in range(tables)), strict=True)))
    network = Network.new(pool, _ORIGIN_WIDTHS, _STEP_WIDTHS, rng)
    gradient, momentum, rates = (Network(network.shapes) for _ in range(3))
    noise = _NOISE * rng.standard_normal((10 * _BATCH, pool.origin.shape[1]), np.float32)
    # Muon moves the hidden layers' weights, and Adam the rest.
    hidden = range(0, len(network.arrays) - 2, 2)
    for index, rate in enumerate(rates.arrays):
        rate[:] = 0 if index in hidden else _RATE / 2
    adam = Adam(network.values, steps, _WARM_UP)
    for step in trange(steps, disable=None):
        if step % _STEPS_PER_TABLE == 0:
            start = step // _STEPS_PER_TABLE % tables * _TABLE_ORIGINS
            for held, new in zip(pool, _table(rng), strict=True):
                held[start : start + _TABLE_ORIGINS] = new
        batch = pool.take(rng.integers(len(pool.level), size=_BATCH))
        batch.origin[:] += noise[rng.integers(len(noise), size=_BATCH)]
        network.gradient(batch, 1, gradient)
        adam.step(gradient.values, rates.values, 0)
        pace = _RATE * min((step + 1) / _WARM_UP, 1.5 * (1 - step / steps), 1)
        momentum.values[:] = _MOMENTUM * momentum.values + gradient.values
        for index in hidden:
            weights = network.arrays[index]
            direction = _orthogonal(gradient.arrays[index] + _MOMENTUM * momentum.arrays[index])
            weights -= pace * (0.2 * max(weights.shape) ** 0.5 * direction + _DECAY * weights)
    return network


def _table(rng: np.random.Generator) -> Inputs:
    """The inputs at random origins of one generated table, late ones more often."""
    values, seasons, horizon = draw(rng, _TABLE_POINTS)
    room = values.shape[1] - horizon - 3
    time = 3 + (room * np.sqrt(rng.random(_TABLE_ORIGINS))).astype(np.int64)
    steps = spread_steps(_TABLE_ORIGINS, _STEPS_PER_ORIGIN, horizon, rng)
    rows = Rows(rng.integers(len(values), size=_TABLE_ORIGINS), time, steps)
    with np.errstate(all="ignore"):
        return PriorInputs(Tracks(values, seasons, horizon))(rows)


def _orthogonal(matrix: Singles) -> Singles:
    """Bring a matrix's singular values near 1, by the Newton-Schulz iteration of Muon."""
    if len(matrix) > matrix.shape[1]:
        return np.asarray(_orthogonal(matrix.T).T)
    matrix = matrix / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
    return np.asarray(matrix)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="where to write the weights")
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with thread_limit(1):
        pretrain(options.steps, options.seed).save(options.file, np.float16)
