"""The spec's `periods`: the forecast summed by month or financial period, with actuals to date."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from manycast import Floats, InputError, Ints, Options, Section, Workbench, pluralize
from manycast_analysis.values import beside
from manycast_files.parsing.schedule import Schedule
from manycast_planning.dependence import Dependence
from manycast_planning.fiscal import Kind, YearEnd, period_starts
from manycast_planning.nodes import Nodes
from manycast_planning.sum_backtest import SumBacktest, saved_calibration
from manycast_planning.sums import Sums

Weekday = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_DAY = np.timedelta64(1, "D")
_LONGEST_STEP, _LONGEST_PERIOD = 14 * _DAY, 371 * _DAY


class Periods(Options):
    """Sums by financial period. A name, or a list of them, alone stands for `by`."""

    by: Annotated[
        tuple[Kind, ...],
        Field(min_length=1),
        BeforeValidator(lambda one: one if isinstance(one, list | tuple) else [one]),
    ]
    """Calendar periods; or periods of whole weeks, with their quarters and years."""
    dated_by: Literal["first_day", "last_day"] | None = None
    """Which day of its week a weekly row is dated by. Asked, unless the rows are Mondays."""
    year_starts: Annotated[int, Field(ge=1, le=12)] = 1
    """The first month of the year, and so of its quarters."""
    week_starts: Weekday | None = None
    """For periods of whole weeks: the week's first day. That of weekly data, or else Monday."""
    year_end: YearEnd = "nearest"
    """For periods of whole weeks: the year ends with the week whose last day is `nearest` to the
    end of its last month, or is the `last` one in that month."""


@dataclass(frozen=True)
class _Period:
    kind: str
    name: str
    start: pd.Timestamp
    stop: pd.Timestamp
    past: Floats
    """The share of each of the last observed steps that lies in it."""
    ahead: Floats
    """Likewise of each delivered step."""


