"""A finished run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd

from manycast import storage
from manycast.data.read import read_again
from manycast.engine.session import Prediction, Trained
from manycast.errors import InputError
from manycast.frames import like
from manycast.keeping import keeping
from manycast.parts import refuse_parts
from manycast.registry import Registry
from manycast.sections import KEYS
from manycast.sources import Sources
from manycast.spec import ExecutorSpec, Spec
from manycast.text import describe_results
from manycast.workbench import Workbench

log = logging.getLogger("manycast")
Result = TypeVar("Result", "Run", Prediction)


@dataclass(frozen=True, eq=False, repr=False)
class Run:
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
    trained: Trained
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
    scenarios: pd.DataFrame | None = None
    """The forecast under each of the spec's `scenarios`, beside the base."""
    in_pandas: Run | None = None
    """The same run with pandas frames, if this one has another library's tables."""
    was_opened: bool = False
    """Whether it comes from a folder, which may be a stranger's."""

    def converted(self, convert: Callable[[pd.DataFrame], Any] | None) -> Run:
        if convert is None:
            return self
        scores = {by: convert(table) for by, table in self.split_scores.items()}
        return replace(_converted(self, convert), split_scores=scores, in_pandas=self)

    def scores(self, by: Literal["step", "series", "level"]) -> pd.DataFrame:
        """Each model's scores in the backtest, for each step, series or level."""
        if by not in ("step", "series", "level"):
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
        """What each model behind the forecast reports of its fit."""
        details = {name: learned.details for name, learned in self.trained.models.items()}
        for tier, trained in self.trained.tiers.items():
            details |= {f"{name} ({tier})": own.details for name, own in trained.models.items()}
        return details

    @property
    def weights(self) -> dict[str, Any]:
        """For each ensemble behind the forecast, its members' weights."""
        return {
            name: facts["weights"] for name, facts in self.details.items() if "weights" in facts
        }

    def predict(
        self, data: object, future: object = None, *, progress: bool = True
    ) -> pd.DataFrame:
        """Forecast from newer history, keeping global models and weights. Notes are logged."""
        prediction = self.predict_in_full(data, future, progress=progress)
        for note in prediction.notes:
            log.warning(note)
        return prediction.forecast

    @keeping()
    def predict_in_full(
        self, data: object, future: object = None, *, progress: bool = True
    ) -> Prediction:
        """As `predict`, with the table of series, the notes, any paths and temporal totals."""
        session = self._on(data, future, needs_future=True, keep=False)._session()
        prediction, convert = session.predict(self.trained, progress), like(data, self.registry)
        return _converted(prediction, convert) if convert else prediction

    def on(self, data: object, future: object = None, *, needs_future: bool = True) -> Workbench:
        """This run's fits with some data: a table, a file, or a spec file that says where it is."""
        return self._on(data, future, needs_future, keep=True)

    def _on(self, data: object, future: object, needs_future: bool, keep: bool) -> Workbench:
        own, sources = self.in_pandas or self, Sources.of(data, future)
        refuse_parts(sources.spec, self.registry, sources.folder)
        tables = list(sources.read(self.spec.data, own.forecast, self.registry))
        calendar, registry = self.trained.calendar, self.registry
        # Popped, so that nothing here holds a large table once it has been read.
        read = read_again(
            self.spec, registry, tables.pop(0), tables[0], calendar, needs_future, keep
        )
        executor = self.spec.executor
        if sources.spec and "executor" in sources.spec.model_fields_set:
            executor = sources.spec.executor
        elif self.was_opened and executor.use != "local":
            # It could name any machine to send the data to.
            executor = ExecutorSpec()
        sections = {key: getattr(sources.spec, key, None) for key in KEYS}
        spec = self.spec.model_copy(update={**sections, "executor": executor})
        return Workbench(spec, read, self.registry, own, sources.folder, sources.files)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """The methods that plugins add, such as `plot`."""
        if name.startswith("_") or name == "registry":
            raise AttributeError(name)
        try:
            method = self.registry.get("method", name, "run")
        except InputError as error:
            raise AttributeError(str(error)) from None
        return partial(method, self.in_pandas or self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the run to a new or empty folder, or in place of an earlier run."""
        storage.save(self.in_pandas or self, Path(path))

    def __repr__(self) -> str:
        if self.in_pandas:
            return repr(self.in_pandas)
        levels = self.split_scores.get("level")
        return describe_results(self.spec, self.leaderboard, levels, self.weights, self.notes)


def _converted(result: Result, convert: Callable[[pd.DataFrame], Any]) -> Result:
    fields = vars(result).items()
    return replace(
        result, **{key: convert(one) for key, one in fields if isinstance(one, pd.DataFrame)}
    )
