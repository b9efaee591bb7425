"""The model `external`: forecasts that another system issued, read from a table."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field, JsonValue

from manycast import (
    Capabilities,
    Dataset,
    DataSpec,
    Fitted,
    Forecast,
    Future,
    InputError,
    Model,
    Panel,
    Registry,
    Task,
    Url,
    as_path,
    configure,
    from_quantile_grid,
    reader_of,
    series_name,
)
from manycast_analysis.keys import positions
from manycast_files.entries import spelt_as
from manycast_files.lookup import Clock
from manycast_files.parsing.columns import rows_of
from manycast_files.remote.credentials import has_credentials
from manycast_planning.issued import Issued, is_of_totals, quantile_columns, with_ids_of

_NOT_ISSUED = "no forecast of every step had been issued by this origin"


class External(Model):
    """Forecasts that another system issued, with the id and time columns, `origin` and `mean`.

    Columns such as `q0.9` give quantiles. Other keys are its source's options, such as `sheet`.
    """

    model_config = ConfigDict(extra="allow")

    path: str | None = None
    """A file, as a URL or relative to the spec."""
    source: str | None = Field(
        None, json_schema_extra={"x-plugin": "dataset", "x-plugin-default": "files"}
    )
    """A dataset plugin, such as `sql`, in place of `path`."""
    time: str | None = None
    """The column of the times that are forecast. Worked out where it is plain."""
    dates: Literal["day_first", "month_first", "year_first", "excel", "unix"] | None = None
    """How to read dates such as 01/02/24."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as 1,234 that could be read either way."""
    unknown_ids: Literal["refuse", "ignore"] = "refuse"
    """What to do with the forecasts of series that the data does not have."""
    read: dict[Literal["folder", "checksum", "has_quantiles"], str | bool] | None = None
    """Filled in by a run: where the spec was, and what the table then held."""

    def pinned(self, folder: Path) -> dict[str, JsonValue]:
        if not (self.path or self.source):
            raise InputError("give the `path` of its table, or a `source`.")
        # A preset pins its spec again, from no folder in particular.
        place = self._folder if self.read and folder == Path() else folder.resolve()
        is_remote = self._is_at_url(place)
        if is_remote and has_credentials(str(as_path(self.path or "", place))):
            raise InputError("workers read its table, so give credentials in the environment.")
        table = self._dataset().read(place, None)
        # It stands in the cache's keys, which could not otherwise tell that a database has changed.
        read: dict[str, JsonValue] = {"folder": place.as_uri(), "checksum": _checksum(table)}
        # A URL is contacted only while there is a `source`, which core clears in a saved run.
        source: dict[str, JsonValue] = {"source": self.source or "files"} if is_remote else {}
        return source | {"read": read | {"has_quantiles": len(quantile_columns(table)) > 1}}

    def capabilities(self, task: Task) -> Capabilities:
        has_quantiles = bool((self.read or {}).get("has_quantiles"))
        return Capabilities(
            scope="global",
            safe=self.source in (None, "files"),
            quantiles=has_quantiles,
            counts=has_quantiles,
            # Its forecasts stand as they were issued, so core must not regress or rescale.
            known=True,
            past=True,
            static=True,
            categories=True,
            missing=True,
            any_scale=True,
            shortest=0,
            any_horizon=True,
            reads_table=True,
        )

    def check(self, history: Panel, task: Task) -> None:
        issued, last = self._issued(history), history.origins.max()
        if not (issued.origins <= last).any():
            end = history.calendar.label(last)
            raise InputError(f"every `origin` in its table is after the data's end, {end}.")
        if is_of_totals(history):
            issued.check_totals(history, may_sum=self.unknown_ids == "refuse")
        elif self.unknown_ids == "refuse" and len(unknown := issued.unknown(history)):
            ids = list(issued.keys.columns)
            table = with_ids_of(spelt_as(self._table(), ids), ids, history)
            row = rows_of(table, [(positions(issued.keys, table, ids) == unknown[0]).argmax()])
            raise InputError(
                f"{self.path or self.source}, {row}: the data has no "
                f"{series_name(issued.keys, unknown[0])}. Correct it, or write "
                "`unknown_ids: ignore`."
            )

    def fit(self, history: Panel, task: Task) -> Fitted:
        return _Fit(self, self._issued(history).after(int(history.origins.min())), task)

    def load(self, folder: Path, task: Task) -> Fitted:
        return _Fit(self, Issued.load(folder), task)

    def newest(self, history: Panel) -> Issued | None:
        """Read the table as it now is. Return None if its file has gone, or it names no source."""
        is_local = self.path and not self._is_at_url(self._folder)
        is_there = self.source or (is_local and self._dataset().files(self._folder))
        return self._issued(history) if is_there else None

    @property
    def _folder(self) -> Path:
        return as_path(str((self.read or {}).get("folder", "")))

    def _is_at_url(self, folder: Path) -> bool:
        is_file = self.source in (None, "files") and self.path is not None
        return is_file and isinstance(as_path(self.path or "", folder), Url)

    def _dataset(self) -> Dataset:
        options = dict(self.model_extra or {}) | ({"path": self.path} if self.path else {})
        kind = Registry().get("dataset", self.source or "files", "source")
        dataset: Dataset = configure(kind, options, "its table", type(self).model_fields)
        return dataset

    def _table(self) -> pd.DataFrame:
        if self._is_at_url(self._folder):
            if not self.source:
                raise InputError("its table is at a URL, which only a spec of your own can name.")
            return _read(self.model_dump_json(), ())
        files = (file.stat() for file in self._dataset().files(self._folder))
        return _read(self.model_dump_json(), tuple((one.st_size, one.st_mtime_ns) for one in files))

    def _issued(self, history: Panel) -> Issued:
        table, data = self._table(), DataSpec(time="date", dates=self.dates, decimal=self.decimal)
        clock = Clock.of_panel(history, data, reader_of(Registry()))
        try:
            return Issued.of(table, history, clock, self.time)
        except InputError as error:
            reason = re.sub(r"data\.(dates|decimal):", r"\1:", str(error))
            raise InputError(f"{self.path or self.source}: {reason}") from None


