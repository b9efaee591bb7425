"""Multilayer perceptrons in NumPy: the two passes, and the optimiser.

A perceptron's `arrays` are each layer's weights, then its biases.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]
Shapes = Sequence[tuple[int, ...]]


def shapes_of(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """Return the shapes of the arrays of a perceptron whose layers have these widths."""
    return [shape for pair in pairwise(sizes) for shape in (pair, pair[1:])]


def views(flat: Singles, shapes: Shapes) -> list[Singles]:
    """Split a vector into arrays of these shapes, which share its memory."""
    parts = np.split(flat, np.cumsum([prod(shape) for shape in shapes[:-1]]))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def randomise(arrays: Sequence[Singles], rng: np.random.Generator) -> None:
    """Draw the weights in place, but for the last layer's, so that the output starts at zero."""
    for weights in arrays[:-2:2]:
        weights[:] = rng.normal(0, len(weights) ** -0.5, weights.shape)


def read_arrays(path: Path) -> list[Singles]:
    """Read the arrays that `np.savez` wrote, in their order."""
    with np.load(path) as saved:
        return [saved[f"arr_{index}"] for index in range(len(saved))]


def activations(inputs: Any, arrays: Sequence[Singles], offset: Any = None) -> list[Any]:
    """Return the inputs and each layer's output, as (row, width). `offset` adds to the first."""
    layers = [inputs]
    for weights, biases in zip(arrays[::2], arrays[1::2], strict=True):
        if len(layers) > 1:
            np.maximum(layers[-1], 0, out=layers[-1])
        layers.append(layers[-1] @ weights)
        layers[-1] += biases
        if offset is not None and len(layers) == 2:
            layers[1] += offset
    return layers


def backwards(
    layers: Sequence[Singles], slope: Singles, arrays: Sequence[Singles], into: Sequence[Singles]
) -> Singles:
    """Write the gradients `into`, given the loss' slope at the output. Return that at `offset`."""
    ones = np.ones(len(slope), np.float32)
    for layer in reversed(range(len(layers) - 1)):
        np.matmul(layers[layer].T, slope, out=into[2 * layer])
        np.matmul(ones, slope, out=into[2 * layer + 1])
        if layer:
            slope = slope @ arrays[2 * layer].T
            slope *= layers[layer] > 0
    return slope


class Adam:
    """Adam with decoupled weight decay, at a rate that warms up and then falls in a line to 0."""

    def __init__(self, values: Singles, steps: int, warm_up: int) -> None:
        self.values, self.steps, self.warm_up, self.taken = values, steps, warm_up, 0
        self.mean, self.square = np.zeros((2, len(values)), np.float32)

    def step(self, gradient: Singles, rate: float | Singles, decay: float | Singles) -> None:
        """Move the values in place. `rate` and `decay` are one number, or one for each value."""
        step = self.taken = self.taken + 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.01 * (gradient**2 - self.square)
        rate = rate * min(step / self.warm_up, 1) * (1 - step / (self.steps + 1))
        unbiased = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        self.values *= 1 - rate * decay
        self.values -= rate * unbiased * self.mean / (np.sqrt(self.square) + 1e-6)
