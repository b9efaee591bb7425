"""Penalised regressions, in NumPy. Terms are (row, term), and each gives an intercept and slopes.

A penalty applies to the squares of the standardised slopes, and weighs about as much as that
many rows. With none, collinear terms share their effect and constant ones get no slope.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from manycast import Floats

Line = tuple[float, Floats]
Family = Literal["poisson", "negative_binomial", "gamma"]
Loss = Callable[[Floats], tuple[float, Floats, Floats]]
"""From each row's linear predictor: the total loss, and each row's gradient and curvature."""

LARGEST_LOG = 30.0
_REWEIGHTINGS = 4
# Errors beyond this many times the median one count linearly, as under Huber's loss.
_OUTLIER = 3.0
# Directions with less than this share of the greatest variance are single precision's rounding.
_COLLINEAR = 1e-10
_MOST_STEPS = 50
_DISPERSION_ROUNDS = 3


def ridge(terms: Floats, label: Floats, weight: Floats, penalty: float) -> Line:
    """Fit weighted ridge regression. `terms` is (row, term); `label` and `weight` are (row,)."""
    share = weight / weight.sum()
    centre, mean = share @ terms, float(share @ label)
    weighted = (terms - centre) * np.sqrt(share)[:, None]
    axes, variances = _axes(weighted.T @ weighted, centre)
    moments = axes.T @ (weighted.T @ ((label - mean) * np.sqrt(share)))
    slopes = axes @ (moments / (variances + penalty / len(label)))
    return mean - float(centre @ slopes), slopes


def robust_ridge(terms: Floats, label: Floats, penalty: float) -> Line:
    """Ridge regression that discounts rows with wild terms or errors, as a tiny scale gives."""
    trust = _trust(terms)
    intercept, slopes = ridge(terms, label, trust, penalty)
    for _ in range(_REWEIGHTINGS):
        error = np.abs(label - intercept - terms @ slopes)
        limit = max(_OUTLIER * float(np.median(error)), 1e-9)
        intercept, slopes = ridge(terms, label, trust * limit / np.maximum(error, limit), penalty)
    return intercept, slopes


def quantile(terms: Floats, label: Floats, level: float, penalty: float) -> Line:
    """Fit quantile regression by a primal-dual interior point method. Outliers count for less."""
    trust = _trust(terms)
    design = _Design.of(terms, trust)
    middle = float(np.quantile(label, level))
    unit = float(np.average(np.abs(label - middle), weights=trust))
    if not unit:
        return middle, np.zeros(terms.shape[1])
    x, y = design.matrix * trust[:, None], (label - middle) / unit * trust
    penalties = design.penalties(penalty * level * (1 - level))
    weights = np.zeros(x.shape[1])
    # Each row's error above and below the line, and how far its dual value is from either bound.
    miss = np.maximum([y, -y], 0) + 1
    room = np.repeat([[level], [1 - level]], len(y), axis=1)
    sides = np.array([[1.0], [-1.0]])
    for _ in range(_MOST_STEPS):
        gap = float((miss * room).mean())
        if gap < 1e-6 * level * (1 - level):
            break
        stiffness = 1 / (miss / room).sum(axis=0)
        system = _curvature(x, stiffness, penalties)
        error, imbalance = y - x @ weights, x.T @ (level - room[0]) - penalties * weights
        aim = np.zeros_like(miss)
        # Mehrotra's two passes: how far a step straight at the answer gets sets the second's aim.
        for _ in range(2):
            pull = error - aim[0] / room[0] + aim[1] / room[1]
            step = np.linalg.solve(system, x.T @ (stiffness * pull) + imbalance)
            room_step = -sides * stiffness * (pull - x @ step)
            miss_step = (aim - miss * room_step) / room - miss
            length = 0.99 / max(0.99, -(miss_step / miss).min(), -(room_step / room).min())
            reached = ((miss + length * miss_step) * (room + length * room_step)).mean()
            aim = reached**3 / gap**2 - length * miss_step * room_step
        weights += length * step
        miss, room = miss + length * miss_step, room + length * room_step
    intercept, slopes = design.line(weights * unit)
    return middle + intercept, slopes


def logistic(terms: Floats, label: Floats, penalty: float) -> Line:
    """Fit logistic regression: the log-odds that a 0/1 label is 1."""

    def loss(log_odds: Floats) -> tuple[float, Floats, Floats]:
        chance = 1 / (1 + np.exp(-log_odds))
        total = np.logaddexp(0, log_odds).sum() - label @ log_odds
        return total, chance - label, chance * (1 - chance)

    share = float(label.mean())
    if share in (0, 1):
        return (2 * share - 1) * LARGEST_LOG, np.zeros(terms.shape[1])
    design = _Design.of(terms, np.ones(len(label)))
    return design.line(_descend(design, loss, design.flat(np.log(share / (1 - share))), penalty))


def log_linear(
    terms: Floats, rate: Floats, exposure: Floats, family: Family, penalty: float
) -> Line:
    """Fit a GLM with a log link to a rate, where `rate * exposure` is of that family."""
    if not rate.any():
        return -LARGEST_LOG, np.zeros(terms.shape[1])
    design = _Design.of(terms, np.ones(len(rate)))
    # A gamma's relative error is the same at any size, so its exposure cancels out.
    mean = rate.mean() if family == "gamma" else np.average(rate, weights=exposure)
    weights, count = design.flat(np.log(mean)), rate * exposure
    if family != "negative_binomial":
        loss = _gamma(rate) if family == "gamma" else _counts(count, exposure, 0)
        return design.line(_descend(design, loss, weights, penalty))
    for _ in range(_DISPERSION_ROUNDS):
        excess = dispersion(count, exposure * np.exp(design.predictor(weights)))
        weights = _descend(design, _counts(count, exposure, excess), weights, penalty)
    return design.line(weights)


def dispersion(count: Floats, mean: Floats) -> float:
    """The `a` for which a variance of `mean + a * mean**2` fits the errors, by Pearson's test."""
    pearson = (count - mean) ** 2 / mean
    low, high = -20.0, 7.0
    for _ in range(20):
        middle = (low + high) / 2
        too_small = np.mean(pearson / (1 + np.exp(middle) * mean)) > 1
        low, high = (middle, high) if too_small else (low, middle)
    return float(np.exp(low))


