"""Least-squares reconciliation: the coherent forecast nearest to the base ones, within bounds.

The nearest point solves `C W C' m = C y`, where C holds a row for each thing that must add up
(Wickramasuriya, Athanasopoulos and Hyndman, 2019). Conjugate gradients need only products with C,
which is sparse, and with W, which is a diagonal plus a few columns; so no square matrix is formed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from manycast import Floats
from manycast_hierarchy.tree import Matrix

_TOLERANCE, _MOST_ITERATIONS, _MOST_ROUNDS = 1e-11, 3_000, 25
# Two totals of the same leaves may disagree, so neither can be taken as certain.
_LEAST_DOUBT = 1e-8


@dataclass(frozen=True, eq=False)
class Sums:
    """Base forecasts of `across @ leaves @ over`. NaN is no forecast."""

    mean: Floats
    deviation: Floats
    across: Matrix
    over: Matrix | None = None

    def of(self, leaves: Floats) -> Floats:
        return np.asarray(self.across @ (leaves if self.over is None else leaves @ self.over))

    def to_leaves(self, own: Floats) -> Floats:
        spread = self.across.T @ own
        return np.asarray(spread if self.over is None else spread @ self.over.T)


def project(
    leaves: Floats,
    deviation: Floats,
    sums: Sequence[Sums],
    factors: Floats | None,
    bounds: Floats,
) -> Floats:
    """Reconcile by least squares, and return the leaves' means as (leaf, step).

    `factors` has a row for each leaf and then each of `sums[0]`: two rows' product is the
    correlation of their errors. Other errors are taken as independent.
    """
    system, (low, high) = _System(leaves, deviation, sums, factors), bounds.T[..., None]
    held = np.zeros(leaves.shape, np.int8)
    # Hold the leaves that cross a bound at it, and free those that pull away, until none does.
    for _ in range(_MOST_ROUNDS):
        moved, push = system.solve(np.where(held < 0, low, np.where(held > 0, high, np.nan)))
        slack = 1e-9 * deviation
        crossing = (moved > high + slack).astype(np.int8) - (moved < low - slack)
        wanted = np.where(held * push > 0, held, np.where(held == 0, crossing, 0))
        if (wanted == held).all():
            break
        held = wanted.astype(np.int8)
    return np.where(held < 0, low, np.where(held > 0, high, moved.clip(low, high)))


class _System:
    def __init__(
        self, leaves: Floats, deviation: Floats, sums: Sequence[Sums], factors: Floats | None
    ) -> None:
        self.leaves, self.sums, self.factors = leaves, sums, factors
        self.deviations, self.scales = [deviation], list[Floats]()
        for one in sums:
            below = one.of(deviation**2)
            own = np.maximum(np.nan_to_num(one.deviation) ** 2, _LEAST_DOUBT * below)
            self.deviations.append(np.sqrt(own))
            self.scales.append(_inverse_root(np.where(np.isnan(one.mean), 0, own + below)))
        self.gaps = [np.nan_to_num(one.mean - one.of(leaves)) for one in sums]
        self.start = np.zeros(leaves.size + sum(gap.size for gap in self.gaps))

    def solve(self, fixed: Floats) -> tuple[Floats, Floats]:
        """The leaves, with those that are not NaN in `fixed` held there; and the force on each."""
        scales = [
            _inverse_root(np.where(np.isnan(fixed), 0, self.deviations[0] ** 2)),
            *self.scales,
        ]
        scale = _flat(scales)
        used = np.flatnonzero(scale)
        ends = np.cumsum([part.size for part in scales])[:-1]

        def forces(vector: Floats) -> list[Floats]:
            whole = np.zeros(len(scale))
            whole[used] = vector * scale[used]
            parts = np.split(whole, ends)
            return [part.reshape(like.shape) for part, like in zip(parts, scales, strict=True)]

        def product(vector: Floats) -> Floats:
            leaves, *others = self._shifts(forces(vector))
            gaps = [own - one.of(leaves) for one, own in zip(self.sums, others, strict=True)]
            return np.asarray(_flat([leaves, *gaps])[used] * scale[used])

        wanted = (_flat([np.nan_to_num(self.leaves - fixed), *self.gaps]) * scale)[used]
        operator = LinearOperator((len(used), len(used)), product, dtype=np.float64)
        found, _ = cg(operator, wanted, self.start[used], rtol=_TOLERANCE, maxiter=_MOST_ITERATIONS)
        self.start[:], self.start[used] = 0, found
        final = forces(found)
        return self.leaves - self._shifts(final)[0], final[0]

    def _shifts(self, forces: Sequence[Floats]) -> list[Floats]:
        """`W C' m`: how far these forces move the leaves, and each of the sums."""
        pulled = forces[0] - sum(map(Sums.to_leaves, self.sums, forces[1:]))
        scaled = [f * d for f, d in zip([pulled, *forces[1:]], self.deviations, strict=True)]
        if self.factors is not None:
            both = np.vstack(scaled[:2])
            shared = np.einsum("nk,nk->n", self.factors, self.factors)[:, None]
            both = (1 - shared) * both + self.factors @ (self.factors.T @ both)
            scaled[:2] = np.split(both, [len(self.leaves)])
        return [s * d for s, d in zip(scaled, self.deviations, strict=True)]


def _flat(parts: Sequence[Floats]) -> Floats:
    return np.concatenate([part.ravel() for part in parts])


def _inverse_root(variance: Floats) -> Floats:
    return np.asarray(np.where(variance > 0, variance, np.inf) ** -0.5)
