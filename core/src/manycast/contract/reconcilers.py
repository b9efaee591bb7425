"""What a reconciler implements, and the tiers of series that it asks the engine to forecast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast.contract.evaluators import Record
from manycast.contract.forecast import Forecast, Future
from manycast.contract.models import Task
from manycast.contract.options import Options
from manycast.contract.panel import Bools, Floats, Panel

Arrays = Mapping[str, NDArray[Any]]
"""Numbers or text by name, which core can save."""


@dataclass(frozen=True, eq=False)
class Tier:
    """Series that get models of their own: the leaves, their totals, or sums over a period.

    Tiers are fitted apart, so that a total never passes for a peer of its parts.
    """

    history: Panel
    """The tier's series, up to the origin."""
    future: Future
    """The steps to forecast for those series."""
    keys: pd.DataFrame
    """The output's id columns, a row per series. Scores are split by a column `level`."""
    active: Bools
    """Which series appear in the result, as (series,)."""
    period: str = ""
    """For sums over time: the name of a step of `history.calendar`."""
    whole: slice | None = None
    """With `period`: the steps that lie wholly within the horizon. Only they are scored."""
    stretch: Floats | None = None
    """With `period`: each step's length over the one that `history` is scaled to, as (step,).
    Models and `history` leave it out; every forecast and outcome that a reconciler sees has it."""
    so_far: Floats | None = None
    """With `period`: how much of each series' first step has been observed."""
    modelled: bool = True
    """Whether the reconciler wants forecasts of it."""
    notes: Sequence[str] = ()
    """Sentences to add to the run's notes."""


class Reconciler(Options):
    """Makes forecasts add up. Its pydantic fields are its keys under `reconcile`.

    Implement `add_totals` and `reconcile`; or, to learn from errors or to sum over time, `tiers`,
    `learn` and `adjust`.
    """

    def add_totals(self, history: Panel, future: Future) -> tuple[Panel, Future]:
        """Return the same series followed by any totals. Their `keys` are the output's id columns.

        The leaves keep their covariates. The totals get only those in the returned panel, and each
        known one needs a row for every series in the returned future. If the panel has no known
        covariates, return `future` as it is.
        """
        raise NotImplementedError("a reconciler needs `add_totals` or `tiers`")

    def reconcile(self, forecast: Forecast, history: Panel, bounds: Floats) -> Forecast:
        """Make the forecast add up, with its leaves within `bounds`, given as (series, 2).

        The rows of `forecast` are the series of `history`: the leaves, and then the totals.
        """
        raise NotImplementedError("a reconciler needs `reconcile` or `adjust`")

    def tiers(self, history: Panel, future: Future, active: Bools, task: Task) -> Sequence[Tier]:
        """Return a tier for the leaves as given, one for their totals, and one for each period.

        It is called at every origin of a run, and must list the same series at each. The tier of
        totals may be empty.
        """
        both, ahead = self.add_totals(history, future)
        rows = np.arange(len(history), len(both))
        totals = both.take(rows)
        # `add_totals` may hand back the leaves' own future, which has no rows for the totals.
        ahead = Future(ahead.horizon, {name: ahead.known[name] for name in totals.known})
        return [
            Tier(history, future, both.keys.iloc[: len(history)], active),
            Tier(totals, ahead.take(rows), totals.keys, totals.observed > 0),
        ]

    def learn(self, tiers: Sequence[Tier], records: Sequence[Record | None], task: Task) -> Arrays:
        """Return arrays to save, from each tier's earlier forecasts named `base` and `reconciled`.

        `adjust` may later get them with other series, so name those by their `Panel.ids`.
        """
        return {}

    def adjust(
        self,
        tiers: Sequence[Tier],
        forecasts: Sequence[Forecast],
        bounds: Floats,
        learned: Arrays,
        task: Task,
    ) -> Sequence[Forecast]:
        """Make the tiers' forecasts add up, with the leaves within `bounds`, given as (leaf, 2).

        Forecasts have a row for every series of their tier, which is NaN if it has none. A period
        that the horizon does not finish stays NaN.
        """
        leaves, totals = tiers
        both, _ = self.add_totals(leaves.history, leaves.future)
        rows = np.flatnonzero(np.append(leaves.active, totals.active))
        limits = np.vstack([bounds, np.tile([-np.inf, np.inf], (len(totals.history), 1))])
        base = Forecast.stacked(forecasts).take(rows)
        coherent = self.reconcile(base, both.take(rows), limits[rows])
        whole = Forecast.assemble(len(both), task.horizon, [(rows, coherent)])
        return [whole.take(part) for part in np.split(np.arange(len(both)), [len(bounds)])]
