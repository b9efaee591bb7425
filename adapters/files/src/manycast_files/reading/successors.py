"""`data.successors`: handing a replaced product's history to the one that continues it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from manycast import (
    Bools,
    DataSpec,
    Floats,
    InputError,
    Options,
    Panel,
    Reader,
    ReadRequest,
    offsets_of,
    pluralize,
    suggest,
)
from manycast_files.entries import Cells, cells_of, read_entries, refuse_strays, spelt_as
from manycast_files.lookup import AbsentSeries, Catalogue
from manycast_files.reading.exclusions import absent_series

_PLACE, _SIDES = "data.successors", ("old", "new")
_ROUNDING = 1e-6


class Succession(Options):
    """One product that continues another, wherever their other id columns agree."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    old: str | Annotated[dict[str, str], Field(min_length=1)]
    """The product that is replaced: its value in an id column, or `{COLUMN: VALUE}`."""
    new: str | Annotated[dict[str, str], Field(min_length=1)]
    """The product that continues it, named by the same columns."""
    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of the old product's demand that passes to the new one."""
    where: dict[str, Any] = Field(default_factory=dict)
    """A value, or a list of them, for other id or static columns, such as some stores."""


@dataclass(frozen=True)
class Link:
    """A succession between two series, by their rows."""

    old: int
    new: int
    share: float
    place: str


@dataclass(frozen=True)
class Successors:
    """The spec's successions, as entries that a saved run can keep, and as links."""

    entries: Sequence[Cells]
    """Without those that were passed over, which a later table must not bring into force."""
    links: Sequence[Link]
    """Each after those that lead to its old series."""

    @classmethod
    def of(cls, history: Panel, data: DataSpec, request: ReadRequest, reader: Reader) -> Successors:
        """Read the spec's entries, and refuse any that cannot be meant."""
        if not history.shared:
            raise InputError(f"{_PLACE}: the series must share a calendar. Use `origin: shared`.")
        catalogue, entries, links = Catalogue(history), list[Cells](), list[Link]()
        rows = partial(_entries, catalogue)
        for place, one in read_entries(Succession, data.successors, _PLACE, request.folder, rows):
            with absent_series(data, request, reader):
                links += _links(one, catalogue, place, reader.notes)
                entries.append(one.model_dump(mode="json", exclude_defaults=True))
        if olds := {link.old for link in links}:
            example = history.name(min(olds)).removeprefix("series ")
            reader.notes.append(
                f"Replaced, so not forecast: {pluralize(len(olds), 'series')}, such as {example}. "
                "Their successors have inherited the history."
            )
        return cls(entries, _in_order(links, history))

    def remarks(self, history: Panel) -> dict[int, str]:
        """Say what replaced each old series, by its row."""
        names = defaultdict(list)
        for link in self.links:
            names[link.old].append(history.name(link.new).removeprefix("series "))
        return {row: f"replaced by {' and '.join(own)}" for row, own in names.items()}

    def applied(self, history: Panel, excluded: Floats) -> tuple[Panel, Floats]:
        """Move each share of the old series' values to the new ones.

        `excluded` is shaped like the values, and is 1 where they are not demand. A point of a new
        series is excluded if any part of it was. So is whatever an old series has left, since no
        forecast covers it, and its totals must not pass it on to their other series.
        """
        own: dict[int, _Series] = {}
        for row in {row for link in self.links for row in (link.old, link.new)}:
            own[row] = _Series.of(history, excluded, row)
        left, static = defaultdict[int, float](lambda: 1.0), dict(history.static)
        for link in self.links:
            own[link.old], part = own[link.old].split(link.share / left[link.old])
            own[link.new], left[link.old] = own[link.new].plus(part), left[link.old] - link.share
            for name, column in static.items():
                if np.isnan(column[link.new]):
                    static[name] = np.where(
                        np.arange(len(column)) == link.new, column[link.old], column
                    )
        for row in left:
            own[row] = replace(own[row], excluded=np.ones(len(own[row].values)))
        lengths = history.lengths.copy()
        lengths[list(own)] = [len(one.values) for one in own.values()]

        def joined(column: Floats, pieces: Mapping[int, Floats]) -> Floats:
            return np.concatenate(
                [pieces.get(row, column[history.span(row)]) for row in range(len(history))]
            )

        def covariates(columns: Mapping[str, Floats]) -> dict[str, Floats]:
            return {
                name: joined(column, {row: one.covariates[name] for row, one in own.items()})
                for name, column in columns.items()
            }

        moved = replace(
            history,
            values=joined(history.values, {row: one.values for row, one in own.items()}),
            offsets=offsets_of(lengths),
            known=covariates(history.known),
            past=covariates(history.past),
            static=static,
        )
        return moved, joined(excluded, {row: one.excluded for row, one in own.items()})


