"""`data.value`: the covariate that says what a unit of the target is worth."""

from dataclasses import replace

import numpy as np

from manycast.contract.forecast import Future
from manycast.contract.panel import Floats, Panel


def values_ahead(name: str | None, history: Panel, future: Future) -> Floats | None:
    """The value at each step after `history`, as (series, horizon).

    It is the last one seen by the origin, unless a known covariate gives one for the step itself.
    """
    if name is None:
        return None
    changing = {**history.known, **history.past}
    if name in history.static:
        latest = history.static[name]
    elif name in changing:
        age = replace(history, values=changing[name]).silence()
        seen, latest = np.isfinite(age), np.full(len(history), np.nan)
        latest[seen] = changing[name][history.offsets[1:][seen] - 1 - age[seen].astype(np.int64)]
    else:
        return None
    values = np.repeat(latest[:, None], future.horizon, axis=1)
    if name in future.known:
        values = np.where(np.isnan(future.known[name]), values, future.known[name])
    return values


def worth_of(name: str | None, history: Panel) -> Panel:
    """The target's size times its value, with 0 for what is unknown."""
    worth: Floats = np.abs(history.values)
    if name and name in history.static:
        worth *= history.spread_out(history.static[name])
    elif name:
        worth *= {**history.known, **history.past}[name]
    return replace(history, values=np.nan_to_num(worth))