def _counts(count: Floats, exposure: Floats, excess: float) -> Loss:
    """A negative binomial of that dispersion, which at 0 is a Poisson."""

    def loss(log_rate: Floats) -> tuple[float, Floats, Floats]:
        mean = exposure * np.exp(log_rate)
        cost = (count + 1 / excess) @ np.log1p(excess * mean) if excess else mean.sum()
        inflation = 1 + excess * mean
        curvature = mean * (1 + excess * count) / inflation**2
        return float(cost - count @ log_rate), (mean - count) / inflation, curvature

    return loss


def _gamma(rate: Floats) -> Loss:
    def loss(log_rate: Floats) -> tuple[float, Floats, Floats]:
        ratio = rate * np.exp(-log_rate)
        return float((ratio + log_rate).sum()), 1 - ratio, ratio

    return loss


@dataclass(frozen=True, eq=False)
class _Design:
    """A column of ones, then uncorrelated blends of the terms, so that no system is singular."""

    matrix: Floats
    centre: Floats
    axes: Floats
    """(term, blend)."""
    variances: Floats
    """Of the standardised terms, along each blend."""

    @classmethod
    def of(cls, terms: Floats, weight: Floats) -> _Design:
        share = weight / weight.sum()
        centre = share @ terms
        centred = terms - centre
        weighted = centred * np.sqrt(share)[:, None]
        axes, variances = _axes(weighted.T @ weighted, centre)
        axes = axes / np.sqrt(variances)
        return cls(np.column_stack([np.ones(len(terms)), centred @ axes]), centre, axes, variances)

    def flat(self, intercept: float) -> Floats:
        return np.append(intercept, np.zeros(len(self.variances)))

    def penalties(self, penalty: float) -> Floats:
        return np.append(0, penalty / self.variances)

    def predictor(self, weights: Floats) -> Floats:
        clipped: Floats = np.clip(self.matrix @ weights, -2 * LARGEST_LOG, 2 * LARGEST_LOG)
        return clipped

    def line(self, weights: Floats) -> Line:
        slopes = self.axes @ weights[1:]
        return float(weights[0] - self.centre @ slopes), slopes


def _descend(design: _Design, loss: Loss, weights: Floats, penalty: float) -> Floats:
    """Iteratively reweighted least squares, halving any step that would raise the loss."""
    total, gradient, curvature = loss(design.predictor(weights))
    # Relative to a row's weight, so that the units of the counts do not matter.
    penalties = design.penalties(penalty * curvature.mean())
    total += float(penalties @ weights**2) / 2
    enough = 1e-7 * curvature.sum()
    for _ in range(_MOST_STEPS):
        downhill = -design.matrix.T @ gradient - penalties * weights
        step = np.linalg.solve(_curvature(design.matrix, curvature, penalties), downhill)
        for length in 0.5 ** np.arange(30):
            tried = weights + length * step
            lower, gradient, curvature = loss(design.predictor(tried))
            lower += float(penalties @ tried**2) / 2
            if lower <= total:
                break
        else:
            break
        weights, total = tried, lower
        if step @ downhill < enough:
            break
    return weights


def _curvature(matrix: Floats, weight: Floats, penalties: Floats) -> Floats:
    weighted = matrix * np.sqrt(weight)[:, None]
    system: Floats = weighted.T @ weighted
    # Rows that are fitted perfectly lose their weight, and may take a whole direction with them.
    system[np.diag_indices_from(system)] += penalties + 1e-13 * np.trace(system)
    return system


def _axes(covariance: Floats, centre: Floats) -> tuple[Floats, Floats]:
    """The principal axes of the standardised terms, in the terms' units, and their variances."""
    deviation = np.sqrt(np.diag(covariance))
    # A term that varies only by single precision's rounding is a constant, and gets no slope.
    deviation = np.where(deviation > 1e-6 * np.maximum(np.abs(centre), 1e-3), deviation, np.inf)
    variances, axes = np.linalg.eigh(covariance / np.outer(deviation, deviation))
    real = variances > _COLLINEAR * variances.max(initial=0)
    return axes[:, real] / deviation[:, None], variances[real]


def _trust(terms: Floats) -> Floats:
    """A weight for each row, below 1 where its terms are wild."""
    distance = np.abs(terms - np.median(terms, axis=0))
    relative = distance / np.maximum(distance.mean(axis=0), 1e-12)
    leverage = relative.sum(axis=1) / max(terms.shape[1], 1)
    trust: Floats = 1 / np.maximum(leverage / _OUTLIER, 1) ** 2
    return trust
