"""The factorisation of Yu, Rao and Dhillon (2016), by alternating minimisation.

With standardised series Y as (series, step), loadings F and factors X, it minimises

    |observed cells of Y - F X'|^2 + p (|F|^2 + |autoregression's errors|^2 + e |X|^2 + w |W|^2)

over F, X, the autoregression's weights W, and the level that is subtracted from each series.
In |F|^2, each series is weighted by the share of the steps that it has observed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from manycast import Floats, Options, ratio
from manycast_trmf.autoregression import Autoregression

FACTOR_RIDGE = 0.05
"""The objective's `e`, which the paper calls eta."""
_ROUNDS, _GRADIENT_STEPS, _TOLERANCE = 10, 15, 1e-5


class Settings(Options):
    """The options of `trmf` that define a factorisation, each with a value."""

    rank: PositiveInt
    lags: tuple[PositiveInt, ...]
    penalty: PositiveFloat
    lag_penalty: PositiveFloat
    cross_lags: bool


@dataclass(frozen=True)
class Factorisation:
    """Series as weighted sums of a few factors, and the autoregression of those."""

    centre: Floats
    unit: Floats
    """What standardises each series, both as (series, 1)."""
    loadings: Floats
    """As (series, factor)."""
    factors: Floats
    """As (step, factor)."""
    autoregression: Autoregression
    penalty: float
    """The objective's `p`."""

    @classmethod
    def of(cls, values: Floats, settings: Settings) -> Factorisation:
        """Factorise (series, step) values, in which NaN is a gap. It needs two steps or more."""
        series, steps = values.shape
        centre, unit = moments(values)
        known, gaps = _split((values - centre) / unit)
        observed = ~np.isnan(values)
        lags = np.array([lag for lag in settings.lags if 2 * lag <= steps] or [1])
        # These keep the settings' meaning at any size. The first is the largest singular value of
        # pure noise, and the second is one step's share of the largest that there can be.
        penalty = settings.penalty * (series**0.5 + steps**0.5)
        lag_penalty = settings.lag_penalty * (series / steps) ** 0.5

        loadings, factors = _principal_components(known, settings.rank)
        for _ in range(_ROUNDS):
            dynamics = Autoregression.fit(factors, lags, lag_penalty, settings.cross_lags)
            loadings, levels = _solve_loadings(known, gaps, factors, penalty)
            centre, known = centre + unit * levels, known - levels * observed
            factors = _solve_factors(known, gaps, loadings, dynamics, penalty, factors)
        dynamics = Autoregression.fit(factors, lags, lag_penalty, settings.cross_lags)
        return cls(centre, unit, loadings, factors, dynamics.stable(), penalty)

    def on(self, values: Floats) -> Factorisation:
        """Find the factors of other steps of these series, keeping the loadings and weights."""
        known, gaps = _split((values - self.centre) / self.unit)
        factors = _solve_factors(known, gaps, self.loadings, self.autoregression, self.penalty)
        return replace(self, factors=factors)

    def fitted(self) -> Floats:
        """Return the estimate of every cell, gaps included, as (series, step)."""
        return self._series(self.factors)

    def forecast(self, horizon: int) -> Floats:
        """Return the estimate of the next steps, as (series, horizon)."""
        return self._series(self.autoregression.forecast(self.factors, horizon))

    def _series(self, factors: Floats) -> Floats:
        return self.centre + self.unit * (self.loadings @ factors.T)


def moments(values: Floats) -> tuple[Floats, Floats]:
    """Return each row's mean, and its standard deviation or else 1, both as (series, 1)."""
    count = np.sum(~np.isnan(values), axis=1, keepdims=True)
    centre = ratio(np.nansum(values, axis=1, keepdims=True), count)
    deviation = np.sqrt(ratio(np.nansum((values - centre) ** 2, axis=1, keepdims=True), count))
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    return centre, np.where(varies[:, None], deviation, 1.0)


def _split(values: Floats) -> tuple[Floats, csr_array]:
    """The values with 0 in their gaps, and a sparse matrix that has 1 there."""
    return np.nan_to_num(values), csr_array(np.isnan(values), dtype=np.float64)


def _principal_components(values: Floats, rank: int) -> tuple[Floats, Floats]:
    """Loadings and factors of equal size, from the singular value decomposition."""
    left, sizes, right = np.linalg.svd(values, full_matrices=False)
    # Fixed signs make the result the same for any order of the series.
    weights = (np.sqrt(sizes) * np.where(right[:, -1] < 0, -1, 1))[:rank]
    return left[:, :rank] * weights, right[:rank].T * weights


def _grams(design: Floats, gaps: csr_array) -> Floats:
    """For each row of `gaps`, the Gram matrix of the rows of `design` that it has observed."""
    rank = design.shape[1]
    grams: Floats = (design.T @ design)[None]
    if not gaps.nnz:
        return grams
    products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    return grams - np.reshape(gaps @ products, (-1, rank, rank))


def _solve_loadings(
    known: Floats, gaps: csr_array, factors: Floats, penalty: float
) -> tuple[Floats, Floats]:
    """Each series' ridge regression on the factors: its loadings, and its intercept as (series, 1).

    A series with gaps needs the intercept, since its mean is that of only some of the steps.
    """
    design = np.column_stack([factors, np.ones(len(factors))])
    # The whole penalty would shrink a young series to its mean.
    shares = 1 - gaps.mean(axis=1)[:, None, None] if gaps.nnz else 1
    ridge = shares * np.diag([penalty] * factors.shape[1] + [0])
    # A little on everything, for a series with no value.
    grams = _grams(design, gaps) + ridge + 1e-6 * np.eye(len(design.T))
    solution = np.linalg.solve(grams, (known @ design)[..., None])[..., 0]
    return solution[:, :-1], solution[:, -1:]


def _solve_factors(
    known: Floats,
    gaps: csr_array,
    loadings: Floats,
    dynamics: Autoregression,
    penalty: float,
    start: Floats | None = None,
) -> Floats:
    """Minimise over the factors by conjugate gradients. Without a `start` it takes more steps."""
    shape, identity = (known.shape[1], loadings.shape[1]), np.eye(loadings.shape[1])
    grams = _grams(loadings, gaps.T) + penalty * FACTOR_RIDGE * identity
    # The preconditioner inverts each step's own block of the Hessian.
    own = identity + np.einsum("lij,lkj->ik", dynamics.weights, dynamics.weights)
    inverses = np.linalg.inv(grams + penalty * own)

    def by_step(blocks: Floats, flat: Floats) -> Floats:
        if len(blocks) == 1:
            return np.ravel(flat.reshape(shape) @ blocks[0])
        return np.ravel(blocks @ flat.reshape(*shape, 1))

    def hessian(flat: Floats) -> Floats:
        return by_step(grams, flat) + penalty * dynamics.gradient(flat.reshape(shape)).ravel()

    square = (shape[0] * shape[1],) * 2
    solution, _ = cg(
        LinearOperator(square, hessian, dtype=np.float64),
        np.ravel(known.T @ loadings),
        None if start is None else start.ravel(),
        rtol=_TOLERANCE,
        maxiter=_GRADIENT_STEPS * (3 if start is None else 1),
        M=LinearOperator(square, lambda flat: by_step(inverses, flat), dtype=np.float64),
    )
    return np.reshape(solution, shape)
