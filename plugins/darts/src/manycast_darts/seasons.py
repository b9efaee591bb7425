"""The shape of a season, for choosing defaults and for models that have no season of their own."""

import numpy as np

from manycast import Floats


def profiles(rows: Floats, season: int) -> tuple[Floats, Floats]:
    """Each row's additive season, and its strength from 0 (noise could explain it) to 1.

    A row is whole seasons, and may begin with NaN. The profile is already shrunk by its strength,
    and starts at the step after the row's last. With under two whole seasons it is zero.
    """
    blocks = rows.reshape(len(rows), -1, season)
    whole = ~np.isnan(blocks[..., 0])
    count = whole.sum(axis=1)
    blocks = np.where(whole[..., None], blocks, 0)
    levels = blocks.mean(axis=2)
    spare = np.maximum(count - 1, 1)
    # A trend would otherwise pass for a sawtooth season.
    slope = (levels[:, -1] - levels[np.arange(len(rows)), -count]) / (spare * season)
    ramp = slope[:, None, None] * (np.arange(season) - (season - 1) / 2)
    shapes = (blocks - levels[..., None] - ramp) * whole[..., None]
    profile = shapes.sum(axis=1) / np.maximum(count, 1)[:, None]
    signal = count * (profile**2).sum(axis=1)
    noise = np.maximum((shapes**2).sum(axis=(1, 2)) - signal, 0) / spare
    found = (count > 1) & (signal > noise)
    strength = np.where(found, 1 - noise / np.where(found, signal, 1), 0)
    return profile * strength[:, None], strength


def whole_seasons(values: Floats, season: int) -> Floats:
    """The last points of a series that make whole seasons."""
    return values[len(values) % season :]


def is_seasonal(values: Floats, season: int) -> bool:
    """Whether the season is twice what noise alone would give."""
    return season > 1 and profiles(whole_seasons(values, season)[None], season)[1][0] > 0.5


def seasonal_part(values: Floats, season: int, horizon: int) -> Floats:
    """One series' additive season, over its history and then the horizon."""
    profile: Floats = profiles(whole_seasons(values, season)[None], season)[0][0]
    return profile[np.arange(-len(values), horizon) % season]


def is_multiplicative(values: Floats, season: int) -> bool:
    """Whether a positive series is fitted better by a season in proportion to its level."""
    if values.min() <= 0:
        return False
    blocks = whole_seasons(values, season).reshape(-1, season)
    levels = blocks.mean(axis=1, keepdims=True)
    added = blocks - levels - (blocks - levels).mean(axis=0)
    multiplied = blocks - levels * (blocks / levels).mean(axis=0)
    return bool((multiplied**2).sum() < 0.95 * (added**2).sum())
