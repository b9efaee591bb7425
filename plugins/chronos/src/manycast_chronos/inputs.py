"""A panel's series and covariates, in the form that the networks take."""

from typing import Any

import numpy as np

from manycast import Floats, Future, Panel


def units(history: Panel, column: Floats) -> tuple[Floats, Floats]:
    """Return each series' mean and spread of a column, each as (series,).

    The network standardises too, but only after a cast to float32, which blurs a large level and
    lets one overflow spoil the whole batch.
    """
    centre = np.nan_to_num(history.mean(column))
    spread = np.sqrt(history.mean((column - history.spread_out(centre)) ** 2))
    return centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1)


def targets(history: Panel) -> list[Floats]:
    """Return each series' standardised values, as (length,)."""
    centre, unit = units(history, history.values)
    values = (history.values - history.spread_out(centre)) / history.spread_out(unit)
    return [values[history.span(row)] for row in range(len(history))]


def with_covariates(history: Panel, future: Future | None) -> list[dict[str, Any]]:
    """Return each series with its covariates, as Chronos-2 takes them.

    A known covariate stands on both sides of the origin. With no `future`, as in training, it is
    only named on the far side.
    """
    before: dict[str, Any] = {}
    ahead: dict[str, Any] = {name: [None] * len(history) for name in history.known}
    for name, column in {**history.known, **history.past}.items():
        planned = future.known.get(name) if future else None
        if name in history.categories:
            # The library takes text as labels, and encodes each by its series' mean.
            before[name] = column.astype(str)
            if planned is not None:
                ahead[name] = planned.astype(str)
            continue
        centre, unit = units(history, column)
        before[name] = (column - history.spread_out(centre)) / history.spread_out(unit)
        if planned is not None:
            ahead[name] = (planned - centre[:, None]) / unit[:, None]
    return [
        {
            "target": target,
            "past_covariates": {name: column[history.span(row)] for name, column in before.items()},
            "future_covariates": {name: column[row] for name, column in ahead.items()},
        }
        for row, target in enumerate(targets(history))
    ]
