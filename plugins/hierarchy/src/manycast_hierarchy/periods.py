"""Sums over calendar periods. A period counts only once it is complete."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from manycast import Calendar, Floats, Future, InputError, Ints, Panel, Tier
from manycast_hierarchy.dense import LARGEST_ESTIMATE, agreed, average, chunks, panel_like
from manycast_hierarchy.totals import Rule, sizes_of
from manycast_hierarchy.tree import Matrix, Tree

Name = Literal["hour", "day", "week", "month", "quarter", "year"]
FEWEST_PERIODS = 8
"""With fewer, a series' forecast by period is not used."""

_HOUR = 3_600_000_000
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_FEWEST_DAYS = {"day": 1, "week": 7, "month": 28, "quarter": 89, "year": 365}
_USUAL_DAYS = _FEWEST_DAYS | {"month": 30, "quarter": 91}


@dataclass(frozen=True)
class Period:
    """A calendar period, such as the week or month, that steps are summed over."""

    name: Name
    fine: Calendar
    first_weekday: int
    """From Monday, which is 0."""
    first_month: int
    """From January, which is 0."""

    def __post_init__(self) -> None:
        if self.fine.unit in ("hours", "period"):
            raise InputError(
                f"reconcile.temporal: it needs even steps, and the data is {self.fine.describe()}. "
                "The key `periods` sums such a forecast by month."
            )
        if self.fewest_steps() < 2:
            raise InputError(
                f"reconcile.temporal: the data is {self.fine.describe()}, and a {self.name} is not "
                "a whole number of such steps, two or more. Name another period. The key `periods` "
                "sums weeks to months."
            )

    @property
    def calendar(self) -> Calendar:
        if self.name == "hour":
            return replace(self.fine, step=_HOUR)
        if self.name in _MONTHS:
            return Calendar("month", _MONTHS[self.name], zone=self.fine.zone)
        return Calendar("day", _FEWEST_DAYS[self.name], zone=self.fine.zone)

    def fewest_steps(self) -> int:
        """The steps of the data in the shortest such period; 0 if they do not fit into it."""
        unit, step, days = self.fine.unit, self.fine.step, _FEWEST_DAYS.get(self.name, 0)
        if unit == "month":
            months = _MONTHS.get(self.name, 0)
            return 0 if months % step else months // step
        if unit == "day":
            working = self.fine.weekdays.count("1")
            return 0 if step > 1 else days if working == 7 else days // 7 * working
        if unit == "integer" or (24 * _HOUR if days else _HOUR) % step:
            return 0
        # The clocks may go forward in it.
        return -(-(24 * days - 1 if days else 1) * _HOUR // step)

    def usual_steps(self) -> float:
        days = _USUAL_DAYS.get(self.name, 0)
        if self.fine.unit == "month" or not days:
            return self.fewest_steps()
        if self.fine.unit == "day":
            return days * self.fine.weekdays.count("1") / 7
        return days * 24 * _HOUR / self.fine.step

    def starts(self, ticks: Ints) -> Ints:
        """The period that each of the data's ticks lies in, as a tick of `calendar`."""
        local = self.fine.local_times(ticks)
        if self.name == "hour":
            return ticks - local.astype("M8[us]").astype(np.int64) % _HOUR
        if self.name in _MONTHS:
            months = local.astype("M8[M]").astype(np.int64)
            return months - (months - self.first_month) % _MONTHS[self.name]
        days = local.astype("M8[D]").astype(np.int64)
        # Day 0 was a Thursday.
        return days - (days + 3 - self.first_weekday) % _FEWEST_DAYS[self.name]

    def numbers(self, origin: int, steps: Ints) -> Ints:
        """The period of each step from the origin. Period 0 is that of step 1."""
        starts = self.starts(origin + np.append(1, steps) * self.fine.step)
        return np.asarray((starts[1:] - starts[0]) // self.calendar.step)

    def ahead(self, origin: int, horizon: int) -> Ahead:
        numbers = self.numbers(origin, np.arange(horizon + 2))
        most = (horizon - 1) // self.fewest_steps() + 1
        return Ahead(numbers[1:-1], int(numbers[-1]), bool(numbers[0] == 0), most)


@dataclass(frozen=True, eq=False)
class Ahead:
    """How the horizon's steps fall into periods."""

    numbers: Ints
    finished: int
    """How many periods end within the horizon."""
    begun: bool
    """Whether the first began before the origin."""
    most: int
    """How many could end within a horizon of this length, from any origin."""

    @property
    def whole(self) -> slice:
        return slice(min(int(self.begun), self.finished), self.finished)

    @property
    def summing(self) -> Matrix:
        """Steps by periods, for those that end within the horizon."""
        return _membership(np.where(self.numbers < self.finished, self.numbers, -1), self.most)


def period_tier(
    period: Period, tree: Tree, parts: Sequence[Tier], rules: Mapping[str, Rule], wanted: bool
) -> Tier:
    """The leaves' and totals' sums over complete periods. `parts` are their two tiers.

    Sums are scaled to a period of usual length, or a model would take February for a slump.
    """
    leaves, horizon = parts[0], parts[0].future.horizon
    origin, width = int(leaves.history.origins[0]), int(leaves.history.lengths.max())
    numbers, ahead = period.numbers(origin, np.arange(-width, 1)), period.ahead(origin, horizon)
    # The period of the step before the data is not complete, and nor is period 0.
    count = max(-int(numbers[0]) - 1, 0)
    complete = _membership(np.where(numbers[1:] < 0, numbers[1:] + count, -1), count)
    elapsed = int((numbers[1:] == 0).sum())
    current = _membership(np.append(np.zeros(elapsed, np.int64), ahead.numbers), ahead.most)

    def stretch(summing: Matrix) -> Floats:
        return np.asarray(np.maximum(summing.sum(axis=0), 1) / period.usual_steps())

    def combined(name: str, cells: Floats, summing: Matrix) -> Floats:
        weight, cells = ~np.isnan(cells) @ summing, np.nan_to_num(cells)
        if name in leaves.history.categories:
            return agreed(cells @ summing, cells**2 @ summing, weight)
        if rules.get(name) == "sum":
            weight = weight / period.usual_steps()
        return average(cells @ summing, weight)

    values, covariates, known = [], list[dict[str, Floats]](), list[dict[str, Floats]]()
    for tier in parts:
        for rows, part in chunks(tier.history, width):
            values.append(_sums(part, width, complete) / stretch(complete))
            columns = {**part.known, **part.past}.items()
            covariates.append({k: combined(k, part.last(width, c), complete) for k, c in columns})
            known.append(
                {
                    name: combined(
                        name,
                        np.hstack([part.last(elapsed, part.known[name]), cells[rows]]),
                        current,
                    )
                    for name, cells in tier.future.known.items()
                }
            )

    first = period.starts(np.array([origin + period.fine.step]))[0]
    like = replace(
        leaves.history,
        keys=tree.labels,
        origins=np.full(len(tree.keys), first - period.calendar.step),
        calendar=period.calendar,
        static={
            name: np.concatenate([tier.history.static[name] for tier in parts])
            for name in leaves.history.static
        },
    )
    # A table that begins within the period cannot say what came before it.
    so_far = _so_far(tree, leaves, elapsed) + (np.nan if numbers[0] == 0 else 0)
    return Tier(
        panel_like(like, np.vstack(values), _stacked(covariates)),
        Future(ahead.most, _stacked(known)),
        tree.keys,
        np.concatenate([tier.active for tier in parts]),
        period.name,
        ahead.whole,
        stretch(current),
        so_far,
        wanted and count >= FEWEST_PERIODS and horizon >= period.fewest_steps(),
        _notes(period, int(first), ahead, bool(np.isnan(so_far).any())),
    )


def _membership(groups: Ints | Floats, count: int) -> Matrix:
    """Steps by groups: 1 where the step lies in the group. Others lie in none."""
    steps = np.flatnonzero((groups >= 0) & (groups < count))
    cells = steps, groups[steps].astype(np.int64)
    return sparse.csr_array((np.ones(len(steps)), cells), (len(groups), count))


def _sums(history: Panel, width: int, summing: Matrix) -> Floats:
    """A few unknown steps count as the period's others do on average."""
    values = history.last(width)
    before = (np.arange(width)[::-1] >= history.lengths[:, None]) @ summing
    steps, seen = summing.sum(axis=0), ~np.isnan(values) @ summing
    sums = (np.nan_to_num(values) @ summing) * (steps / np.maximum(seen, 1))
    return np.where((before == 0) & (seen >= (1 - LARGEST_ESTIMATE) * steps), sums, np.nan)


def _so_far(tree: Tree, leaves: Tier, elapsed: int) -> Floats:
    """Every node's sum over the last steps, with what stopped leaves had in them."""
    history = leaves.history
    recent, sizes = history.tail(elapsed), sizes_of(history)
    ended = np.where(leaves.active, 0, np.minimum(history.silence(), recent.lengths))
    steps, usual = recent.lengths - ended, recent.mean(recent.values)
    gaps = steps - recent.observed
    sums = steps * np.where(np.isnan(usual), sizes, usual)
    nodes = np.column_stack([sums, gaps * sizes, steps * sizes])
    sums, guessed, size = np.vstack([nodes, tree.summing @ nodes]).T
    return np.where(guessed > LARGEST_ESTIMATE * size, np.nan, sums)


def _stacked(parts: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
    return {name: np.vstack([part[name] for part in parts]) for name in parts[0]}


def _notes(period: Period, first: int, ahead: Ahead, has_gaps: bool) -> list[str]:
    def named(number: int) -> str:
        start = period.calendar.label(first + number * period.calendar.step)
        return f"The {period.name} from {start}"

    notes = []
    if ahead.begun:
        notes.append(f"{named(0)} is not over, so it is left out of the history by {period.name}.")
    if ahead.begun and ahead.finished:
        notes[0] += " Its total is what was observed plus the forecast of the rest"
        notes[0] += ", and is left out where too much of that is unknown." if has_gaps else "."
    if ahead.numbers[-1] == ahead.finished:
        notes.append(f"{named(ahead.finished)} ends after the horizon, so it has no total.")
    return notes
