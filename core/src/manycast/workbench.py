"""Data as manycast reads it, with a run's fits to try on it. Commands and sections work on this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from manycast import storage
from manycast.calendar import Ints
from manycast.data.columns import label
from manycast.data.dates import length_named
from manycast.data.read import Data, read_file
from manycast.data.stamps import parse_times
from manycast.engine import explaining, tables
from manycast.engine.origins import present
from manycast.engine.pipeline import Pipeline
from manycast.engine.session import Prediction, Session
from manycast.errors import InputError, suggest
from manycast.forecast import Forecast
from manycast.frames import to_pandas
from manycast.groups import labels_of
from manycast.panel import Bools, Future, Panel
from manycast.registry import Registry
from manycast.spec import Spec

if TYPE_CHECKING:
    from manycast.results import Run


@dataclass(frozen=True, eq=False)
class Workbench:
    """From `manycast.read(spec)`, or with fits from `run.on(data)`. Its tables are pandas'."""

    spec: Spec
    _data: Data
    registry: Registry
    run: Run | None = None
    folder: Path = Path()
    """What the spec's paths are relative to."""
    inputs: Sequence[Path] = ()
    """Files that `write` must not replace."""

    @property
    def history(self) -> Panel:
        """Every series, stopped ones too, and no totals."""
        return self._data.history

    @property
    def future(self) -> Future:
        return self._data.future

    @property
    def stopped(self) -> Bools:
        return self._data.stopped

    @property
    def notes(self) -> Sequence[str]:
        return self._data.notes

    def times(self, ticks: Ints) -> pd.Index[Any]:
        """The times of a flat array of ticks, in the user's own type."""
        return self._data.styled_times(ticks)

    def tick(self, time: object, place: str) -> int:
        """The tick of the step that a time falls in. `place` is where the user gave it."""
        return self._floor(self._instant(time, place))

    def first_tick(self, time: object, place: str) -> int:
        """Of the first step dated at that time or later. A month's row stands for all its days."""
        instant, calendar = self._instant(time, place), self.history.calendar
        tick = self._floor(instant)
        dated = calendar.times(np.array([tick]))[0]
        if calendar.unit == "day":
            dated, instant = dated.normalize(), instant.normalize()
        return tick + calendar.step * bool(calendar.unit != "month" and dated < instant)

    def last_tick(self, time: object, place: str) -> int:
        """Of the last step dated up to that time, or within the day or period that it names."""
        instant, calendar = self._instant(time, place), self.history.calendar
        if calendar.unit != "integer" and (length := length_named(label(time))):
            instant += length
            instant -= pd.Timedelta(microseconds=1)
        tick = self._floor(instant)
        # A closed day counts as the next open one.
        is_later = calendar.unit != "month" and calendar.times(np.array([tick]))[0] > instant
        return tick - calendar.step * bool(is_later)

    def _instant(self, time: object, place: str) -> Any:
        calendar, data = self.history.calendar, self.spec.data
        if calendar.unit == "integer":
            data = data.model_copy(update={"frequency": "1"})
        try:
            times, _ = parse_times(pd.Index([label(time)]), data, [])
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        if times.hasnans or isinstance(times, pd.DatetimeIndex) == (calendar.unit == "integer"):
            example = calendar.label(self.history.origins[0])
            raise InputError(
                f"{place}: cannot read {label(time)!r} as a time. Write one like {example}."
            )
        if not isinstance(times, pd.DatetimeIndex) or times.tz is calendar.zone:
            return times[0]
        if times.tz is None or calendar.zone is None:
            return times[0].tz_localize(calendar.zone, True, "shift_forward")
        return times[0].tz_convert(calendar.zone)

    def _floor(self, instant: Any) -> int:
        calendar = self.history.calendar
        tick = int(calendar.ticks(pd.Index([instant]))[0])
        return tick - (tick - int(self.history.origins[0])) % calendar.step

    def rows(self, where: Mapping[str, object] | str, place: str) -> Ints:
        """The series with these values, or one of a list, in id or static columns.

        As text it is `store=7,item=tea`, or the value alone where there is one id column.
        """
        history = self.history
        columns = list(dict.fromkeys([*map(str, history.keys), *history.static]))
        if isinstance(where, str):
            parts = [part.partition("=") for part in where.split(",")]
            is_bare = len(history.keys.columns) == 1 and parts[0][0].strip() not in columns
            is_bare |= len(history.keys.columns) == 1 and "=" not in where
            where = (
                {columns[0]: where} if is_bare else {name.strip(): one for name, _, one in parts}
            )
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

    def actuals(self, steps: int | None = None) -> pd.DataFrame:
        """The last steps of each series: the id and time columns, and `actual`."""
        return tables.history_table(self._data, self.history.tail(steps), self.history.keys)

    def changed(self, history: Panel | None = None, future: Future | None = None) -> Workbench:
        """With other values, or cut earlier, for the same series."""
        history = self.history if history is None else history
        return replace(
            self, _data=replace(self._data, history=history, future=future or self.future)
        )

    def with_plan(self, future: object) -> Workbench:
        """Read again with another future table, or a file relative to the spec."""
        if isinstance(future, str | PathLike):
            future = read_file(
                Path(future), self.spec.data, self.registry, self.folder, is_future=True
            )
        return replace(self, _data=self._data.with_plan(future))

    def predict(self) -> Prediction:
        """What the run delivers from this data, with nothing refitted that `predict` keeps."""
        return self._session().predict(self._run.trained, progress=False)

    def forecasts(self, rows: Ints | None = None) -> dict[str, Forecast]:
        """Of each model behind the delivered one, unreconciled. Stopped series are NaN.

        So are those outside `rows`, unless a model needs all series at once.
        """
        session = self._session()
        origin = present(session.data, self.spec, session.plan.task)
        if rows is not None and explaining.treats_apart(session.plan):
            origin = explaining.narrowed(origin, np.flatnonzero(np.isin(origin.rows, rows)))
        settled = Pipeline(session.plan, False).predict(origin, self._run.trained.models)
        shape = len(self.history), self.spec.horizon
        return {
            name: Forecast.assemble(*shape, [(origin.rows, one.forecast)])
            for name, one in settled.items()
        }

    def account(self, rows: Ints) -> explaining.Account:
        """What the delivered mean is made of, for ascending series that have not stopped."""
        return explaining.account(self._session(), self._run.trained, rows)

    def in_pandas(self, table: object, what: str) -> pd.DataFrame:
        """A pandas, Polars or Arrow table, as pandas'. `what` names it in a message."""
        return to_pandas(table, what, self.registry)

    def write(self, table: pd.DataFrame, path: Path) -> None:
        """As CSV, Parquet or Excel, by the suffix."""
        self.check_destination(path)
        storage.write_table(table, path, self.registry)

    def check_outputs(self, table: Path | None, chart: Path | None) -> None:
        """Refuse a command's `--out` or `--chart` before the work starts."""
        if chart and chart.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--chart: {chart} is a web page, so end its name in .html.")
        if table:
            self.registry.entry("writer", table.suffix.lower(), str(table))
        for path in filter(None, (table, chart)):
            self.check_destination(path)

    def check_destination(self, path: Path) -> None:
        taken = [*self.inputs, *storage.own_files(path.parent)]
        if path.is_dir() or path.resolve() in [one.resolve() for one in taken]:
            raise InputError(f"Writing {path} would replace something in use. Choose another name.")

    @property
    def _run(self) -> Run:
        if self.run is None:
            raise InputError("This needs a run's fits: use `run.on(data)`.")
        return self.run

    def _session(self) -> Session:
        return Session.resume(self._run.trained, self._data, self.registry, self.spec.executor)
