"""Estimating many series: the posterior's mode, and draws from it by NUTS.

JAX compiles a function once for each shape of its arguments. Series are therefore padded to a few
lengths and sent in batches of one size, and the data is always an argument, never a constant.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, potential_energy

from manycast import Floats, Ints
from manycast_bayesian.density import Data, model, start_of
from manycast_bayesian.equations import Array, Equations
from manycast_bayesian.lbfgs import Objective, minimise
from manycast_bayesian.posterior import Convergence, Posterior, Sampling
from manycast_bayesian.series import Series

_BATCH = 16
# Bounds the memory of the optimiser.
_MOST_AT_ONCE = 1024
_ACCEPTANCE, _TREE_DEPTH = 0.9, 8
_NUDGE, _LEAST_CURVATURE = 1e-5, 1e-4
_KEPT_DRAWS = 250
# These hold for our functions alone. The first two keep XLA to one thread, and the last halves
# the time that it takes to compile.
_COMPILER_OPTIONS = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_use_fusion_emitters": False,
}


@dataclass(frozen=True)
class _Density:
    """The model as a function of one unconstrained vector."""

    equations: Equations
    shapes: tuple[tuple[str, tuple[int, ...]], ...]

    def potential(self, point: Array, data: Data) -> Array:
        return potential_energy(model, (self.equations, data), {}, self._sites(point))

    def values(self, point: Array, data: Data) -> Array:
        arguments = self.equations, data
        return constrain_fn(model, arguments, {}, self._sites(point), return_deterministic=True)

    def _sites(self, point: Array) -> dict[str, Array]:
        parts = jnp.split(point, np.cumsum([prod(shape) for _, shape in self.shapes])[:-1])
        pairs = zip(self.shapes, parts, strict=True)
        return {name: part.reshape(shape) for (name, shape), part in pairs}


def estimate(
    equations: Equations, series: Sequence[Series], sampling: Sampling | None, seed: int
) -> Iterator[tuple[Series, Posterior]]:
    """Yield each series with its posterior: the mode alone, or draws if `sampling` is given."""
    groups = defaultdict[tuple[int, ...], list[tuple[Series, Data]]](list)
    for one in series:
        padded = Data.of(one)
        groups[padded.regressors.shape].append((one, padded))
    for group in groups.values():
        for first in range(0, len(group), _MOST_AT_ONCE):
            some, data = zip(*group[first : first + _MOST_AT_ONCE], strict=True)
            # Both settings hold for this thread alone, and end with the block.
            with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
                posteriors = _of_one_shape(equations, some, data, sampling, seed)
            yield from zip(some, posteriors, strict=True)


def _of_one_shape(
    equations: Equations,
    series: Sequence[Series],
    data: Sequence[Data],
    sampling: Sampling | None,
    seed: int,
) -> list[Posterior]:
    starts = list(map(partial(start_of, equations), series, data))
    density = _Density(equations, tuple((name, one.shape) for name, one in starts[0].items()))
    stacked = Data(*map(np.stack, zip(*data, strict=True)))
    start = np.array([np.hstack(list(one.values())) for one in starts])
    objective = partial(_in_batches, _compiled(_gradients, density), stacked)
    modes = minimise(objective, start)
    values = partial(_in_batches, _compiled(_values, density), stacked)
    if sampling is None:
        found = values(modes, np.arange(len(series)))
        return [
            Posterior({name: array[row : row + 1] for name, array in found.items()})
            for row in range(len(series))
        ]
    posteriors = []
    for row, one in enumerate(series):
        rng = one.generator(seed, 0)
        # Chains that start apart let R-hat see whether they have met.
        apart = rng.uniform(-2, 2, (sampling.chains, modes.shape[1]))
        seeds = rng.integers(2**31, size=sampling.chains)
        axes = _axes(objective, modes[row], row)
        chains = _compiled(_chains, density, sampling)(data[row], modes[row], axes, apart, seeds)
        draws, divergent = map(np.asarray, chains)
        convergence = Convergence(
            r_hat=float(np.nan_to_num(split_gelman_rubin(draws), nan=np.inf).max()),
            effective_size=float(np.nan_to_num(effective_sample_size(draws)).min()),
            divergences=int(divergent.sum()),
            draws=divergent.size,
        )
        kept = rng.permutation(np.vstack(list(draws)))[:_KEPT_DRAWS]
        posteriors.append(Posterior(values(kept, np.full(len(kept), row)), convergence))
    return posteriors


def _axes(objective: Objective, mode: Floats, row: int) -> Floats:
    """The principal axes of the normal approximation at a mode, as columns a deviation long."""
    points = np.vstack([mode, mode + _NUDGE * np.eye(len(mode))])
    _, gradients = objective(points, np.full(len(points), row))
    hessian = np.nan_to_num(gradients[1:] - gradients[0]) / _NUDGE
    curvatures, directions = np.linalg.eigh(hessian)
    return np.asarray(directions / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE)))


def _in_batches(
    function: Callable[[Floats, Data], Array], data: Data, points: Floats, rows: Ints
) -> Array:
    """Apply a compiled function to each point, with the data at its row. Returns NumPy arrays."""
    count = len(rows)
    batches = np.resize(np.arange(count), (-(-count // _BATCH), _BATCH))
    results = [function(points[some], Data(*(x[rows[some]] for x in data))) for some in batches]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def _gradients(density: _Density, points: Array, data: Data) -> Array:
    return jax.vmap(jax.value_and_grad(density.potential))(points, data)


def _values(density: _Density, points: Array, data: Data) -> Array:
    return jax.vmap(density.values)(points, data)


def _chains(
    density: _Density,
    sampling: Sampling,
    data: Data,
    mode: Array,
    axes: Array,
    starts: Array,
    seeds: Array,
) -> Array:
    """The draws as (chain, draw, parameter), and which of them diverged.

    NUTS moves along `axes`, on which the posterior is nearly round. That spares it the long
    trajectories that warm-up would need before it had learned the parameters' scales.
    """
    begin, advance = hmc(lambda place: density.potential(mode + axes @ place, data), algo="NUTS")

    def step(state: Array, _: None) -> Array:
        state = advance(state)
        return state, (state.z, state.diverging)

    def chain(start: Array, seed: Array) -> Array:
        state = begin(
            start,
            sampling.warmup,
            step_size=0.1,
            target_accept_prob=_ACCEPTANCE,
            max_tree_depth=_TREE_DEPTH,
            rng_key=jax.random.key(seed),
        )
        places, divergent = jax.lax.scan(step, state, length=sampling.warmup + sampling.draws)[1]
        return mode + places[sampling.warmup :] @ axes.T, divergent[sampling.warmup :]

    return jax.vmap(chain)(starts, seeds)


@cache
def _compiled(function: Callable[..., Array], *settings: Hashable) -> Callable[..., Array]:
    """The function with its first arguments fixed. It is kept, and so is all that it compiles."""
    compiled: Callable[..., Array] = jax.jit(
        partial(function, *settings), compiler_options=_accepted_options()
    )
    return compiled


@cache
def _accepted_options() -> dict[str, int]:
    """XLA's options come and go between its releases, and it refuses one that it does not know."""
    accepted = {}
    for name, value in _COMPILER_OPTIONS.items():
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(jnp.negative, compiler_options={name: value})(1.0)
            accepted[name] = value
    return accepted
