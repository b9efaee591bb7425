"""Finding the steps and the series that a user names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from manycast import (
    Calendar,
    DataSpec,
    InputError,
    Ints,
    Options,
    Panel,
    Reader,
    Workbench,
    label,
    labels_of,
    reader_of,
    suggest,
)
from manycast_files.parsing.uneven import FROM_JANUARY


class Selection(Options):
    """Some series, from one time to another."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    where: dict[str, Any] = Field(default_factory=dict)
    """A value, or a list of them, for id or static columns. The default is every series."""
    start: Any = Field(None, alias="from")
    """The first time. The default is the first that there is."""
    end: Any = Field(None, alias="to")
    """The last time; a day, a week or a month includes the whole of it."""


@dataclass(frozen=True)
class Clock:
    """Reads the times that a user writes, as ticks of a table's calendar.

    Each method takes `place`, which is where the user gave the time.
    """

    calendar: Calendar
    origin: int
    """The tick of any one step."""
    data: DataSpec
    reader: Reader

    @classmethod
    def of(cls, bench: Workbench) -> Clock:
        return cls.of_panel(bench.history, bench.spec.data, reader_of(bench.registry))

    @classmethod
    def of_panel(cls, history: Panel, data: DataSpec, reader: Reader) -> Clock:
        return cls(history.calendar, int(history.origins[0]), data, Reader(parsers=reader.parsers))

    def suited_to(self, times: Iterable[object]) -> Clock:
        """Return a clock for a file's times, where one such as 13/02/2025 tells the form of all."""
        texts = pd.Index(sorted({one for one in times if isinstance(one, str)}))
        unstated = self.data.model_copy(update={"dates": None})
        with suppress(InputError):
            if len(texts) and (form := self.reader.ask("times", texts, unstated, self.reader)[1]):
                key = "frequency" if form == FROM_JANUARY else "dates"
                return replace(self, data=self.data.model_copy(update={key: form}))
        return self

    def tick_at(self, time: object, place: str) -> int:
        """Return the tick of the step that a time falls in."""
        return int(self._floor(self.period(time, place)[0])[0])

    def first_tick(self, time: object, place: str) -> int:
        """Return the first tick dated at that time or later."""
        return int(self.first_ticks(self.period(time, place)[0])[0])

    def first_ticks(self, instants: pd.Index[Any]) -> Ints:
        """Likewise for each of some instants. A month's row stands for all of its days."""
        calendar, ticks = self.calendar, self._floor(instants)
        if calendar.unit == "month":
            return ticks
        dated = calendar.times(ticks)
        if calendar.unit in ("day", "period"):
            dated, instants = (pd.DatetimeIndex(one).normalize() for one in (dated, instants))
        return np.asarray(ticks + calendar.step * (dated < instants))

    def last_tick(self, time: object, place: str) -> int:
        """Return the last tick dated up to that time, or within the day or period that it names."""
        instant, calendar = self.period(time, place)[1], self.calendar
        tick = self._floor(instant)
        # A closed day counts as the next open one.
        is_later = calendar.unit != "month" and calendar.times(tick)[0] > instant[0]
        return int(tick[0]) - calendar.step * bool(is_later)

    def span(self, selection: Selection, place: str) -> tuple[float, float]:
        """Return the first and last tick of a selection, which are infinite where it has none."""
        start, end = selection.start, selection.end
        first = -np.inf if start is None else self.first_tick(start, f"{place}.from")
        last = np.inf if end is None else self.last_tick(end, f"{place}.to")
        return first, last

    def period(self, time: object, place: str) -> tuple[pd.Index[Any], pd.Index[Any]]:
        """Return the first and the last instant that a time names, each as an index of one."""
        text = label(time)
        parser, first = self._parsed(pd.Index([text]), place)
        length = isinstance(first, pd.DatetimeIndex) and parser.length(text)
        return first, first + length - pd.Timedelta(microseconds=1) if length else first

    def instants(self, values: pd.Index[Any], place: str) -> pd.Index[Any]:
        """Read a column's distinct values as times on the calendar's clock."""
        if isinstance(values, pd.PeriodIndex):
            values = values.to_timestamp()
        if isinstance(values, pd.DatetimeIndex) and self.calendar.unit != "integer":
            return self._local(values)
        return self._parsed(pd.Index(map(label, values)), place)[1]

    def _parsed(self, texts: pd.Index[Any], place: str) -> tuple[Any, pd.Index[Any]]:
        """The parser that read the texts, and their times."""
        calendar, data, reader = self.calendar, self.data, self.reader
        if calendar.unit == "integer":
            data = data.model_copy(update={"frequency": "1"})
        try:
            answers = ((one, one.times(texts, data, reader)) for one in reader.parsers)
            parser, times = next((one, answer[0]) for one, answer in answers if answer)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        if times.hasnans or isinstance(times, pd.DatetimeIndex) == (calendar.unit == "integer"):
            raise InputError(
                f"{place}: cannot read {texts[int(times.isna().argmax())]!r} as a time. "
                f"Write one like {calendar.label(self.origin)}."
            )
        return parser, self._local(times) if isinstance(times, pd.DatetimeIndex) else times

    def _local(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        if times.tz is None or self.calendar.zone is None:
            return times.tz_localize(self.calendar.zone, np.ones(len(times), bool), "shift_forward")
        return times.tz_convert(self.calendar.zone)

    def _floor(self, instants: pd.Index[Any]) -> Ints:
        ticks = self.calendar.ticks(instants)
        return ticks - (ticks - self.origin) % self.calendar.step


class AbsentSeries(InputError):
    """The user named a series that the table does not have."""

    @property
    def reason(self) -> str:
        """The message without its list of other names, for a note."""
        return str(self).partition(" Choose from")[0]


class Catalogue:
    """Finds the series of a panel by their id and static columns."""

    def __init__(self, history: Panel) -> None:
        self.history = history
        self.columns = list(dict.fromkeys([*map(str, history.keys), *history.static]))
        self._coded: dict[str, tuple[Ints, pd.Index[Any]]] = {}
        self._visible: dict[str, dict[str, str]] = {}

    def coded(self, name: str) -> tuple[Ints, pd.Index[Any]]:
        """Return a column's distinct values as text, after each series' index into them."""
        if name not in self._coded:
            codes, labels = pd.factorize(np.array(labels_of(self.history, name), object))
            self._coded[name] = codes, pd.Index(labels)
        return self._coded[name]

    def spelling(self, name: str, value: object) -> str:
        """Return a value as the column spells it, if they differ only in ways that no one sees."""
        text, labels = label(value), self.coded(name)[1]
        if text in labels:
            return text
        if name not in self._visible:
            self._visible[name] = dict(zip(map(_visible, labels), labels, strict=True))
        return self._visible[name].get(_visible(text), text)

    def rows(self, where: Mapping[str, object] | str, place: str) -> Ints:
        """Return the series with these values, or one of a list, in id or static columns.

        As text it is `store=7,item=tea`, or the value alone where there is one id column.
        """
        chosen = np.ones(len(self.history), bool)
        for name, wanted in (self._parsed(where) if isinstance(where, str) else where).items():
            if name not in self.columns:
                hint = suggest(name, self.columns)
                raise InputError(f"{place}: {name!r} is not an id or static column. {hint}")
            codes, labels = self.coded(name)
            listed = wanted if isinstance(wanted, list | tuple) else [wanted]
            values = [self.spelling(name, one) for one in listed]
            if absent := sorted(value for value in values if value not in labels):
                hint = suggest(absent[0], labels)
                raise AbsentSeries(f"{place}: no series has {name} {absent[0]!r}. {hint}")
            chosen &= np.isin(codes, labels.get_indexer(pd.Index(values)))
        if not chosen.any():
            raise AbsentSeries(f"{place}: no one series has all of those values.")
        return np.flatnonzero(chosen)

    def _parsed(self, text: str) -> dict[str, object]:
        parts = [part.partition("=") for part in text.split(",")]
        is_bare = "=" not in text or parts[0][0].strip() not in self.columns
        if is_bare and len(self.history.keys.columns) == 1:
            return {self.columns[0]: text}
        return {name.strip(): value for name, _, value in parts}


def _visible(text: str) -> str:
    return normalize("NFC", text).strip()
