"""A finished run, and the workbench on which plugins try its fits."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from manycast.api.methods import PluginMethods
from manycast.api.newer import Sources, lengthened, spec_for_newer
from manycast.api.output import check_files, write_table
from manycast.api.parts import refuse_parts
from manycast.api.stores import Location, SavedRun, store_at
from manycast.api.text import describe_notes, describe_scores
from manycast.contract.errors import InputError, reason_of, suggest
from manycast.contract.forecast import Forecast, Future
from manycast.contract.keeping import keeping
from manycast.contract.panel import Bools, Floats, Ints, Panel
from manycast.contract.parsers import ReadRequest
from manycast.contract.sections import Sections
from manycast.contract.spec import ExecutorSpec, Spec
from manycast.data.read import Data, read_again
from manycast.data.sources import LoadedSpec, read_file, sections_of
from manycast.data.table import like, to_pandas
from manycast.engine import tables
from manycast.engine.fitting import TrainedState
from manycast.engine.middleware import Context
from manycast.engine.plan import Plan
from manycast.engine.predict import FittedModel, PredictResult, predict
from manycast.engine.prediction import Prediction, newer_prediction
from manycast.engine.problem import Problem, resume
from manycast.registry.locations import as_path
from manycast.registry.plugins import Registry

log = logging.getLogger("manycast")
_TABLES = "forecast", "leaderboard", "backtest", "series", "paths", "temporal", "history"
_SPLITS = "step", "series", "level"
WithTables = TypeVar("WithTables", "Run", Prediction)


@dataclass(frozen=True, eq=False, repr=False)
class Run(PluginMethods):
    """A finished run: its forecast, its scores and its fitted models.

    `manycast.run` and `manycast.load` return one. Print it to see the leaderboard and the notes.
    Plugins add methods to it, such as `plot` and `explain`.
    """

    forecast: pd.DataFrame
    """The id and time columns, then `mean` and a column per quantile."""
    leaderboard: pd.DataFrame
    """Each model's scores in the backtest, best first."""
    backtest: pd.DataFrame
    """Each model's forecasts in each fold, beside the actual values."""
    series: pd.DataFrame
    """Per series: its status, what forecast it, and why if it fell back."""
    notes: tuple[str, ...]
    """What was assumed, left out or worked around."""
    trained: TrainedState
    versions: Mapping[str, str]
    """The libraries that made the run."""
    registry: Registry = field(default_factory=Registry)
    paths: pd.DataFrame | None = None
    """The forecast's rows with a column per sample path, if the delivered model draws them."""
    split_scores: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """What `scores` returns."""
    temporal: pd.DataFrame | None = None
    """Totals over longer periods, if `reconcile` asks for them."""
    history: pd.DataFrame | None = None
    """The last steps of each series and total, as `actual`, for charts. Older runs have none."""
    sections: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The table of each of the spec's sections, which is also `run.KEY`."""
    in_pandas: Run | None = None
    """The same run with pandas frames, if this one has another library's tables."""
    was_opened: bool = False
    """Whether it comes from a folder, which may be a stranger's."""

    @classmethod
    def of(cls, saved: SavedRun, registry: Registry, was_opened: bool = False) -> Run:
        """Make a run from what a store keeps."""
        tables = dict(saved.tables)
        own: dict[str, Any] = {key: tables.pop(key, None) for key in _TABLES}
        own["split_scores"] = {by: tables.pop(f"by_{by}") for by in _SPLITS if f"by_{by}" in tables}
        own |= {"notes": tuple(saved.notes), "trained": saved.state, "versions": saved.versions}
        return cls(**own, sections=tables, registry=registry, was_opened=was_opened)

    def saved(self, with_files: bool = True) -> SavedRun:
        """Return the run as plain data for a store, with the files that plugins make of it."""
        run, files = self.in_pandas or self, {}
        for name in self.registry.entries("run_file") if with_files else ():
            try:
                files[name] = self.registry.get("run_file", name, name)(run)
            except Exception as error:
                # The forecast matters more than anything made from it.
                log.warning("%s was not written: %s", name, reason_of(error))
        tables = {key: table for key in _TABLES if (table := getattr(run, key)) is not None}
        tables |= {f"by_{by}": table for by, table in run.split_scores.items()}
        return SavedRun({**tables, **run.sections}, run.notes, run.trained, run.versions, files)

    def converted(self, convert: Callable[[pd.DataFrame], Any] | None) -> Run:
        """Return the same run with every table passed through `convert`, such as to Polars."""
        if convert is None:
            return self
        scores = {by: convert(table) for by, table in self.split_scores.items()}
        return replace(_converted(self, convert), split_scores=scores, in_pandas=self)

    def with_table(self, key: str, table: pd.DataFrame, notes: Sequence[str]) -> Run:
        """Return the run with a section's table and notes."""
        return replace(self, sections={**self.sections, key: table}, notes=(*self.notes, *notes))

    def scores(self, by: Literal["step", "series", "level"]) -> pd.DataFrame:
        """Return the backtest's scores, with a row for each model and step, series or level."""
        if by not in _SPLITS:
            raise InputError(f"by: must be 'step', 'series' or 'level'; got {by!r}.")
        if by == "level" and not self.spec.reconcile:
            raise InputError("by: this run has no levels. They come with `reconcile`.")
        if by not in self.split_scores:
            raise InputError(
                f"This run was saved without scores by {by}. Run its model/spec.yaml again, or "
                "work them out from its `backtest` table."
            )
        return self.split_scores[by]

    @property
    def spec(self) -> Spec:
        """The spec, with the columns, seasons and models that were worked out."""
        return self.trained.spec

    @property
    def details(self) -> dict[str, dict[str, Any]]:
        """What each model behind the forecast, and every other ensemble, reports of its fit."""
        details = {name: saved.details for name, saved in self.trained.models.items()}
        for tier, trained in self.trained.tiers.items():
            details |= {f"{name} ({tier})": own.details for name, own in trained.models.items()}
        return details

    @property
    def weights(self) -> dict[str, Any]:
        """For each ensemble, its members' weights."""
        return {name: own["weights"] for name, own in self.details.items() if "weights" in own}

    def predict(
        self, data: object, future: object = None, *, progress: bool = True, **keys: Any
    ) -> pd.DataFrame:
        """Forecast from newer history, keeping global models and weights. Notes are logged.

        `keys` may give another `horizon`, or say how to read this table, as `gaps="zero"` does.

        >>> days = pd.date_range("2024-01-01", periods=30)
        >>> sales = pd.DataFrame({"day": days, "units": range(30)})
        >>> last_week = manycast.run({"horizon": 2, "models": {"line": "drift"}}, sales[:-7])
        >>> last_week.predict(sales)["mean"].tolist()
        [30.0, 31.0]
        """
        prediction = self.predict_in_full(data, future, progress=progress, **keys)
        for note in prediction.notes:
            log.warning(note)
        return prediction.forecast

    @keeping()
    def predict_in_full(
        self, data: object, future: object = None, *, progress: bool = True, **keys: Any
    ) -> Prediction:
        """Forecast as `predict` does, and also return the notes and the other tables."""
        bench = self._on(data, future, keys, needs_future=True, keep=False)
        sections = sections_of(bench.spec, self.registry, at_predict=True)
        for section in sections.values():
            section.check(bench)
        fields = vars(replace(bench.predict(Context(progress)), sections=bench._run.sections))
        run = bench.with_sections(replace(bench._run, **fields), sections)
        run = replace(run, sections={key: run.sections[key] for key in sections})
        prediction = Prediction(**{key: getattr(run, key) for key in fields})
        convert = like(data.table if isinstance(data, Sources) else data, self.registry)
        return _converted(prediction, convert) if convert else prediction

    def on(
        self, data: object, future: object = None, *, needs_future: bool = True, **keys: Any
    ) -> Workbench:
        """Join this run's fits to some data: a table, a file, or a spec that says where it is."""
        return self._on(data, future, keys, needs_future, keep=True)

    def _on(
        self, data: object, future: object, keys: Mapping[str, Any], needs_future: bool, keep: bool
    ) -> Workbench:
        own, sources = self.in_pandas or self, Sources.of(data, future, self.registry)
        refuse_parts(sources.loaded)
        given, folder, _ = sources.loaded or (None, Path(), None)
        spec = spec_for_newer(self.trained, sources.loaded, keys, needs_future)
        if spec.horizon > self.spec.horizon:
            own = replace(own, trained=lengthened(self.trained, spec.horizon, self.registry))
        tables = list(sources.read(spec.data, own.forecast, self.registry))
        needed, state = spec.steps if needs_future else slice(0), own.trained
        request = ReadRequest(state.fitted_spec.steps.stop, needed, state.calendar, folder)
        # Popped, so that nothing here holds a large table once it has been read.
        read = read_again(spec, self.registry, request, keep, tables.pop(0), tables[0])
        if spec.horizon > self.spec.horizon:
            read.notes.append(f"The backtest tried only the first {self.spec.horizon} steps.")
        executor = self.spec.executor
        if given and "executor" in given.model_fields_set:
            executor = given.executor
        elif self.was_opened and executor.use != "local":
            # It could name any machine to send the data to.
            executor = ExecutorSpec()
        ended = spec.sections.keys() - sections_of(spec, self.registry, at_predict=True)
        sections = dict.fromkeys(ended) | ((given and given.model_extra) or {})
        spec = spec.model_copy(update={**sections, "executor": executor})
        return Workbench(spec, read, self.registry, own, folder, sources.files(), given)

    def __getattr__(self, name: str) -> Any:
        """A method that a plugin adds; or a section's table, which is None if not asked for."""
        if name.startswith("_") or name in ("registry", "sections"):
            raise AttributeError(name)
        if name in self.sections or name in self.registry.names("section"):
            return self.sections.get(name)
        try:
            method = self.registry.get("method", name, "run")
        except InputError as error:
            raise AttributeError(str(error)) from None
        return partial(method, self.in_pandas or self)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.registry.entries("method"), *self.sections]

    def _repr_html_(self) -> str | None:
        return self.to_html() if "to_html" in self.registry.entries("method") else None

    def save(self, path: Location) -> None:
        """Write the run to a new or empty folder, or in place of an earlier run."""
        store = store_at(path, self.registry)
        store.check()
        store.save(self.saved())

    def __repr__(self) -> str:
        if self.in_pandas:
            return repr(self.in_pandas)
        levels = self.split_scores.get("level", pd.DataFrame())
        lines = describe_scores(self.spec, self.leaderboard, levels, self.backtest)
        lines += [""] if self.weights and len(levels) else []
        for name, shares in self.weights.items():
            listed = ", ".join(f"{member} {share:.2f}" for member, share in shares.items())
            lines.append(f"Weights of {name}: {listed}.")
        return "\n".join(lines + describe_notes(self.notes))


