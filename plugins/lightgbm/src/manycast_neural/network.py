"""The network: one perceptron reads the origin, and feeds another that reads each step.

The second gives a weight for each term, and the quantiles' distances from the weighted sum.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from manycast import Floats
from manycast_neural.inputs import Inputs
from manycast_tabular.perceptron import (
    Shapes,
    Singles,
    activations,
    backwards,
    randomise,
    read_arrays,
    shapes_of,
    views,
)

LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""The quantiles that a network gives."""
ORIGIN_ARRAYS = 6
"""How many of its arrays belong to the origin's perceptron, which has three layers."""

_LEVELS = np.array(LEVELS, np.float32)
# An untrained network gives a logistic distribution.
_START = 0.6 * np.log(_LEVELS / (1 - _LEVELS))
_SPREAD, _FIRST_TERM = len(LEVELS), len(LEVELS) + 1
# Many terms are alike, so full-sized steps on all of their weights would overshoot.
_TERM_GAIN = 0.25


class Network:
    """A network's weights, as one vector and as arrays that share its memory."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self.values = np.zeros(sum(map(prod, shapes)), np.float32)
        self.arrays = views(self.values, shapes)

    @classmethod
    def new(
        cls, inputs: Inputs, origin: tuple[int, int], step: Sequence[int], rng: np.random.Generator
    ) -> Network:
        """Start one at random for such inputs, with hidden layers of these widths."""
        network = cls(_shapes(inputs, origin, step))
        randomise(network.arrays, rng)
        return network

    @classmethod
    def load(cls, path: Path) -> Network:
        arrays = read_arrays(path)
        network = cls([array.shape for array in arrays])
        np.concatenate([array.ravel() for array in arrays], out=network.values)
        return network

    def save(self, path: Path, precision: type = np.float32) -> None:
        np.savez(path, *(array.astype(precision) for array in self.arrays))

    def widened(self, inputs: Inputs) -> Network:
        """Copy it for inputs with further columns at the end, which have no effect as yet."""
        first, second, _, *step, _ = (len(biases) for biases in self.arrays[1::2])
        wider = Network(_shapes(inputs, (first, second), step))
        for old, new in zip(self.arrays, wider.arrays, strict=True):
            new[tuple(map(slice, old.shape))] = old
        return wider

    def quantiles(self, inputs: Inputs) -> Floats:
        """Forecast the labels, as (origin, step, level)."""
        # In double precision, so that a row's result does not depend on the rows beside it.
        origin, step = inputs.origin.astype(np.float64), inputs.step.astype(np.float64)
        output = self._layers(origin, step)[1][-1].reshape(*step.shape[:2], -1)
        centre, _, distances = _read(output, inputs)
        return np.asarray(centre + distances)

    def gradient(self, inputs: Inputs, weights: Singles | float, into: Network) -> None:
        """Write `into` the gradient of the pinball loss, with a weight for each origin."""
        origin, step = self._layers(inputs.origin, inputs.step)
        labels, terms = inputs.labels[..., None], (inputs.origin_terms[:, None], inputs.step_terms)
        centre, spread, distances = _read(step[-1].reshape(*labels.shape[:2], -1), inputs)
        # Rows with a wide interval or large terms would otherwise drown the rest. Their weight
        # depends on the inputs alone, so each quantile stays where it belongs.
        width = np.abs(distances[..., -3:-2] - distances[..., 2:3]) / 2.6 + 0.02
        size = np.sqrt(sum(np.square(one).sum(axis=-1, keepdims=True) for one in terms))
        weight = np.reshape(weights, (-1, 1, 1)) * ~np.isnan(labels) / labels.shape[1]
        weight = (weight / (np.sqrt(width) + width / 20 + size / 50)).astype(np.float32)
        slope = ((centre + distances > labels) - _LEVELS) * weight
        of_centre = _TERM_GAIN * slope.sum(axis=-1, keepdims=True)
        of_spread = (slope * distances).sum(axis=-1, keepdims=True)
        slope = np.concatenate([slope * spread, of_spread, *(of_centre * t for t in terms)], -1)
        split, flat = ORIGIN_ARRAYS, slope.reshape(len(step[0]), -1)
        slope = backwards(step, flat, self.arrays[split:], into.arrays[split:])
        slope = slope.reshape(*labels.shape[:2], -1).sum(axis=1)
        backwards(origin, slope, self.arrays[:split], into.arrays[:split])

    def _layers(self, origin: Any, step: Any) -> tuple[list[Any], list[Any]]:
        first = activations(origin, self.arrays[:ORIGIN_ARRAYS])
        offset = first[-1].repeat(step.shape[1], axis=0)
        flat = step.reshape(len(offset), -1)
        return first, activations(flat, self.arrays[ORIGIN_ARRAYS:], offset)


def _shapes(inputs: Inputs, origin: tuple[int, int], step: Sequence[int]) -> Shapes:
    outputs = _FIRST_TERM + inputs.origin_terms.shape[-1] + inputs.step_terms.shape[-1]
    first = shapes_of([inputs.origin.shape[-1], *origin, step[0]])
    return first + shapes_of([inputs.step.shape[-1], *step, outputs])


def _read(output: Any, inputs: Inputs) -> tuple[Any, Any, Any]:
    """The weighted sum of the terms, the spread, and each quantile's distance from that sum."""
    split = _FIRST_TERM + inputs.origin_terms.shape[-1]
    total = output[..., _FIRST_TERM:split] @ inputs.origin_terms[..., None]
    total += np.einsum("ost,ost->os", output[..., split:], inputs.step_terms)[..., None]
    spread = np.exp(output[..., _SPREAD, None].clip(-6, 5))
    return _TERM_GAIN * total, spread, spread * (_START + output[..., :_SPREAD])
