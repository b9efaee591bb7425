"""The settings that define the features: chosen from the history, and saved with the model."""

from __future__ import annotations

from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from manycast import Floats, Options, Panel, Task, first_and_last
from manycast_tabular.counts import plentiful_counts
from manycast_tabular.dates import DateField, has_trading_days, useful_fields
from manycast_tabular.declared import Declared
from manycast_tabular.groups import prices

Base = Literal["season", "trend", "recent", "overall", "ratio", "log", "log_season", "none"]
"""What a label is measured from: the last value at the same point of the season, that value
carried on by the series' drift, the recent mean or the mean of all history. `ratio` divides by the
recent level instead of subtracting it. `log` and `log_season` are `recent` and `season` for the
target's logarithm. `none` leaves the target as it is."""

_SHORTEST_WINDOW = 12
_LONGEST_WINDOW = 48
# A known column has events if it holds one value at least this share of the time.
_USUAL_SHARE = 0.5
_SMOOTHING = (0.5, 0.2, 0.05)
_FEWEST_POINTS, _FEWEST_SERIES = 200, 10
_YOUNGER = 0.9
_POINTS_TO_JUDGE = 50_000


class Layout(Options):
    """Everything that the features depend on, besides the data.

    A saved model has no word on features that came after it, so each of those is off by default.
    """

    horizon: PositiveInt
    season: PositiveInt
    window: PositiveInt
    """How many points make the recent mean."""
    long_seasons: tuple[PositiveInt, ...] = ()
    lags: PositiveInt = 6
    cycles: PositiveInt = 4
    """How many past seasons get features of their own."""
    dates: tuple[DateField, ...] = ()
    known: tuple[str, ...] = ()
    past: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    positive: tuple[str, ...] = ()
    """Known covariates, such as prices, whose changes are taken relative to their size."""
    declared: Declared = Declared(events=False, descriptors=False)
    """With every choice made."""
    usual: dict[str, float] = Field(default_factory=dict)
    """For each known column with events, its value when there is none."""
    week: tuple[PositiveInt, PositiveInt] | None = None
    """For a regression's events in daily or finer data: days in a week, and steps in a day."""
    smoothing: tuple[float, ...] = ()
    """The weights for exponentially smoothed levels, free of the season."""
    peaks: bool = False
    """Whether positive covariates are also set against their highest value so far."""
    long_run: bool = False
    """Whether each series' seasons are also measured as ratios, over all of its history."""
    sparse: bool = False
    """Whether it is for a large table of sparse counts, whose noisy changes are left out."""
    log_unit: float = 1.0
    """The usual error in logarithms. All series share it, so that they can share an effect."""
    priors: dict[Base, dict[str, tuple[float, float]]] = Field(default_factory=dict)
    """For logged bases: the sums that draw a series' slope on a covariate to all series' slope."""
    ages: bool = True
    """Whether a series' whole age is a feature, as in earlier fits, or only its youth."""
    largest: float = 1e6
    """Where a covariate is cut off."""

    @classmethod
    def choose(cls, history: Panel, task: Task, declared: Declared, rates: bool = False) -> Layout:
        """`rates` says that labels are ratios to the level."""
        length = int(np.quantile(history.lengths, 0.75)) if len(history) else 0
        season, standard = int(task.season(length)), declared.standard
        sparse = rates and standard and plentiful_counts(history)
        # Whole short seasons, so that 365 days become 364 and keep the weekday.
        longer = {
            max(round(cycle / season), 1) * season for cycle in task.seasons if cycle < length
        }
        # Among few series or points, these say little but the time, and a fit would follow it.
        enough = {
            "events": len(history.values) >= _FEWEST_POINTS,
            "descriptors": len(history) >= _FEWEST_SERIES and not sparse,
        }
        settled = {
            key: standard and enough[key] for key in enough if getattr(declared, key) is None
        }
        has_ages = bool(declared.events) or _is_staggered(history)
        fields = declared.calendar
        if standard and has_trading_days(history):
            fields = tuple(dict.fromkeys((*fields, "trading_days")))
        declared = declared.model_copy(update={**settled, "calendar": fields})
        usual = {name: _usual(history.known[name]) for name in history.known if declared.events}
        return cls(
            horizon=task.horizon,
            season=season,
            window=_window(season),
            long_seasons=tuple(sorted(longer - {season})),
            dates=useful_fields(history) if standard else (),
            known=tuple(sorted(history.known)),
            past=tuple(sorted(history.past)),
            static=tuple(sorted(history.static)),
            categorical=tuple(sorted(history.categories)),
            positive=prices(history),
            declared=declared,
            usual={name: value for name, value in sorted(usual.items()) if value is not None},
            smoothing=_SMOOTHING if standard and not sparse else (),
            long_run=rates and standard,
            sparse=sparse,
            peaks=standard,
            ages=has_ages,
            largest=1e15,
        )

    @property
    def memory(self) -> int:
        """How many points count as recent for a scale."""
        return max(self.cycles * self.season, self.lags)

    def numbers(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if name not in self.categorical]


def _is_staggered(history: Panel) -> bool:
    """Whether many series began at different times, so that an age is more than a date.

    A fit learns dates by heart, and then meets only later ones than it has seen.
    """
    sales = first_and_last(np.abs(history.values) > 0, history.offsets)[0]
    ages = (history.offsets[1:] - sales)[sales >= 0]
    if not history.shared or len(ages) < _FEWEST_SERIES:
        return len(ages) >= _FEWEST_SERIES
    return int(np.count_nonzero(ages < _YOUNGER * ages.max())) >= _FEWEST_SERIES


def _window(season: int) -> int:
    """Whole seasons, so that the season cancels out, unless one is too long to be recent."""
    if season > _LONGEST_WINDOW:
        return max(season // 4, _SHORTEST_WINDOW)
    return -(-_SHORTEST_WINDOW // season) * season


def _usual(column: Floats) -> float | None:
    """The value on ordinary days, if most are ordinary. -1 stands in for an empty cell."""
    sample = column
    if len(column) > _POINTS_TO_JUDGE:
        sample = column[np.random.default_rng(0).integers(len(column), size=_POINTS_TO_JUDGE)]
    values, counts = np.unique(np.nan_to_num(sample, nan=-1), return_counts=True)
    if len(values) < 2 or counts.max() < _USUAL_SHARE * len(sample):
        return None
    return float(values[counts.argmax()])
