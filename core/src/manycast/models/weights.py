"""Ways to learn an ensemble's weights from its members' out-of-sample forecasts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from manycast.contract.evaluators import Evaluator, Outcomes, Record
from manycast.contract.forecast import Forecast
from manycast.contract.panel import Bools, Floats, Ints
from manycast.models.influence import Bounded, errors_of
from manycast.models.metrics import SQL

Method = Literal["greedy", "pinball", "least_squares", "inverse_error"]

_GREEDY_ROUNDS = 20
_REWEIGHTINGS = 15
# A handful of weights is settled by far fewer points than a large backtest holds.
_MOST_POINTS = 50_000
# How many folds it takes for searched weights to count as much as the cautious ones.
_FOLDS_TO_TRUST = 6
# The share of its loss that a search can shave off one forecast by luck alone.
_LUCKY_GAIN = 0.15
# Cautious weights fall as this power of a member's loss: by half if it is 12% behind.
_STERNNESS = 6
# Weights of their own for steps or groups must cut the loss by this share on unseen forecasts.
_LEAST_GAIN = 0.005
# As shares of a series' level: an error that is only rounding, and one that begins to matter.
_ROUNDING, _SLIGHT = 1e-6, 0.01


@dataclass(frozen=True, eq=False)
class Evidence:
    """The rows of a record that can judge the members."""

    outcomes: Outcomes
    forecasts: Sequence[Forecast]
    metric: Evaluator

    @classmethod
    def of(cls, record: Record, members: Sequence[str], metric: Evaluator, seed: int) -> Evidence:
        whole = cls(record.outcomes, [record.forecasts[name] for name in members], metric)
        # Where a member fell back, its record shows the fallback's skill and not its own.
        fell_back = np.any([forecast.fell_back() for forecast in whole.forecasts], axis=0)
        rows = np.flatnonzero(~fell_back & ~np.isnan(record.outcomes.actual).all(axis=1))
        most = max(_MOST_POINTS // record.outcomes.actual.shape[1], 1)
        if len(rows) > most:
            rows = np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
        own = whole.take(rows)
        if not len(own):
            return own
        bounded = Bounded.of(own._with_exact_series(), own.forecasts, metric)
        own = cls(bounded.outcomes, [bounded.shrunk(one) for one in own.forecasts], metric)
        # Such as WAPE where nothing was sold.
        return replace(own, metric=SQL) if np.isnan(own.loss(np.ones(len(members)))) else own

    def _with_exact_series(self) -> Outcomes:
        """A series that repeats itself has no scale, yet shows which member makes no error.

        It is scaled by the worst member's error. So is any other, if none has a scale.
        """
        outcomes = self.outcomes
        level = np.nanmean(np.abs(outcomes.actual), axis=1)
        misses = [np.nanmean(np.abs(outcomes.actual - one.mean), axis=1) for one in self.forecasts]
        unscaled, exact = np.isnan(outcomes.scale), np.min(misses, axis=0) < _ROUNDING * level
        worst = np.nanmean(errors_of(outcomes, self.forecasts), axis=2).max(axis=0)
        scale = np.maximum(worst, _SLIGHT * level)
        given = unscaled & (exact | unscaled.all()) & (scale > 0)
        squared = np.where(given, scale**2, outcomes.squared_scale)
        scale = np.where(given, scale, outcomes.scale)
        return replace(outcomes, scale=scale, squared_scale=squared)

    def __len__(self) -> int:
        return len(self.outcomes.actual)

    def take(self, rows: Ints) -> Evidence:
        forecasts = [Forecast(one.mean[rows], one.bands[rows]) for one in self.forecasts]
        return Evidence(self.outcomes.take(rows), forecasts, self.metric)

    def only(self, points: Bools) -> Evidence:
        """With the other points, given as (row, step), unknown."""
        actual = np.where(points, self.outcomes.actual, np.nan)
        masked = replace(self, outcomes=replace(self.outcomes, actual=actual))
        return masked.take(np.flatnonzero(~np.isnan(actual).all(axis=1)))

    def loss(self, weights: Floats) -> float:
        return self.metric.score(self.outcomes, weighted(self.forecasts, weights))

    def trust(self, gain: float) -> float:
        """How far to follow a search that cut the loss by this share."""
        _, series = np.unique(self.outcomes.fold, return_counts=True)
        # The series of one fold share their shocks, so thousands count for only a few.
        folds = len(series) - 1 + (max(gain, 0) / _LUCKY_GAIN) ** 2 * float((series**0.25).sum())
        return folds / (folds + _FOLDS_TO_TRUST)


def weighted(forecasts: Sequence[Forecast], weights: Floats) -> Forecast:
    """`weights` has the members first, and then any shape that broadcasts to (series, step)."""
    shares = np.asarray(weights / weights.sum(axis=0))

    def blend(arrays: list[Floats], shares: Floats) -> Floats:
        # As departures from the first, so that members that agree give exactly their value.
        pairs = zip(shares[1:], arrays[1:], strict=True)
        return np.asarray(arrays[0] + sum(share * (other - arrays[0]) for share, other in pairs))

    return Forecast(
        blend([one.mean for one in forecasts], shares),
        blend([one.bands for one in forecasts], shares[..., None]),
    )


def learn(evidence: Evidence, method: Method, prior: Floats) -> Floats:
    """The method's weights, drawn towards the prior times inverse errors as evidence is thin.

    A search overfits a few folds. Inverse errors cannot see how members offset each other, but are
    steady, and unlike the prior alone they still shut out a member that is plainly bad.
    """
    alone = np.array([evidence.loss(choice) for choice in np.eye(len(prior))])
    if not np.isfinite(alone).all():
        return _shares(prior)
    if alone.min() <= 0:
        return _shares(np.asarray(alone == alone.min(), np.float64))
    cautious = _shares(prior * (alone.min() / alone) ** _STERNNESS)
    if method == "inverse_error":
        return cautious
    searched = _shares(SEARCHES[method](evidence))
    trust = evidence.trust(1 - evidence.loss(searched) / (evidence.loss(cautious) or 1))
    return trust * searched + (1 - trust) * cautious


def learn_apart(evidence: Evidence, cells: Ints, method: Method, prior: Floats) -> Floats | None:
    """Weights as (cell, member), given each point's cell; None unless the record supports them.

    It does if weights learned on either half of it beat one set of weights on the other half.
    """
    outcomes, count = evidence.outcomes, int(cells.max(initial=0)) + 1
    cells = np.broadcast_to(cells, outcomes.actual.shape)
    folds = np.unique(outcomes.fold)
    later = outcomes.fold > np.median(folds) if len(folds) > 1 else outcomes.series % 2 == 1
    if later.all() or not later.any():
        return None

    def fit(rows: Ints) -> tuple[Floats, Floats]:
        part = evidence.take(rows)
        shared = learn(part, method, prior)
        # A cell starts from the shared weights, but may revive a member that they shut out.
        start = 0.9 * shared + 0.1 * _shares(prior)
        own = (part.only(cells[rows] == cell) for cell in range(count))
        return shared, np.array([learn(one, method, start) if len(one) else shared for one in own])

    together = apart = 0.0
    for half in (later, ~later):
        (shared, each), rows = fit(np.flatnonzero(half)), np.flatnonzero(~half)
        together += evidence.take(rows).loss(shared)
        apart += evidence.take(rows).loss(np.moveaxis(each[cells[rows]], -1, 0))
    return fit(np.arange(len(evidence)))[1] if apart < (1 - _LEAST_GAIN) * together else None


def _shares(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum()
    return shares


def _greedy(evidence: Evidence) -> Floats:
    """Add, again and again, the member that most lowers the metric."""
    choices, picks = np.eye(len(evidence.forecasts)), np.zeros(len(evidence.forecasts))
    for _ in range(_GREEDY_ROUNDS):
        picks[np.argmin([evidence.loss(picks + choice) for choice in choices])] += 1
    return picks


def _least_squares(evidence: Evidence) -> Floats:
    errors = _scaled(evidence, [forecast.mean[..., None] for forecast in evidence.forecasts])
    return _on_simplex(errors[..., 0] @ errors[..., 0].T)


def _pinball(evidence: Evidence) -> Floats:
    """The least scaled pinball loss, by reweighted least squares."""
    errors = _scaled(evidence, [forecast.bands for forecast in evidence.forecasts])
    if not errors.size:
        return np.ones(len(errors))
    levels = np.tile(evidence.outcomes.levels, errors.shape[1])
    errors = errors.reshape(len(errors), -1)
    weights, least = np.full(len(errors), 1 / len(errors)), 0.02 * np.abs(errors).mean() + 1e-300
    for _ in range(_REWEIGHTINGS):
        error = weights @ errors
        # The loss is half the error's size, which a parabola bounds, plus a part that is linear.
        curvature = (errors / (4 * np.maximum(np.abs(error), least))) @ errors.T
        slope = errors @ (levels - 0.5)
        weights = _on_simplex(curvature + (slope + slope[:, None]) / 2)
    return weights


def _scaled(evidence: Evidence, forecasts: list[Floats]) -> Floats:
    """Errors on MASE's scale, as (member, point, level)."""
    outcomes = evidence.outcomes
    errors = (outcomes.actual[..., None] - np.array(forecasts)) / outcomes.scale[:, None, None]
    return np.asarray(errors[:, ~np.isnan(errors).any(axis=(0, 3))])


def _on_simplex(form: Floats) -> Floats:
    """The shares that minimise `w @ form @ w`, by moving weight from the worst to the best."""
    weights = np.full(len(form), 1 / len(form))
    for _ in range(100 * len(form)):
        gradient = form @ weights
        best, worst = gradient.argmin(), np.where(weights > 0, gradient, -np.inf).argmax()
        curvature = form[best, best] + form[worst, worst] - 2 * form[best, worst]
        gain = gradient[worst] - gradient[best]
        if gain <= 1e-12 * abs(gradient[best]):
            break
        moved = weights[worst] if gain >= curvature * weights[worst] else gain / curvature
        weights[best], weights[worst] = weights[best] + moved, weights[worst] - moved
    return weights


SEARCHES: dict[Method, Callable[[Evidence], Floats]] = {
    "greedy": _greedy,
    "pinball": _pinball,
    "least_squares": _least_squares,
}