@dataclass(frozen=True)
class _Series:
    """One series' columns, which all end at the origin."""

    values: Floats
    excluded: Floats
    covariates: dict[str, Floats]

    @classmethod
    def of(cls, history: Panel, excluded: Floats, row: int) -> _Series:
        span, columns = history.span(row), {**history.known, **history.past}
        return cls(history.values[span], excluded[span], {k: v[span] for k, v in columns.items()})

    def split(self, share: float) -> tuple[_Series, _Series]:
        """What is left of the series, and a share of it."""
        if share > 1 - _ROUNDING:
            return self._last(0), self
        part, known = self.values * share, np.nan_to_num(self.values)
        if (known % 1 == 0).all():
            # Rounding the running sum keeps counts whole, and their total right.
            part = np.diff(np.floor(np.cumsum(known) * share + 0.5), prepend=0) + 0 * part
        return replace(self, values=self.values - part), replace(self, values=part)

    def plus(self, old: _Series) -> _Series:
        """Add a predecessor. Off sale a product counts as zero, and while on sale a gap stays."""
        length = max(len(self.values), len(old.values))
        both = self._last(length), old._last(length)
        values = np.array([one.values for one in both])
        alive = np.array([_on_sale(values[0]), _on_sale(values[1][::-1])[::-1]])
        total = np.where(alive.any(axis=0), np.where(alive, values, 0).sum(axis=0), np.nan)
        # The covariates are those of the product that sold more.
        sizes = np.nan_to_num(np.abs(values), nan=-1)
        covariates = {}
        for name, column in both[0].covariates.items():
            theirs = both[1].covariates[name]
            is_theirs = np.isnan(column) | ((sizes[1] > sizes[0]) & ~np.isnan(theirs))
            covariates[name] = np.where(is_theirs, theirs, column)
        # A stock flag also marks a product before its launch and after its withdrawal.
        flags = np.array([one.excluded for one in both]) > 0
        sold = (sizes > 0) & ~flags
        listed = np.array([_from_first(sold[0]), _from_first(sold[1][::-1])[::-1]])
        excluded = (flags & (listed | ~(alive & ~flags).any(axis=0))).any(axis=0)
        return _Series(total, excluded.astype(float), covariates)

    def _last(self, count: int) -> _Series:
        def fitted(column: Floats) -> Floats:
            padded = np.append(np.full(count, np.nan), column)
            return padded[len(padded) - count :]

        covariates = {name: fitted(column) for name, column in self.covariates.items()}
        return _Series(fitted(self.values), fitted(self.excluded), covariates)


def _from_first(flags: Bools) -> Bools:
    return np.logical_or.accumulate(flags)


def _on_sale(values: Floats) -> Bools:
    """From the first value to the last, less opening zeros that outlast any later run of them."""
    seen, sales = np.flatnonzero(~np.isnan(values)), np.flatnonzero(np.abs(values) > 0)
    if not len(sales):
        return np.zeros(len(values), bool)
    first = sales[0] if sales[0] - seen[0] >= np.diff(sales).max(initial=1) else seen[0]
    return np.isin(np.arange(len(values)), np.arange(first, seen[-1] + 1))


