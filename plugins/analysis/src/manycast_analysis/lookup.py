"""Finding the steps and the series that a user names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from manycast import InputError, Ints, Workbench, label, labels_of, reader_of, suggest


def tick_at(bench: Workbench, time: object, place: str) -> int:
    """Return the tick of the step that a time falls in. `place` is where the user gave it."""
    return _floor(bench, _period(bench, time, place)[0])


def first_tick(bench: Workbench, time: object, place: str) -> int:
    """Return the first tick dated at that time or later. A month's row stands for all its days."""
    instant, calendar = _period(bench, time, place)[0], bench.history.calendar
    tick = _floor(bench, instant)
    dated = calendar.times(np.array([tick]))[0]
    if calendar.unit == "day":
        dated, instant = dated.normalize(), instant.normalize()
    return tick + calendar.step * bool(calendar.unit != "month" and dated < instant)


def last_tick(bench: Workbench, time: object, place: str) -> int:
    """Return the last tick dated up to that time, or within the day or period that it names."""
    instant, calendar = _period(bench, time, place)[1], bench.history.calendar
    tick = _floor(bench, instant)
    # A closed day counts as the next open one.
    is_later = calendar.unit != "month" and calendar.times(np.array([tick]))[0] > instant
    return tick - calendar.step * bool(is_later)


def _period(bench: Workbench, time: object, place: str) -> tuple[Any, Any]:
    """The first and last instant that a time names, on the data's clock."""
    calendar, data = bench.history.calendar, bench.spec.data
    if calendar.unit == "integer":
        data = data.model_copy(update={"frequency": "1"})
    reader, text = reader_of(bench.registry), label(time)
    try:
        answers = ((one, one.times(pd.Index([text]), data, reader)) for one in reader.parsers)
        parser, times = next((one, answer[0]) for one, answer in answers if answer)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    if times.hasnans or isinstance(times, pd.DatetimeIndex) == (calendar.unit == "integer"):
        example = calendar.label(bench.history.origins[0])
        raise InputError(f"{place}: cannot read {text!r} as a time. Write one like {example}.")
    if not isinstance(times, pd.DatetimeIndex):
        return times[0], times[0]
    if times.tz is None or calendar.zone is None:
        first = times[0].tz_localize(calendar.zone, True, "shift_forward")
    else:
        first = times[0].tz_convert(calendar.zone)
    length = parser.length(text)
    return first, first + length - pd.Timedelta(microseconds=1) if length else first


def _floor(bench: Workbench, instant: Any) -> int:
    calendar = bench.history.calendar
    tick = int(calendar.ticks(pd.Index([instant]))[0])
    return tick - (tick - int(bench.history.origins[0])) % calendar.step


def rows_where(bench: Workbench, where: Mapping[str, object] | str, place: str) -> Ints:
    """Return the series with these values, or one of a list, in id or static columns.

    As text it is `store=7,item=tea`, or the value alone where there is one id column.
    """
    history = bench.history
    columns = list(dict.fromkeys([*map(str, history.keys), *history.static]))
    if isinstance(where, str):
        parts = [part.partition("=") for part in where.split(",")]
        is_bare = len(history.keys.columns) == 1 and parts[0][0].strip() not in columns
        is_bare |= len(history.keys.columns) == 1 and "=" not in where
        where = {columns[0]: where} if is_bare else {name.strip(): one for name, _, one in parts}
    chosen = np.ones(len(history), bool)
    for name, wanted in where.items():
        if name not in columns:
            raise InputError(
                f"{place}: {name!r} is not an id or static column. {suggest(name, columns)}"
            )
        labels = labels_of(history, name)
        values = list(map(label, wanted if isinstance(wanted, list | tuple) else [wanted]))
        if absent := sorted(set(values).difference(labels)):
            hint = suggest(absent[0], set(labels))
            raise InputError(f"{place}: no series has {name} {absent[0]!r}. {hint}")
        chosen &= np.isin(labels, values)
    if not chosen.any():
        raise InputError(f"{place}: no one series has all of those values.")
    return np.flatnonzero(chosen)