@lru_cache(maxsize=2)
def _read(options: str, stamps: object) -> pd.DataFrame:
    """Each fold asks for it again."""
    model = External.model_validate(json.loads(options))
    table = model._dataset().read(model._folder, None)
    # Work on another table would be cached as work on the one that was pinned.
    if model._is_at_url(model._folder) and _checksum(table) != (model.read or {}).get("checksum"):
        raise InputError(f"{model.path} changed while it was in use. Try again.")
    return table


def _checksum(table: pd.DataFrame) -> str:
    digest = hashlib.sha256(pd.util.hash_pandas_object(table).to_numpy().tobytes())
    digest.update(repr(list(table)).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class _Fit(Fitted):
    model: External
    issued: Issued
    """What the table held at the fit, for when it cannot be read again."""
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        issued, gap = self.model.newest(history) or self.issued, self.task.gap
        values = issued.latest(history, future.horizon)
        values[:, :gap] = values[:, gap, None]
        bands = None
        # The saved calibration suits a forecast with quantiles only if the fit's had them.
        if min(len(issued.levels), len(self.issued.levels)) > 1:
            grid = np.nan_to_num(values[..., 1:])
            bands = from_quantile_grid(grid, issued.levels, self.task.quantiles, history).bands
        elif len(self.issued.levels) > 1:
            raise InputError("its table no longer has the quantiles that it had at the run.")
        lacking = np.isnan(values if bands is not None else values[..., :1]).any(axis=(1, 2))
        return Forecast(
            values[..., 0], bands, dict.fromkeys(np.flatnonzero(lacking).tolist(), _NOT_ISSUED)
        )

    def save(self, folder: Path) -> None:
        self.issued.save(folder)
