"""How the errors of forecast differences add up.

A model says how large each step's error is, but not how they are related. On a random walk they
are independent and their sum grows; on a stationary series each undoes the last and it does not.
An ARMA(1, 1) process of the differences spans these and what lies between, so one is fitted to
each series and gives the correlations. The sizes stay the model's.
"""

import numpy as np

from manycast import Floats, Panel
from manycast_transforms.flat import divided

_AR, _MA = (
    grid.ravel()
    for grid in np.meshgrid(
        np.array([0, -0.6, -0.3, 0.2, 0.4, 0.55, 0.7, 0.8, 0.9, 0.98]),
        np.array([0, -1, -0.9, -0.8, -0.65, -0.5, -0.35, -0.2, 0.25, 0.5, 0.8]),
    )
)
# In units of deviance, for each coefficient that is not zero.
_PENALTY = 3.0
_MOST_POINTS, _FEWEST_TERMS, _CELLS_AT_ONCE = 240, 6, 50_000
_MOST_DRIFT = 0.1


def deviation_of_sums(own: Floats, history: Panel, changes: Floats) -> Floats:
    """From each step's deviation, as (series, term, chain), that of the sums over terms."""
    lag = own.shape[2]
    terms = min(max(_MOST_POINTS // lag, _FEWEST_TERMS), -(-int(history.lengths.max()) // lag))
    recent = history.last(terms * lag, changes - history.spread_out(history.mean(changes)))
    cells = len(recent) * lag * len(_AR)
    batches = np.array_split(recent, min(len(recent), cells // _CELLS_AT_ONCE + 1))
    fits = [_fit(batch.reshape(len(batch), terms, lag)) for batch in batches]
    ar, ma, shock = np.concatenate(fits).T[..., None]
    carried = ar + ma

    # Variances are in units of one shock's. What the model leaves unexplained at the first step,
    # beyond a shock, is doubt about the state that the past hands on.
    state = (divided(own[:, 0] ** 2, shock) - 1).clip(0, carried**2 / (1 - ar**2))
    # An error in the mean change is the same at every step.
    drift = np.minimum(((1 + ma) / (1 - ar)) ** 2 / history.observed[:, None], _MOST_DRIFT)
    total, with_state, weights = np.zeros((3, *state.shape))
    result = np.empty_like(own)
    for term in range(own.shape[1]):
        weight = own[:, term] / np.sqrt(state + 1 + drift)
        total = total + weight**2 * (state + 1) + 2 * weight * with_state
        with_state = ar * with_state + weight * (ar * state + carried)
        state, weights = ar**2 * state + carried**2, weights + weight
        result[:, term] = np.sqrt(np.maximum(total, 0) + drift * weights**2)
    return result


def _fit(chains: Floats) -> Floats:
    """Each series' two coefficients and shock variance, by exact likelihood over the grid."""
    carried = _AR + _MA
    shape = (len(chains), chains.shape[2], len(_AR))
    expected, doubt = np.zeros(shape), np.broadcast_to(carried**2 / (1 - _AR**2), shape)
    squares, logs = np.zeros((2, *shape))
    # A Kalman filter, which steps over missing values.
    for values in np.moveaxis(chains, 1, 0)[..., None]:
        seen = ~np.isnan(values)
        error, spread = (np.nan_to_num(values) - expected) * seen, 1 + doubt * seen
        gain = (_AR * doubt + carried) / spread * seen
        squares += error**2 / spread
        logs += np.log(spread)
        expected = _AR * expected + gain * error
        doubt = _AR**2 * doubt + carried**2 - gain**2 * spread
    count = np.maximum((~np.isnan(chains)).sum(axis=(1, 2)), 1)[:, None]
    shock = squares.sum(axis=1) / count
    deviance = count * np.log(np.maximum(shock, 1e-300)) + logs.sum(axis=1)
    best = (deviance + _PENALTY * (1.0 * (_AR != 0) + (_MA != 0))).argmin(axis=1)
    return np.column_stack([_AR[best], _MA[best], shock[np.arange(len(best)), best]])
