"""A history as a model should read it, and the way back for that model's forecast."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from manycast import Floats, Forecast, Future, Ints, Panel, Task, normal_scores, with_paths_of
from manycast_auto.robust.arrays import Scale
from manycast_auto.robust.batch import Batch, Finding

_BATCH_POINTS = 200_000
# The members of a blend are handed the same panel, one after another.
_LATEST: WeakKeyDictionary[Panel, dict[object, Treatment]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Treatment:
    """The `Batch`es of a panel, joined again. Their fields are described there."""

    history: Panel
    future: Future
    scale: Scale
    effects: dict[tuple[str, str], Floats]
    variance: Floats
    ended: Floats
    other_level: Floats
    chance: Floats
    findings: Sequence[Finding]

    @classmethod
    def of(
        cls, history: Panel, future: Future, task: Task, fitted_to: int | None = None
    ) -> Treatment:
        """Treat each series by itself, so that no series' result depends on the others.

        `fitted_to` is the last tick that the model was fitted on, if that was earlier.
        """
        unseen = history.origins - (history.origins if fitted_to is None else fitted_to)
        since_fit = np.maximum(unseen, 0) // history.calendar.step
        plan = tuple((name, column.tobytes()) for name, column in future.known.items())
        key = future.horizon, task.horizon, task.seasons, since_fit.tobytes(), plan
        made = _LATEST.setdefault(history, {})
        if (found := made.get(key)) is None:
            found = cls._made(history, future, task, since_fit)
            # A fit's is kept, and that of the latest plan.
            _LATEST[history] = {**dict(list(made.items())[:1]), key: found}
        return found

    @classmethod
    def _made(cls, history: Panel, future: Future, task: Task, since_fit: Ints) -> Treatment:
        values, kept = history.values.copy(), history.lengths.copy()
        scale = Scale.of(np.ones((len(history), 1)))
        known = {name: plan.copy() for name, plan in future.known.items()}
        variance = np.zeros((len(history), future.horizon))
        ended, other_level, chance = np.zeros((3, len(history)))
        effects: dict[tuple[str, str], Floats] = {}
        findings: list[Finding] = []
        for rows, period in _batches(history, task.seasons):
            some = history.take(rows), future.take(rows)
            batch = Batch(*some, task, period, since_fit[rows]).treated()
            back = np.arange(-batch.values.shape[1], 0)
            inside = back >= -batch.kept[:, None]
            values[(history.offsets[rows + 1, None] + back)[inside]] = batch.values[inside]
            kept[rows], variance[rows], ended[rows] = batch.kept, batch.variance, batch.ended
            for name, column in vars(batch.scale).items():
                getattr(scale, name)[rows] = column
            other_level[rows], chance[rows] = batch.other_level, batch.chance
            for name, plan in batch.future.known.items():
                known[name][rows] = plan
            for key, effect in batch.effects.items():
                effects.setdefault(key, np.zeros(variance.shape))[rows] = effect
            findings += [one._replace(row=int(rows[one.row])) for one in batch.findings]
        history, future = replace(history, values=values).tail(kept), replace(future, known=known)
        return cls(history, future, scale, effects, variance, ended, other_level, chance, findings)

    def restored(self, forecast: Forecast, levels: Sequence[float]) -> Forecast:
        """Turn a forecast of the adjusted history into one of the series as they are."""
        for effect in self.effects.values():
            forecast = forecast.rescaled(*self.scale.affine(effect))
        other = forecast.rescaled(*self.scale.affine(self.other_level[:, None]))
        forecast = forecast.rescaled(1 - self.ended[:, None], np.zeros(1))
        if forecast.quantiles is None:
            return forecast
        bands, median = forecast.bands, forecast.median(levels)
        size = np.where(self.scale.is_log & (median > 0), median, self.scale.unit)
        added = (size * np.sqrt(self.variance))[..., None] * normal_scores(levels)
        wider = median[..., None] + np.sign(added) * np.hypot(bands - median[..., None], added)
        bands = np.where(added != 0, wider, bands)
        # The median stays, and the outer quantiles reach to the other level.
        chance = self.chance[:, None, None]
        bands = np.where(np.less(levels, chance), np.minimum(bands, other.bands), bands)
        bands = np.where(np.greater(levels, 1 - chance), np.maximum(bands, other.bands), bands)
        return with_paths_of(forecast, replace(forecast, quantiles=bands), levels)


def _batches(history: Panel, seasons: Sequence[int]) -> Iterator[tuple[Ints, int]]:
    """Series of like length, with the longest season that each has been through four times."""
    lengths, periods = history.lengths, np.full(len(history), seasons[0])
    for season in sorted(one for one in seasons[1:] if one % seasons[0] == 0):
        periods[lengths >= 4 * season] = season
    sizes = np.where(history.observed > 3, np.ceil(np.log2(lengths + 1) / 2), 0)
    for size, period in np.unique(np.column_stack([sizes, periods])[sizes > 0], axis=0):
        rows = np.flatnonzero((sizes == size) & (periods == period))
        for some in np.array_split(rows, min(lengths[rows].sum() // _BATCH_POINTS + 1, len(rows))):
            yield some, int(period)
