"""Financial calendars: where months, quarters and years begin, by date or in whole weeks."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from manycast_files.parsing.schedule import LAST, NEAREST

Kind = Literal[
    "month", "quarter", "year", "4-4-5", "4-5-4", "5-4-4", "fiscal_quarter", "fiscal_year"
]
YearEnd = Literal["nearest", "last"]

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_WEEKS = {"fiscal_quarter": [13] * 4, "fiscal_year": [52]}


def period_starts(
    kind: Kind,
    first: pd.Timestamp,
    last: pd.Timestamp,
    year_starts: int,
    week_starts: int,
    rule: YearEnd,
) -> pd.Series[pd.Timestamp]:
    """Return the starts of periods, by name, from before `first` to after `last`.

    `year_starts` counts from January, which is 1, and `week_starts` from Monday, which is 0. A year
    is named after the calendar year in which it ends. A 53rd week joins its year's last period.
    """
    starts = {}
    for year in range(first.year - 1, last.year + 3):
        opening = pd.Timestamp(year - (year_starts > 1), year_starts, 1)
        name = f"{'FY' * (year_starts > 1 or kind not in _MONTHS)}{year}"
        if kind in _MONTHS:
            days = [
                opening + pd.DateOffset(months=months) for months in range(0, 12, _MONTHS[kind])
            ]
        else:
            # The year before ends on the week's last day that is nearest to, or last in, its month.
            earliest = opening + pd.Timedelta(days=NEAREST if rule == "nearest" else LAST)
            opening = earliest + pd.Timedelta(days=(week_starts - earliest.weekday()) % 7)
            weeks = _WEEKS.get(kind) or [int(count) for count in kind.split("-")] * 4
            days = [
                opening + pd.Timedelta(weeks=int(count)) for count in np.cumsum([0, *weeks[:-1]])
            ]
        for number, day in enumerate(days, 1):
            part = {1: name, 4: f"{name}-Q{number}", 12: f"{name}-P{number:02}"}[len(days)]
            starts[f"{day:%Y-%m}" if kind == "month" else part] = day
    return pd.Series(starts)
