"""Spreading overrides over the series that they cover, and refusing those that conflict."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from manycast import Floats, InputError, ratio
from manycast_planning.override_entries import Placed

_ROUNDING = 1e-9
# A forecast that is raised from next to nothing keeps a spread of at most this many times its own.
_MOST_WIDENED = 4


class _Fixed(NamedTuple):
    """A sum that an override fixes: over its series, at one step or at all of its steps."""

    one: Placed
    steps: slice

    @property
    def size(self) -> int:
        return len(self.one.rows) * int(self.steps.stop - self.steps.start)


def disaggregated(model: Floats, overrides: Sequence[Placed], floors: Floats) -> Floats:
    """Return the means, as (series, step), after the overrides. `floors` is (series,).

    Factors come first, and then amounts to add. Fixed values come last, narrowest first, and a
    wider one is spread over what the narrower ones leave free. Whether overrides conflict does not
    depend on `model`, so any values will do to check them.
    """
    _refuse_repeats(overrides)
    final = model.copy()
    for one in (one for one in overrides if one.override.kind == "multiply"):
        final[one.rows, one.steps] *= one.amount
    for one in (one for one in overrides if one.override.kind == "add"):
        cells = final[one.rows, one.steps]
        added = cells + one.amount * _shares(cells)
        final[one.rows, one.steps] = np.maximum(added, floors[one.rows, None])
    fixed = sorted(_fixed(overrides), key=lambda each: each.size)
    owners = np.full(model.shape, -1)
    for index, each in enumerate(fixed):
        one, where = each.one, (each.one.rows, each.steps)
        cells, inner = final[where], owners[where]
        for other, count in zip(*np.unique(inner[inner >= 0], return_counts=True), strict=True):
            if count < fixed[other].size:
                raise _conflict(one, fixed[other].one, "each fixes part of the other's sum")
        rest, is_free = one.amount - cells[inner >= 0].sum(), inner < 0
        slack = _ROUNDING * max(abs(one.amount), 1)
        is_short = rest < -slack and (floors[one.rows] >= 0).all()
        if not is_free.all() and (is_short or (not is_free.any() and abs(rest) > slack)):
            why = f"the parts that are fixed come to {one.amount - rest:,.6g}"
            raise _conflict(one, fixed[inner.max()].one, why)
        if is_short:
            raise InputError(
                f"{one.place}: that would leave {one.amount:,.6g} to forecast, and these series "
                "are never negative."
            )
        free = cells[is_free]
        # In this order, a share of a target of zero is exactly zero.
        shares = _shares(free) if len(free) else free
        cells[is_free] = rest * shares if (free >= 0).all() else free + (rest - free.sum()) * shares
        final[where], owners[where] = cells, index
    return final


def moved(values: Floats, before: Floats, after: Floats, floors: Floats) -> Floats:
    """Move quantiles or paths, as (row, any), with their means, as (row,).

    They keep their ratio to the mean, and whole numbers stay whole.
    """
    factor = np.where((before > 0) & (after >= 0), ratio(after, before), 1).clip(max=_MOST_WIDENED)
    factor = np.where((after == 0) & (floors >= 0), 0, factor)[:, None]
    new = np.maximum(after[:, None] + (values - before[:, None]) * factor, floors[:, None])
    is_whole = (values % 1 == 0).all(axis=1) & (before % 1 != 0)
    return np.where(
        (after == before)[:, None], values, np.where(is_whole[:, None], new.round(), new)
    )


def _shares(cells: Floats) -> Floats:
    """Each cell's share of its column, by size. Where all are zero, the shares are equal."""
    return np.nan_to_num(ratio(np.abs(cells), np.abs(cells).sum(axis=0)), nan=1 / len(cells))


def _fixed(overrides: Sequence[Placed]) -> Iterator[_Fixed]:
    for one in overrides:
        if one.override.kind == "total":
            yield _Fixed(one, one.steps)
        elif one.override.kind == "set":
            yield from (
                _Fixed(one, slice(at, at + 1)) for at in range(one.steps.start, one.steps.stop)
            )


def _refuse_repeats(overrides: Sequence[Placed]) -> None:
    by_series = defaultdict(list)
    for one in overrides:
        by_series[one.rows.tobytes()].append(one)
    for own in by_series.values():
        for earlier, later in pairwise(sorted(own, key=lambda one: one.steps.start)):
            if later.steps.start < earlier.steps.stop:
                raise _conflict(later, earlier, "they change the same series at the same time")


def _conflict(one: Placed, other: Placed, why: str) -> InputError:
    rival = other.place.removeprefix("overrides: ")
    return InputError(f"{one.place}: it conflicts with {rival}: {why}. Change one of them.")
