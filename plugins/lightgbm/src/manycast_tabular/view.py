"""What some rows can see: their series as it stood at their origins."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from manycast import Floats, Ints
from manycast_tabular.layout import Layout
from manycast_tabular.rows import Rows
from manycast_tabular.signals import Branch, Signals
from manycast_tabular.windows import Cursor, Track

Feature = tuple[str, Floats]
Kept = TypeVar("Kept")


@dataclass(frozen=True, eq=False)
class View:
    """Some rows, with access to their series only as it stood at each row's origin."""

    signals: Signals
    rows: Rows
    branch: Branch | None = None
    """Forecasts that stand in for the first steps after the origins."""
    paths: Ints | None = None
    """Which of the branch's origins each row has."""
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What `make` gave the first time. The bases share most of their features."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(Kept, self._kept[key])

    @property
    def layout(self) -> Layout:
        return self.signals.layout

    @cached_property
    def origin(self) -> Cursor:
        """The last observed value, which lies before the rows' own origin if that is in a gap."""
        origin = self.signals.grid.cursor(self.rows.series, self.rows.origin)
        if not np.isnan(self.signals.values.take(origin.slot)).any():
            return origin
        slot = np.maximum(self.signals.last_observed[origin.slot], origin.blank + 1)
        return Cursor(slot, origin.blank)

    @cached_property
    def now(self) -> Cursor:
        """The latest value, observed or forecast."""
        if self.branch is None or self.paths is None:
            return self.origin
        return self.branch.cursor.take(self.paths)

    @cached_property
    def target(self) -> Cursor:
        return self.signals.grid.cursor(self.rows.series, self.rows.target)

    @cached_property
    def step(self) -> Ints:
        """From the latest value to the target."""
        return self.target.slot - self.now.slot

    @cached_property
    def steps_left(self) -> Ints:
        """How far past the target the known covariates go. Training must see no further."""
        in_table = self.signals.panel.offsets[self.rows.series + 1] - 1 - self.rows.target
        ahead = self.target.slot - self.origin.slot
        left: Ints = np.minimum(np.maximum(self.layout.horizon - ahead, 0), in_table)
        return left

    @cached_property
    def same_point(self) -> Cursor:
        """The latest value at the target's point of the season."""
        return self.now.back(-self.step % self.layout.season)

    def y(self, logged: bool) -> Track:
        return self.branch.y(logged) if self.branch else self.signals.target(logged).y

    def past(self, name: str) -> Track:
        return self.branch.past[name] if self.branch else self.signals.past(name)
