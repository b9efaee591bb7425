"""The futures of fitted ETS models. The library draws one path at a time, which is far slower."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manycast import Floats

Fit = Mapping[str, Any]
"""An AutoETS's `model_`, with no trend or an additive one."""


def simulate(fits: Sequence[Fit], shocks: Floats) -> Floats:
    """Paths shaped like the standard normal `shocks`: (horizon, fit, path)."""
    season = max(fit["m"] for fit in fits)
    states = np.array([_state(fit, season) for fit in fits]).T[..., None]
    alpha, beta, gamma, phi, sigma, relative, multiplied, level, slope = states[:9]
    seasonal = np.repeat(states[9:], shocks.shape[-1], axis=-1)
    paths = np.empty(shocks.shape)
    for step, shock in enumerate(shocks):
        base, effect = level + phi * slope, seasonal[step % season]
        expected = np.where(multiplied, base * effect, base + effect)
        share = sigma * shock
        error = np.where(relative, expected * share, share)
        paths[step] = expected + error
        # The library multiplies a season only where errors are relative.
        moved = np.where(multiplied, base * share, error)
        level, slope = base + alpha * moved, phi * slope + beta * moved
        effect += gamma * np.where(multiplied, effect * share, error)
    return paths


def _state(fit: Fit, season: int) -> list[float]:
    """Parameters, form and last state, with the seasonal effects in the order of their use."""
    error, trend, seasonal, damped = fit["components"]
    alpha, beta, gamma, phi = fit["par"][:4]
    last, sloped = fit["states"][-1], trend != "N"
    effects = np.zeros(season) if seasonal == "N" else last[1 + sloped :][:season][::-1]
    return [
        alpha,
        beta if sloped else 0,
        0 if seasonal == "N" else gamma,
        phi if damped == "D" else 1,
        np.sqrt(fit["sigma2"]),
        error == "M",
        seasonal == "M",
        last[0],
        last[1] if sloped else 0,
        *effects,
    ]
