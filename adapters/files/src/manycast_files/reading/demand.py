"""From recorded sales to demand: exclusions are left out, and successors inherit history."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from manycast import DataSpec, Floats, Panel, Reader, ReadRequest
from manycast_files.reading.exclusions import excluded
from manycast_files.reading.successors import Successors


@dataclass(frozen=True)
class Demand:
    """The history that models are given."""

    history: Panel
    data: DataSpec
    """With the entries of any file of successors in place of its name."""
    silence: Floats
    """The steps since each series' last value or excluded point, as (series,)."""
    recorded: Floats | None = None
    """The values with the excluded ones left in, if there are any."""
    replaced: Mapping[int, str] = field(default_factory=dict)
    """What replaced a series, by its row."""

    @classmethod
    def of(
        cls,
        sales: Panel,
        marks: Floats | None,
        data: DataSpec,
        request: ReadRequest,
        reader: Reader,
    ) -> Demand:
        """`marks` is shaped like the values, and above 0 where a column under `exclude` is."""
        if not (data.exclude or data.successors):
            return cls(sales, data, sales.silence())
        flags, replaced, unlaunched = np.zeros(len(sales.values)), {}, []
        if data.exclude:
            flags[excluded(sales, marks, data, request, reader)] = 1
        if data.successors:
            successors = Successors.of(sales, data, request, reader)
            unlaunched = [
                one.new for one in successors.links if not np.nansum(sales.series(one.new))
            ]
            (sales, flags), replaced = successors.applied(sales, flags), successors.remarks(sales)
            data = data.model_copy(update={"successors": tuple(successors.entries)})
        history = replace(sales, values=np.where(flags > 0, np.nan, sales.values))
        silence = replace(sales, values=np.where(flags > 0, 0, sales.values)).silence()
        # A product that is yet to be launched has not stopped, however long ago the old one did.
        silence[unlaunched] = 0
        return cls(history, data, silence, sales.values if flags.any() else None, replaced)
