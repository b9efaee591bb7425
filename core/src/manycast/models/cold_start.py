"""Cold start: forecasts of series with no history, from the series that are most like them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from manycast.contract.forecast import TOO_SHORT, Forecast
from manycast.contract.models import Task
from manycast.contract.panel import Floats, Panel
from manycast.models.groups import labels_of

_FAR = 30


def from_peers(peers: Panel, history: Panel, task: Task) -> Forecast:
    """The distribution of the peers' recent values, for each series of `history`.

    One with no values takes only the peers that share its label, if a label tells sizes apart.
    """
    recent = replace(peers, known={}, past={}).tail(max(task.horizon, task.seasons[0]) + 1)
    recent = recent if recent.observed.any() else peers
    summaries = np.tile(_summary(recent, task), (len(history), 1))
    empty = np.flatnonzero(history.observed == 0)
    if len(empty) and (name := _telling_column(recent)):
        theirs, own = np.array(labels_of(recent, name)), np.array(labels_of(history, name))
        for label in set(own[empty]).intersection(theirs[recent.observed > 0]):
            alike = recent.take(np.flatnonzero(theirs == label))
            summaries[empty[own[empty] == label]] = _summary(alike, task)
    steps = np.repeat(summaries[:, None], task.horizon, axis=1)
    return Forecast(steps[..., 0], steps[..., 1:])


def _summary(panel: Panel, task: Task) -> Floats:
    values = panel.values[~np.isnan(panel.values)]
    return np.append(values.mean(), np.quantile(values, task.quantiles))


def _telling_column(peers: Panel) -> str | None:
    """The id or static label that explains most of the series' sizes, if it explains half."""
    sizes = pd.Series(peers.mean(np.abs(peers.values)))
    logs = sizes[sizes > 0].apply(np.log)
    left: dict[str | None, float] = {None: logs.var() / 2}
    for name in [*map(str, peers.keys), *(one for one in peers.static if one in peers.categories)]:
        groups = logs.groupby(np.array(labels_of(peers, name))[logs.index])
        if free := len(logs) - groups.ngroups:
            left[name] = ((logs - groups.transform("mean")) ** 2).sum() / free
    return min(left, key=left.__getitem__)


def near_peers(forecast: Forecast, peers: Forecast, history: Panel) -> Forecast:
    """Fail each series with no history that a model put at quite another scale than its peers."""
    if not len(empty := np.flatnonzero(history.observed == 0)):
        return forecast
    size = np.abs(forecast.mean[empty]).mean(axis=1)
    usual = np.abs(np.column_stack([peers.mean[empty, 0], peers.bands[empty, 0]]))
    far = (size > _FAR * usual.max(axis=1)) | (_FAR * size < usual.min(axis=1))
    failures = dict.fromkeys(empty[far & usual.any(axis=1)].tolist(), TOO_SHORT)
    return replace(forecast, failures=failures | dict(forecast.failures))
