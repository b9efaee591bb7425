"""A `.tsf` file from the Monash archive, as a long table."""

import datetime as dt
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast import Dataset, InputError, Ints, Url, as_path
from manycast_competitions.tsf_format import Content, Step, parse

_DAY = 86_400


class Tsf(Dataset):
    """A Monash archive's .tsf file. Without start times or a frequency, time is a count."""

    path: str
    """The file, relative to the spec."""

    def read(self, folder: Path, text: Sequence[str] | None) -> pd.DataFrame:
        path = as_path(self.path, folder)
        try:
            with path.local_copy() if isinstance(path, Url) else nullcontext(path) as file:
                content = parse(file)
        except OSError as error:
            raise InputError(f"data.path: cannot read {path}: {error.strerror}.") from None
        described = pd.DataFrame([series.attributes for series in content.series])
        dates = [name for name, kind in content.attributes.items() if kind == "date"]
        described = described.drop(columns=dates)
        name = _name_series(described, content, path)

        lengths = np.array([len(series.values) for series in content.series])
        ends = np.cumsum(lengths)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        steps = np.arange(ends[-1]) - (ends - lengths)[rows]
        # CIF 2016 gives each series' horizon as an attribute, which describes the task.
        static = [column for column in described if column not in (name, "horizon")]
        defaults: dict[str, Any] = {"id": name, "static": static}
        times: NDArray[Any]
        if dates and content.step:
            start = "start_timestamp" if "start_timestamp" in dates else dates[0]
            starts = [series.attributes[start] for series in content.series]
            time, times = "time", _times(starts, content.step, rows, steps)
        else:
            time, times = "step", steps + 1
            if content.step:
                defaults["seasons"] = _season(content.step)

        table = described.take(rows).reset_index(drop=True)
        time, target = _unused(time, table), _unused("value", table)
        table[time] = times
        table[target] = np.concatenate([series.values for series in content.series])
        origin = "shared" if len(np.unique(times[ends - 1])) == 1 else "own"
        table.attrs["defaults"] = defaults | {"time": time, "target": target, "origin": origin}
        return table


def _unused(name: str, table: pd.DataFrame) -> str:
    return _unused(f"series_{name}", table) if name in table else name


def _name_series(described: pd.DataFrame, content: Content, path: Path) -> str:
    """The column that tells series apart. It is added, as T1, T2, ..., if there is none."""
    if "series_name" not in described:
        for name, kind in content.attributes.items():
            if kind == "string" and described[name].is_unique:
                return name
        described.insert(0, "series_name", [f"T{n + 1}" for n in range(len(content.series))])
    first: dict[object, int] = {}
    for label, series in zip(described["series_name"], content.series, strict=True):
        if first.setdefault(label, series.line) != series.line:
            raise InputError(
                f"{path.name}, line {series.line}: line {first[label]} already has a series "
                f"{label!r}. Rename one."
            )
    return "series_name"


def _times(starts: list[dt.datetime], step: Step, rows: Ints, steps: Ints) -> NDArray[Any]:
    """In microseconds, as nanoseconds reach only from 1677 to 2262."""
    first = np.array(starts, "M8[us]")
    days = first.astype("M8[D]")
    clock = first - days
    # One calendar serves all series, so what they disagree on within a step is dropped.
    if step.seconds % _DAY == 0 and len(np.unique(clock)) > 1:
        clock = np.zeros_like(clock)
    if step.seconds:
        return np.asarray((days + clock)[rows] + steps * np.timedelta64(step.seconds, "s"))
    months = first.astype("M8[M]")
    into = (days - months.astype("M8[D]")).astype(np.int64)
    day = int(into[0]) if len(np.unique(into)) == 1 else 0
    one_day, one_month = np.timedelta64(1, "D"), np.timedelta64(1, "M")
    if ((days + one_day).astype("M8[M]") != months).all():
        day = 30
    month = months[rows] + steps * step.months * one_month
    last = (month + one_month).astype("M8[D]") - one_day
    return np.asarray(np.minimum(month.astype("M8[D]") + day * one_day, last) + clock[rows])


def _season(step: Step) -> int:
    """The shortest usual cycle, in steps."""
    if step.months:
        return 12 // step.months if 12 % step.months == 0 else 1
    cycles = (60, 3600) if step.seconds < 60 else (_DAY, 7 * _DAY, 364 * _DAY)
    return next((c // step.seconds for c in cycles if c > step.seconds and not c % step.seconds), 1)
