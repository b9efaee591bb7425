"""The autoregression that the factors follow."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from manycast import Floats, Ints

# Weights between factors are many and mostly zero, so their penalty is this many times higher.
_CROSS_PENALTY = 5.0


@dataclass(frozen=True)
class Autoregression:
    """Predicts the factors at a step from those at earlier steps."""

    lags: Ints
    """Ascending, as (lag,)."""
    weights: Floats
    """As (lag, earlier factor, predicted factor)."""

    @classmethod
    def fit(cls, factors: Floats, lags: Ints, penalty: float, cross: bool) -> Autoregression:
        """Fit a ridge regression to (step, factor) values. `cross` lets one read the others."""
        rank, earlier, target = factors.shape[1], _lagged(factors, lags), factors[lags[-1] :]
        design = earlier.reshape(len(target), -1)
        gram, moments = design.T @ design, design.T @ target
        weights = np.zeros_like(moments)
        owner = np.tile(np.arange(rank), len(lags))
        if cross:
            inverse = np.linalg.inv(gram + _CROSS_PENALTY * penalty * np.eye(len(gram)))
            weights = inverse @ moments
        for factor in range(rank):
            own, identity = np.flatnonzero(owner == factor), np.eye(len(lags))
            if cross:
                # Woodbury's identity lowers the penalty on its own lags, with no second inverse.
                block = identity / ((_CROSS_PENALTY - 1) * penalty) - inverse[np.ix_(own, own)]
                weights[:, factor] += inverse[:, own] @ np.linalg.solve(block, weights[own, factor])
            else:
                block = gram[np.ix_(own, own)] + penalty * identity
                weights[own, factor] = np.linalg.solve(block, moments[own, factor])
        return cls(lags, weights.reshape(len(lags), rank, rank))

    def errors(self, factors: Floats) -> Floats:
        """Return the one-step errors of the steps that have all their lags, as (step, factor)."""
        earlier = _lagged(factors, self.lags)
        predicted = earlier.reshape(len(earlier), -1) @ self.weights.reshape(-1, factors.shape[1])
        return factors[self.lags[-1] :] - predicted

    def gradient(self, factors: Floats) -> Floats:
        """Return the gradient of half the sum of squared `errors`, shaped like `factors`."""
        errors, first = self.errors(factors), self.lags[-1]
        gradient = np.zeros_like(factors)
        gradient[first:] = errors
        for lag, weights in zip(self.lags, self.weights, strict=True):
            gradient[first - lag : -lag] -= errors @ weights.T
        return gradient

    def forecast(self, factors: Floats, horizon: int) -> Floats:
        """Continue (step, factor) values by feeding predictions back, as (horizon, factor)."""
        first, weights = self.lags[-1], self.weights.reshape(-1, factors.shape[1])
        path = np.vstack([factors[-first:], np.zeros((horizon, factors.shape[1]))])
        for step in range(first, len(path)):
            path[step] = path[step - self.lags].ravel() @ weights
        return path[first:]

    def stable(self) -> Autoregression:
        """Return it damped just enough that its forecasts do not grow exponentially.

        Growth is measured by running it, since the companion matrix can have thousands of rows.
        """
        first, steps = self.lags[-1], max(4 * int(self.lags[-1]), 100)
        path, growth = np.ones((first, self.weights.shape[1])), 0.0
        path[-1] = -1
        for _ in range(2):
            later = self.forecast(path, steps)[-first:]
            if not (size := np.abs(later).max()):
                return self
            growth, path = (size / np.abs(path).max()) ** (1 / steps), later / size
        return replace(self, weights=self.weights / max(growth, 1.0) ** self.lags[:, None, None])


def _lagged(factors: Floats, lags: Ints) -> Floats:
    """For each step that has all its lags, the factors at those, as (step, lag, factor)."""
    return factors[np.arange(lags[-1], len(factors))[:, None] - lags]
