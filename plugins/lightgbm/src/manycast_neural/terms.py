"""The terms that a network adds to the recent level, with weights of its own choosing.

Sums of them make the naive, seasonal naive, drift and moving-average forecasts, and much between.
"""

from typing import Any

import numpy as np

from manycast_neural.tracks import Rows, Tracks
from manycast_neural.windows import ALL
from manycast_tabular.perceptron import Singles


def terms_of(tracks: Tracks, rows: Rows) -> tuple[Singles, Singles]:
    """Return those of each origin, as (origin, term), and of each step, as (origin, step, term)."""
    now, window = rows.time, tracks.window
    y, level, short = (tracks.at(one, rows, now) for one in (tracks.y, tracks.level, tracks.short))
    widths = 2, 4, 8, max(window // 4, 1), 2 * window, 4 * window, 12 * window, ALL
    means = [y, *(tracks.mean(rows, width) for width in widths), tracks.at(tracks.y, rows, now - 2)]
    by_origin, by_step = [mean - level for mean in means], list[Singles]()
    nothing = np.zeros(rows.steps.shape, np.float32)
    # Per profile: its level then, less the level now; how far the latest values lie from it; its
    # seasonal swing at the target; and how its level moved over these steps.
    seasonal = []
    for profile in tracks.profiles:
        then = odd = odd_lately = nothing[:, 0]
        swing = move = nothing
        if profile:
            period, delay = profile.period, profile.delay
            whole = np.where(tracks.ages(rows) >= period, np.float32(0), np.nan)
            lag = rows.seasons_back(period, delay)
            then = tracks.at(profile.level, rows, now - period) - level + whole
            odd = y - tracks.at(profile.values, rows, now - period + delay) + then
            odd_lately = short - tracks.at(profile.short, rows, now - period) + then
            around = tracks.at(profile.level, rows, rows.targets - lag) + whole[:, None]
            swing = tracks.at(profile.values, rows, rows.targets - lag + delay) - around
            move = around - tracks.at(profile.level, rows, now[:, None] - lag)
        by_origin += [then, odd, odd_lately]
        by_step += [swing, move]
        seasonal.append((then, odd, swing))

    steps = rows.steps.astype(np.float32)
    # The level is a mean over a window, so it stands half a window behind the origin.
    reach = steps + (window - 1) / 2
    slopes: list[tuple[Any, Any]] = [
        (y - tracks.at(tracks.y, rows, now - 1), np.minimum(steps, 4)),
        ((y - tracks.at(tracks.y, rows, now - 3)) / 3, np.minimum(steps, 12)),
        (tracks.at(tracks.growth, rows, now) / window, steps),
        ((level - tracks.mean(rows, window, window)) / window, reach),
        ((level - tracks.mean(rows, window, 4 * window)) / (4 * window), reach),
        (tracks.at(tracks.drift, rows, now), reach),
    ]
    by_step += [slope[:, None] * ahead for slope, ahead in slopes]

    # A multiplicative season grows with the level, and with the latest value.
    height = height_of(tracks, rows)
    growths: list[tuple[Any, Any]] = [
        (-then / (height + then + 1e-9), swing) for then, _, swing in seasonal[1:3]
    ]
    growths.append((seasonal[1][1] / height, seasonal[1][2]))
    by_step += [growth.clip(-1, 1)[:, None] * swing for growth, swing in growths]
    return np.stack(by_origin, axis=-1), np.stack(by_step, axis=-1)


def height_of(tracks: Tracks, rows: Rows) -> Singles:
    """Return the level's distance above zero at each origin; NaN if a value has been negative."""
    height = tracks.at(tracks.level, rows, rows.time) - tracks.zero[rows.series]
    return np.where(tracks.never_negative[rows.series, rows.time] & (height > 0), height, np.nan)
