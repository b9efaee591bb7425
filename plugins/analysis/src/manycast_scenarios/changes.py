"""A scenario as it is declared, and the known covariates that it gives."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from manycast import (
    Bools,
    Floats,
    Future,
    InputError,
    Workbench,
    label,
    listing,
    pluralize,
    suggest,
)
from manycast_files.lookup import Catalogue, Clock, Selection

_MOST_NAMED = 6


class Change(Selection):
    """New values of known covariates, for some series and steps."""

    set: dict[str, Any] = Field(default_factory=dict)
    """A number or a label for each column."""
    multiply: dict[str, float] = Field(default_factory=dict)
    """A factor for each column, after `set`."""
    add: dict[str, float] = Field(default_factory=dict)
    """An amount for each column, after `multiply`."""

    @property
    def columns(self) -> list[str]:
        return [*self.set, *self.multiply, *self.add]

    def in_words(self) -> str:
        """Say what it does, as in `lowers price by 10% where region is north from 2025-01-06`."""
        steps = [f"sets {name} to {_value(value)}" for name, value in self.set.items()]
        for name, factor in self.multiply.items():
            steps.append(
                f"{'raises' if factor > 1 else 'lowers'} {name} by {abs(factor - 1) * 100:.6g}%"
                if 0 < factor < 2 and factor != 1
                else f"multiplies {name} by {factor:,g}"
            )
        for name, amount in self.add.items():
            steps.append(f"{'lowers' if amount < 0 else 'raises'} {name} by {abs(amount):,g}")
        words = [" and ".join(steps)]
        if self.where:
            chosen = (f"{name} is {_choices(wanted)}" for name, wanted in self.where.items())
            words.append(f"where {' and '.join(chosen)}")
        if self.start is not None:
            words.append(f"from {_time(self.start)}")
        if self.end is not None:
            words.append(f"{'up to' if self.start is None else 'to'} {_time(self.end)}")
        return " ".join(words)

    def applied(self, bench: Workbench, future: Future, place: str) -> Future:
        known, cells = dict(future.known), self._cells(bench, place)
        for name in dict.fromkeys(self.columns):
            if name not in known:
                raise InputError(
                    f"{place}: {name!r} is not under `data.known`, and only what is known in "
                    f"advance can be changed. {suggest(name, known)}"
                )
            value = self._number(bench, name, place) if name in self.set else known[name]
            if name in bench.history.categories and name in {**self.multiply, **self.add}:
                raise InputError(f"{place}: {name!r} holds labels, so it can only be `set`.")
            changed = value * self.multiply.get(name, 1) + self.add.get(name, 0)
            known[name] = np.where(cells, changed, known[name])
        return replace(future, known=known)

    def _number(self, bench: Workbench, name: str, place: str) -> float:
        value, labels = self.set[name], bench.history.categories.get(name)
        if labels is None and isinstance(value, int | float) and np.isfinite(value):
            return float(value)
        if labels is None:
            raise InputError(f"{place}.set: {name!r} holds numbers; got {value!r}.")
        if value is None:
            return np.nan
        if str(value) not in labels:
            raise InputError(
                f"{place}.set: {name!r} has never been {value!r}, so its effect is unknown. "
                f"{suggest(value, labels)}"
            )
        return labels.index(str(value))

    def _cells(self, bench: Workbench, place: str) -> Bools:
        history, calendar = bench.history, bench.history.calendar
        ticks = history.future_ticks(bench.future.horizon)
        cells = np.zeros(ticks.shape, bool)
        cells[Catalogue(bench.history).rows(self.where, f"{place}.where")] = True
        first, last = Clock.of(bench).span(self, place)
        cells &= (ticks >= first) & (ticks <= last)
        if not cells[~bench.stopped].any():
            span = f"{calendar.label(ticks.min())} to {calendar.label(ticks.max())}"
            raise InputError(
                f"{place}: it covers no step of a series that is forecast. The horizon is {span}."
            )
        return cells


class Scenario(Change):
    """One scenario. Its `future` table applies first, then its own change, then `changes`."""

    future: str | None = None
    """A file, relative to the spec, in place of `data.future`."""
    changes: tuple[Change, ...] = ()
    """More changes, in order, each with its own series and steps."""
    guardrail: Literal["best", "worst"] | None = None
    """Makes this scenario one edge of what the others should stay within."""

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: object) -> object:
        return {"changes": value} if isinstance(value, list) else value

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        narrowed = self.where or self.start is not None or self.end is not None
        if not all(one.columns for one in self.changes) or (
            not self.columns and (narrowed or not (self.future or self.changes))
        ):
            raise ValueError("give `set`, `multiply` or `add`; or a `future` table alone.")
        return self

    def describe(self) -> str:
        """Say in a sentence what the scenario changes."""
        steps = [f"takes the plan from {self.future}"] if self.future else []
        steps += [one.in_words() for one in (self, *self.changes) if one.columns]
        return f"It {'; then it '.join(steps)}."

    def on(self, bench: Workbench, place: str) -> Workbench:
        if self.future:
            try:
                planned = bench.with_plan(self.future)
            except InputError as error:
                raise InputError(f"{place}.future: {error}") from None
            if planned.history.ids != bench.history.ids:
                odd = min(set(planned.history.ids) ^ set(bench.history.ids))
                raise InputError(
                    f"{place}.future: it must list the same series as the base, unlike {odd}."
                )
            bench = planned
        future = bench.future
        for change in (self, *self.changes):
            future = change.applied(bench, future, place) if change.columns else future
        return bench.changed(future=future)


def _value(value: object) -> str:
    return "unknown" if value is None else label(int(value) if isinstance(value, bool) else value)


def _choices(wanted: object) -> str:
    values = list(map(label, wanted if isinstance(wanted, list | tuple) else [wanted]))
    return " or ".join(values) if len(values) <= _MOST_NAMED else listing(values, _MOST_NAMED)


def _time(time: object) -> str:
    """Alike for a date and time from YAML, and for its text in a saved run."""
    return re.sub(r"(?<=\d)T(?=\d)", " ", label(time))


def beyond_history(base: Workbench, changed: Workbench) -> list[str]:
    """The columns that a scenario takes outside what their series have had."""
    history, found = changed.history, []
    for name, values in changed.future.known.items():
        if name in history.categories:
            continue
        past = np.where(np.isnan(history.values), np.nan, history.known[name])
        low, high = (history.reduce(pick, past)[:, None] for pick in (np.fmin, np.fmax))
        is_new = (values != base.future.known[name]) & ~changed.stopped[:, None]
        excess: Floats = np.where(is_new, np.fmax(low - values, values - high), np.nan)
        if (rows := np.flatnonzero((excess > 0).any(axis=1))).size:
            row, step = np.unravel_index(np.nanargmax(excess), excess.shape)
            found.append(
                f"{name!r} leaves the range of its history in {pluralize(len(rows), 'series')}, so "
                f"the effect is a guess: it is {values[row, step]:g} for {history.name(int(row))}, "
                f"which has had {low[row, 0]:g} to {high[row, 0]:g}."
            )
    return found