def _converted(result: WithTables, convert: Callable[[pd.DataFrame], Any]) -> WithTables:
    tables = {k: convert(one) for k, one in vars(result).items() if isinstance(one, pd.DataFrame)}
    return replace(result, **tables, sections={k: convert(t) for k, t in result.sections.items()})


@dataclass(frozen=True, eq=False)
class Workbench:
    """Data as manycast has read it, for a plugin's command or method to work on.

    `manycast.read(spec)` returns one. `run.on(data)` returns one that also has the run's fits, and
    so can forecast. Its tables are always pandas tables.
    """

    spec: Spec
    _data: Data
    registry: Registry
    run: Run | None = None
    folder: Path = Path()
    """What the spec's paths are relative to."""
    inputs: Sequence[Path] = ()
    """Files that `write` must not replace."""
    _given: Spec | None = None

    @property
    def history(self) -> Panel:
        """The history of every series, stopped ones included. It has no totals."""
        return self._data.history

    @property
    def recorded(self) -> Floats:
        """`history.values`, with the values that `data.exclude` took out left in."""
        return self.history.values if self._data.recorded is None else self._data.recorded

    @property
    def future(self) -> Future:
        """Every step that the models forecast, of which `spec.steps` are delivered."""
        return self._data.future

    @property
    def stopped(self) -> Bools:
        """Which series have stopped, and so are not forecast, as (series,)."""
        return self._data.stopped

    @property
    def notes(self) -> Sequence[str]:
        """What was assumed or left out in reading the data."""
        return self._data.notes

    def times(self, ticks: Ints) -> pd.Index[Any]:
        """Convert a flat array of ticks to times of the user's own type."""
        return self._data.styled_times(ticks)

    def actuals(self, steps: int | None = None) -> pd.DataFrame:
        """Return the last steps of each series, as the id and time columns and `actual`."""
        return tables.history_table(self._data, self.history.tail(steps), self.history.keys)

    def changed(self, history: Panel | None = None, future: Future | None = None) -> Workbench:
        """Return a workbench with another history or future for the same series."""
        history = self.history if history is None else history
        data = replace(self._data, history=history, future=future or self.future)
        return replace(self, _data=data)

    def with_plan(self, future: object) -> Workbench:
        """Read again with another future table, or a file relative to the spec."""
        if isinstance(future, str | PathLike):
            future = read_file(as_path(future), self.spec.data, self.registry, self.folder, True)
        if self._data.again is None:
            raise InputError("Another future table needs a section in the spec, or `run.on`.")
        return replace(self, _data=self._data.again(future))

    def predict(self, context: Context | None = None) -> Prediction:
        """Forecast this data with the run's fits. No section, such as `overrides`, is applied."""
        return newer_prediction(self._problem(), self._run.trained, context or Context())

    def with_sections(self, run: Run, sections: Sections) -> Run:
        """Let each section adjust a run's forecast of this data, and then add its table."""
        for section in sections.values():
            run = section.adjust(replace(self, run=run)) or run
        for key, section in sections.items():
            run = run.with_table(key, *section.results(replace(self, run=run)))
        return run

    def forecasts(self, rows: Ints | None = None) -> dict[str, Forecast]:
        """Return the unreconciled forecast of each model behind the delivered one, by name.

        Stopped series are NaN. So are those outside `rows`, unless a model needs all at once.
        """
        rows = np.arange(len(self.history)) if rows is None else rows
        result = predict(self._problem(), self._run.trained, Context(), rows)
        shape = len(self.history), self.future.horizon
        return {
            name: Forecast.assemble(*shape, [(result.origin.rows, one.forecast)])
            for name, one in result.models.items()
        }

    def fitted(self, name: str) -> FittedModel:
        """Open one of the fitted models behind the delivered forecast, on this data."""
        (plan, result), saved = self._predicted, self._run.trained.models
        if name not in result.models:
            hint = suggest(name, result.models)
            raise InputError(f"No model behind the delivered forecast is named {name!r}. {hint}")
        return FittedModel(plan.nodes[name], saved[name], result, plan)

    @cached_property
    def _predicted(self) -> tuple[Plan, PredictResult]:
        problem = self._problem()
        return problem.plan, predict(problem, self._run.trained, Context())

    def in_pandas(self, table: object, what: str) -> pd.DataFrame:
        """Convert a pandas, Polars or Arrow table to pandas. `what` names it in a message."""
        return to_pandas(table, what, self.registry)

    def write(self, table: pd.DataFrame, path: Path) -> None:
        """Write a table as CSV, Parquet or Excel, by the path's suffix."""
        check_files([path], self.registry, self.inputs)
        write_table(table, path, self.registry)

    @property
    def _run(self) -> Run:
        if self.run is None:
            raise InputError("This needs a run's fits: use `run.on(data)`.")
        return self.run

    def _problem(self) -> Problem:
        own = self.spec.model_copy(update={"models": self._given and self._given.models})
        return resume(self._run.trained, self._data, LoadedSpec(own, self.folder, self.registry))
