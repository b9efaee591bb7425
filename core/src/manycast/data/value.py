"""`data.value`: the covariate that says what a unit of the target is worth."""

from dataclasses import replace

import numpy as np

from manycast.contract.forecast import Future
from manycast.contract.panel import Floats, Panel, first_and_last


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
        _, last = first_and_last(~np.isnan(changing[name]), history.offsets)
        latest = np.append(changing[name], np.nan)[last]
    else:
        return None
    values = np.repeat(latest[:, None], future.horizon, axis=1)
    return np.where(np.isnan(plan := future.known.get(name, values)), values, plan)


def worth_of(name: str | None, history: Panel) -> Panel:
    """The target's size times its value, with 0 for what is unknown."""
    worth: Floats = np.abs(history.values)
    if name and name in history.static:
        worth *= history.spread_out(history.static[name])
    elif name:
        worth *= {**history.known, **history.past}[name]
    return replace(history, values=np.nan_to_num(worth))
