"""Training a network on a user's series."""

from collections.abc import Iterator

import numpy as np

from manycast import Floats
from manycast_neural.fitted import Reader
from manycast_neural.inputs import Inputs
from manycast_neural.network import Network
from manycast_neural.tracks import Rows, Tracks, spread_steps
from manycast_neural.windows import ALL, rolling, shifted
from manycast_tabular.perceptron import Adam, Singles

BATCH = 128
"""How many origins a batch has."""
_STEPS_PER_ORIGIN, _BATCHES_AT_ONCE, _WARM_UP = 6, 8, 10
_MOST_WEIGHT = 4
# The width of the noise on the origin's features, and on the steps'.
_NOISE = 0.5, 0.17


def train(
    network: Network,
    reader: Reader,
    steps: int,
    rate: float | Singles,
    decay: float | Singles,
    rng: np.random.Generator,
    noisy: bool = False,
) -> None:
    """Lower the pinball loss in place, for so many batches of origins drawn at random.

    `noisy` blurs the features, so that the network cannot tell dates by their exact covariates.
    """
    gradient, adam = Network(network.shapes), Adam(network.values, steps, _WARM_UP)
    noises: list[Singles] = []
    for inputs, weights in _batches(reader, steps, rng):
        if noisy and not noises:
            # Drawn once, since any row of it can blur any row of a batch.
            pairs = zip(inputs, _NOISE, strict=False)
            noises = [
                size * (rng.random((8 * BATCH, *one.shape[1:]), np.float32) - 0.5)
                for one, size in pairs
            ]
        for features, noise in zip(inputs, noises, strict=False):
            features += noise[rng.integers(7 * BATCH) :][:BATCH]
        network.gradient(inputs, weights, gradient)
        adam.step(gradient.values, rate, decay)


def _batches(
    reader: Reader, count: int, rng: np.random.Generator
) -> Iterator[tuple[Inputs, Singles]]:
    tracks = reader.tracks
    chances = _chances(tracks)
    if not count or not chances.any():
        return
    origins = rng.choice(len(chances), count * BATCH, p=chances / chances.sum())
    usual = rolling(np.abs(tracks.seen - shifted(tracks.y, tracks.periods[0])), ALL)[:, -1]
    for some in np.split(origins, range(0, len(origins), _BATCHES_AT_ONCE * BATCH)[1:]):
        series, time = np.divmod(some, tracks.length)
        each = min(_STEPS_PER_ORIGIN, tracks.horizon)
        inputs = reader(Rows(series, time, spread_steps(len(some), each, tracks.horizon, rng)))
        # Scores weigh a series' restless spells more than its calm ones, and so does training.
        weights = np.nan_to_num(np.sqrt(inputs.scale / usual[series]), nan=1, posinf=1)
        weights = np.minimum(weights / np.median(weights), _MOST_WEIGHT)
        for start in range(0, len(some), BATCH):
            yield inputs.take(slice(start, start + BATCH)), weights[start : start + BATCH]


def _chances(tracks: Tracks) -> Floats:
    """How likely each point is to be an origin, flattened.

    Recent ones are likelier, and a long series gets more than a short one but not in proportion.
    """
    lengths, age = (tracks.length - tracks.first)[:, None], np.arange(tracks.length)[::-1]
    usable = (age > 0) & (age < lengths - np.minimum(tracks.window + 3, lengths // 2))
    usable &= ~np.isnan(tracks.seen)
    return np.ravel(usable * np.exp(-np.minimum(age / lengths, 1)) / np.sqrt(lengths))