def _entries(catalogue: Catalogue, table: pd.DataFrame) -> list[Cells]:
    """A file has the columns `old` and `new`, or `old_COLUMN` and `new_COLUMN` for id columns."""
    ids = list(map(str, catalogue.history.keys))
    sided = [f"{side}_{name}" for side in _SIDES for name in ids]
    table = spelt_as(table, names := [*catalogue.columns, *_SIDES, "share", *sided])
    refuse_strays(table, names)
    entries = []
    for cells in cells_of(table):
        entry: Cells = {key: cells[key] for key in (*_SIDES, "share") if key in cells}
        if (share := entry.get("share", "").replace(",", ".").strip()).endswith("%"):
            share = f"{share[:-1].strip()}e-2"
        entry |= {"share": share} if share else {}
        for side in _SIDES:
            if named := {name: cells[key] for name in ids if (key := f"{side}_{name}") in cells}:
                entry[side] = named
        entries.append(entry | {"where": {k: cells[k] for k in catalogue.columns if k in cells}})
    return entries


def _links(one: Succession, catalogue: Catalogue, place: str, notes: list[str]) -> Iterator[Link]:
    history, ids = catalogue.history, list(map(str, catalogue.history.keys))
    old = one.old if isinstance(one.old, dict) else {_column_of(one.old, catalogue, place): one.old}
    new = one.new if isinstance(one.new, dict) else {next(iter(old)): one.new}
    if old.keys() != new.keys() or not old.keys() <= {*ids}:
        raise InputError(f"{place}: name `old` and `new` by the same id columns.")
    olds = np.intersect1d(catalogue.rows(old, place), catalogue.rows(one.where, place))
    way_out = "A product that has not sold yet needs a row with an empty target, after the history."
    try:
        news = catalogue.rows(new, place)
    except AbsentSeries as error:
        raise AbsentSeries(f"{error} {way_out}") from None
    others = [catalogue.coded(name)[0] for name in ids if name not in old]
    places = {tuple(codes[row] for codes in others): row for row in news.tolist()}
    pairs = {row: places.get(tuple(codes[row] for codes in others)) for row in olds.tolist()}
    alone = [row for row, heir in pairs.items() if heir is None]
    if len(alone) == len(pairs):
        raise AbsentSeries(f"{place}: no two series agree in the other id columns. {way_out}")
    if alone:
        notes.append(
            f"{place}: the table has no successor for {pluralize(len(alone), 'series')}, such as "
            f"{history.name(alone[0])}, so nothing changes there."
        )
    yield from (
        Link(row, heir, one.share, place) for row, heir in pairs.items() if heir is not None
    )


def _column_of(value: str, catalogue: Catalogue, place: str) -> str:
    """The id column that holds a bare value."""
    ids = list(map(str, catalogue.history.keys))
    found = [name for name in ids if catalogue.spelling(name, value) in catalogue.coded(name)[1]]
    if not found:
        hint = suggest(value, (one for name in ids for one in catalogue.coded(name)[1]))
        raise AbsentSeries(f"{place}: no series has the id {value!r}. {hint}")
    if len(found) > 1:
        raise InputError(
            f"{place}: {value!r} is in both {found[0]!r} and {found[1]!r}. Write "
            f"`old: {{{found[-1]}: {value}}}`, or in a file the columns old_{found[-1]} and "
            f"new_{found[-1]}."
        )
    return found[0]


def _in_order(links: Sequence[Link], history: Panel) -> list[Link]:
    """Refuse a cycle, a repeat or shares over the whole, and put each chain's oldest link first."""
    graph, shares = defaultdict[int, dict[int, Link]](dict), defaultdict[int, float](float)
    for link in links:
        if earlier := graph[link.new].get(link.old):
            raise InputError(f"{link.place}: it repeats {earlier.place}. Remove one.")
        graph[link.new][link.old], shares[link.old] = link, shares[link.old] + link.share
        if shares[link.old] > 1 + _ROUNDING:
            raise InputError(
                f"{link.place}: the shares of {history.name(link.old)} come to "
                f"{shares[link.old]:.4g}, which would count demand twice. Make them 1 at most."
            )
    try:
        order = {row: rank for rank, row in enumerate(TopologicalSorter(graph).static_order())}
    except CycleError as error:
        rows = error.args[1]
        cycle = " -> ".join(history.name(row).removeprefix("series ") for row in rows)
        raise InputError(
            f"{graph[rows[1]][rows[0]].place}: the successors form a cycle: {cycle}. Break it."
        ) from None
    return sorted(links, key=lambda link: order[link.old])