class PeriodsSection(Section[Workbench]):
    """Each series' total in every period that the horizon finishes."""

    at_predict = True

    periods: Annotated[
        Periods, BeforeValidator(lambda one: one if isinstance(one, dict) else {"by": one})
    ]

    def check(self, bench: Workbench) -> None:
        periods, notes = self._periods(bench)
        if not periods and bench.run is None:
            raise InputError(f"periods: none ends within the horizon. {notes[0]} Forecast further.")

    def backtest(self, bench: Workbench) -> tuple[pd.DataFrame, Sequence[str]] | None:
        shares = [period.ahead for period in self._periods(bench)[0]]
        record = SumBacktest.of(
            bench, lambda summing: [np.tile(one, (summing.shape[0], 1)) for one in shares]
        )
        return (record.table(bench.spec.quantiles), []) if record else None

    def results(self, bench: Workbench) -> tuple[pd.DataFrame, Sequence[str]]:
        (periods, notes), nodes, spec = self._periods(bench), Nodes.of(bench), bench.spec
        calibration, season = saved_calibration(bench, "periods"), (spec.data.seasons or (1,))[0]
        parts = []
        for period in periods:
            weights = np.tile(period.ahead, (len(nodes.keys), 1))
            dependence = Dependence.of(bench.history, nodes.summing, season, weights)
            sums = Sums.of(nodes.values, weights, dependence, spec)
            ahead = np.column_stack([sums.mean, sums.quantiles(spec.quantiles, calibration)])
            actual, guessed = _to_date(bench, nodes, period, notes)
            values = (actual + guessed)[:, None] + ahead * nodes.active[:, None]
            part = _table(nodes.keys, period, actual, values, spec.forecast_columns)
            parts.append(part[nodes.active | (actual != 0)])
        if not parts:
            columns = [*nodes.keys, "by", "period", "start", "end", "actual"]
            return pd.DataFrame(columns=[*columns, *spec.forecast_columns]), notes
        return pd.concat(parts, ignore_index=True), notes

    def _periods(self, bench: Workbench) -> tuple[list[_Period], list[str]]:
        """Those that the horizon finishes, and notes on the others."""
        history, options, steps = bench.history, self.periods, bench.spec.steps
        calendar = history.calendar
        if calendar.unit == "integer" or not history.shared:
            raise InputError("periods: the series need dates, and one origin that they share.")
        first, after = self._spans(bench, np.array([1]))
        back = int(_LONGEST_PERIOD / (after - first)[0]) + 2
        starts, stops = self._spans(bench, np.arange(1 - back, steps.stop + 1))
        week_starts = pd.Timestamp(first[0]).weekday() if (after - first)[0] == 7 * _DAY else 0
        if options.week_starts:
            week_starts = get_args(Weekday).index(options.week_starts)
        opens, closes = (
            pd.Timestamp(first[0]),
            pd.Timestamp(self._spans(bench, np.array([steps.stop + 1]))[0][0]),
        )
        periods, notes = [], []
        for kind in dict.fromkeys(options.by):
            if calendar.unit == "month" and kind not in ("month", "quarter", "year"):
                raise InputError(f"periods: {kind} is made of weeks, and the data is monthly.")
            edges = period_starts(
                kind, opens, closes, options.year_starts, week_starts, options.year_end
            )
            for name, start, stop in zip(edges.index, edges, edges[1:], strict=False):
                if stop <= opens or start >= closes:
                    continue
                overlap = np.minimum(stops, stop.to_datetime64()) - np.maximum(
                    starts, start.to_datetime64()
                )
                shares = np.maximum(overlap / (stops - starts), 0)
                past, gap, ahead = np.split(shares, [back, back + steps.start])
                if stop > closes:
                    notes.append(f"The period {name} ends after the horizon, so it has no total.")
                elif gap.any():
                    notes.append(f"The period {name} has steps in the gap, so it has no total.")
                else:
                    periods.append(
                        _Period(kind, name, start, stop, np.trim_zeros(past, "f"), ahead)
                    )
        return periods, notes

    def _spans(self, bench: Workbench, steps: Ints) -> tuple[Any, Any]:
        """When each of these steps from the origin starts and stops, on the local clock."""
        calendar = bench.history.calendar
        ticks = bench.history.origins[0] + calendar.step * steps
        if isinstance(calendar, Schedule):
            if calendar.unit == "period" and calendar.seasons[0] < 24:
                raise InputError(f"periods: the data is in periods already: {calendar.describe()}.")
            return calendar.bounds(ticks)
        times = calendar.local_times(ticks)
        if calendar.unit in ("elapsed", "clock"):
            return times, times + np.timedelta64(calendar.step, "us")
        days = times.astype("M8[D]")
        if calendar.unit == "month" and calendar.step == 1:
            months = days.astype("M8[M]")
            return months.astype("M8[D]"), (months + np.timedelta64(1, "M")).astype("M8[D]")
        length = calendar.step * _DAY
        if calendar.unit == "month" or length > _LONGEST_STEP:
            raise InputError(f"periods: the data is {calendar.describe()}, which is too coarse.")
        if calendar.step > 1 and self._dated_by(bench, days[0]) == "last_day":
            days = days - length + _DAY
        return days, days + length

    def _dated_by(self, bench: Workbench, day: Any) -> str:
        if isinstance(bench.times(bench.history.origins[:1]), pd.PeriodIndex):
            return "first_day"
        if self.periods.dated_by or (stamp := pd.Timestamp(day)).weekday() == 0:
            return self.periods.dated_by or "first_day"
        raise InputError(
            f"periods.dated_by: the rows are dated on {stamp.day_name()}s, which may open their "
            f"weeks or close them. Write `periods: {{by: {self.periods.by[0]}, dated_by: "
            "first_day}`, or `last_day`."
        )


def _to_date(
    bench: Workbench, nodes: Nodes, period: _Period, notes: list[str]
) -> tuple[Floats, Floats]:
    """Each node's sales so far in a period; and its gaps, estimated at the forecast's rate."""
    history, count = bench.history, len(period.past)
    values = history.last(count, bench.recorded)
    # Before its first value a series did not exist, unless the whole table starts later.
    begun = np.arange(count)[::-1] < history.lengths[:, None]
    begun |= (history.lengths == history.lengths.max())[:, None]
    gaps = np.isnan(values) & begun & nodes.active[: len(history), None]
    if gaps.any():
        notes.append(
            f"The period {period.name} lacks {pluralize(int(gaps.sum()), 'value')} so far. Its "
            "`actual` leaves them out, and its total counts each at the forecast's average."
        )
    rate = nodes.values[: len(history), :, 0].mean(axis=1)
    return nodes.summing @ (np.nan_to_num(values) @ period.past), nodes.summing @ (
        gaps @ period.past * rate
    )


def _table(
    keys: pd.DataFrame, period: _Period, actual: Floats, values: Floats, names: Sequence[str]
) -> pd.DataFrame:
    columns: dict[str, Any] = {"by": period.kind, "period": period.name, "start": period.start}
    columns |= {"end": period.stop - pd.Timedelta(days=1), "actual": actual}
    return beside(keys, columns | dict(zip(names, values.T, strict=True)))
