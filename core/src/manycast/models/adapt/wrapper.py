"""The wrappers that give any model only what it can take. `adapt_model` applies them.

`Adapted` changes the data, and undoes that in the forecast. `Aligned` and `Standalone` choose the
series, and the others fall back.
"""

import json
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import JsonValue

from manycast.contract.errors import InputError, listing, reason_of
from manycast.contract.forecast import TOO_SHORT, Forecast, Future
from manycast.contract.models import (
    OWN_PAST,
    Capabilities,
    DirectModel,
    Drivers,
    Fitted,
    Model,
    Task,
)
from manycast.contract.panel import Bools, Floats, Ints, Panel
from manycast.models.adapt.categories import Vocabulary, one_hot, recoded, vocabulary_of
from manycast.models.adapt.imputation import impute, with_expected, with_unplanned
from manycast.models.adapt.regression import terms_of, varies_by_weekday, without_known
from manycast.models.postprocess import with_failures_marked

# Past these, float32 backends lose the variation and optimisers stop early.
_LARGE_LEVEL = 1e4
_TINY_SPREAD = 1e-3
_FLAT_FOR = 7


def adapt_model(model: Model, task: Task) -> Model:
    """Wrap a model so that it gets all that its capabilities say it lacks."""
    if isinstance(model, Complete):
        return model
    adapted = Adapted(inner=model)
    return Aligned(inner=adapted) if model.capabilities(task).scope == "joint" else adapted


class Complete(Model):
    """A model that gets the data as it is, since it runs those inside it through `Standalone`."""


@dataclass(frozen=True)
class WrappedFit(Fitted):
    """A fit that forecasts through another, and reports that one's details."""

    inner: Fitted | None
    """None if no series could be fitted."""

    def details(self) -> dict[str, JsonValue]:
        return {} if self.inner is None else self.inner.details()


class Adapted(Model):
    """Any model, made to take covariates, missing values and extreme scales."""

    inner: Model

    def fit(self, history: Panel, task: Task) -> Fitted:
        capabilities = self.inner.capabilities(task)
        vocabulary = vocabulary_of(_usable(history, capabilities))
        if type(self.inner).fit is not DirectModel.fit:
            nothing = Future.none(history)
            history = _prepare(history, nothing, capabilities, vocabulary, task).history
        return _Fitted(self.inner.fit(history, task), capabilities, vocabulary, task)

    def load(self, folder: Path, task: Task) -> Fitted:
        saved = json.loads((folder / "categories.json").read_bytes())
        vocabulary = {name: tuple(labels) for name, labels in saved.items()}
        inner = self.inner.load(folder / "state", task)
        return _Fitted(inner, self.inner.capabilities(task), vocabulary, task)


@dataclass(frozen=True)
class _Fitted(WrappedFit):
    inner: Fitted
    capabilities: Capabilities
    vocabulary: Vocabulary
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        return with_unplanned(self._predict, history, future, self.task, self.capabilities.is_apart)

    def _predict(self, history: Panel, future: Future) -> Forecast:
        prepared = _prepare(history, future, self.capabilities, self.vocabulary, self.task)
        forecast = self.inner.predict(prepared.history, prepared.future)
        check_shape(forecast, len(history), self.task)
        return forecast.rescaled(prepared.factor, prepared.shift)

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        future, _ = with_expected(history, future, self.task)
        prepared = _prepare(history, future, self.capabilities, self.vocabulary, self.task)
        given, factor = prepared.history, prepared.factor[rows]
        inner = self.inner.drivers(given, prepared.future, rows)
        from_history = bool(inner) or not (given.known or given.past or given.static)
        if from_history and not inner:
            inner = {OWN_PAST: self.inner.predict(given, prepared.future).mean[rows]}
        drivers = {key: part * factor for key, part in inner.items()}
        level, seasons = prepared.shift[rows], self.task.season(history.lengths)
        history, future = recoded(_usable(history, self.capabilities), future, self.vocabulary)
        for place in np.flatnonzero(np.isin(rows, _regressed(history, self.capabilities))):
            row = rows[place]
            for name, effect in terms_of(history, future, row, int(seasons[row])).items():
                drivers.setdefault(("covariate", name), np.zeros_like(level))[place] += effect
                level[place] -= effect
        if from_history and level.any():
            drivers[OWN_PAST] = drivers.get(OWN_PAST, 0) + level
        return drivers

    def save(self, folder: Path) -> None:
        (folder / "categories.json").write_text(json.dumps(self.vocabulary))
        (folder / "state").mkdir()
        self.inner.save(folder / "state")


@dataclass(frozen=True)
class _Prepared:
    history: Panel
    future: Future
    factor: Floats
    shift: Floats
    """`factor * forecast + shift` is in the user's units."""


def check_shape(forecast: Forecast, series: int, task: Task) -> None:
    """Refuse arrays that NumPy would otherwise broadcast into a wrong forecast."""
    wanted = (series, task.horizon, len(task.quantiles))
    if forecast.mean.shape != wanted[:2]:
        raise ValueError(f"its mean has the shape {forecast.mean.shape}, not {wanted[:2]}")
    if forecast.quantiles is not None and forecast.quantiles.shape != wanted:
        raise ValueError(f"its quantiles have the shape {forecast.quantiles.shape}, not {wanted}")


def _usable(history: Panel, capabilities: Capabilities) -> Panel:
    past = history.past if capabilities.past else {}
    return replace(history, past=past, static=history.static if capabilities.static else {})


def _regressed(history: Panel, capabilities: Capabilities) -> Ints:
    """The series whose known covariates go to the regression."""
    enough = capabilities.shortest_for_known if capabilities.known else np.inf
    regressed = history.observed < enough
    has_own = capabilities.known and capabilities.scope == "local" and not capabilities.categories
    if history.known and has_own:
        # Its own regression has one coefficient for a holiday, whatever day that falls on.
        regressed |= [varies_by_weekday(history, index) for index in range(len(history))]
    return np.flatnonzero((history.observed > 0) & regressed)


def _prepare(
    history: Panel, future: Future, capabilities: Capabilities, vocabulary: Vocabulary, task: Task
) -> _Prepared:
    seasons, observed = task.season(history.lengths), history.observed
    history, future = recoded(_usable(history, capabilities), future, vocabulary)
    factor, shift = np.ones(len(history)), np.zeros((len(history), future.horizon))
    regressed = _regressed(history, capabilities)
    if history.known and len(regressed):
        history, shift = without_known(history, future, seasons, regressed)
    if not capabilities.known:
        history, future = replace(history, known={}), replace(future, known={})
    if not capabilities.categories:
        history, future = one_hot(history, future)
    if not capabilities.missing:
        history, future = impute(history, future, seasons)
    if not capabilities.any_scale:
        centre, factor, flat = _standard_units(history)
        if centre.any() or (factor != 1).any():
            values = (history.values - history.spread_out(centre)) / history.spread_out(factor)
            history, shift = replace(history, values=values), shift + centre[:, None]
        # The forecast is then the centre alone.
        factor = np.where(flat & (observed >= _FLAT_FOR), 0, factor)
    return _Prepared(history, future, factor[:, None], shift)


def _standard_units(history: Panel) -> tuple[Floats, Floats, Bools]:
    """A centre and a unit per series, 0 and 1 unless it is extreme; and which never change.

    Centring every series would rule out multiplicative models.
    """
    level = history.mean(history.values)
    spread = np.sqrt(history.mean((history.values - history.spread_out(level)) ** 2))
    flat = history.reduce(np.fmax, history.values) == history.reduce(np.fmin, history.values)
    level = np.where(flat, history.reduce(np.fmax, history.values), level)
    centre = np.where(np.abs(level) > _LARGE_LEVEL * spread, level, 0)
    return centre, np.where(~flat & (spread < _TINY_SPREAD), spread, 1), flat


class Aligned(Model):
    """Gives a joint model the same series at every call, cut to their common span.

    One under half the usual length falls back instead.
    """

    inner: Model

    def fit(self, history: Panel, task: Task) -> Fitted:
        rows = np.flatnonzero(2 * history.lengths >= np.median(history.lengths))
        aligned = _aligned(history, rows)
        return _OfSameSeries(self.inner.fit(aligned, task), aligned.ids)

    def load(self, folder: Path, task: Task) -> Fitted:
        ids = json.loads((folder / "series.json").read_bytes())
        return _OfSameSeries(self.inner.load(folder, task), ids)


class Standalone(Complete):
    """Any model, made to fit on any panel and forecast any other. Short series fail alone."""

    inner: Model

    def fit(self, history: Panel, task: Task) -> Fitted:
        """Fit the inner model on those series that are long enough for it."""
        shortest = self.inner.capabilities(task).fewest_values
        rows = np.flatnonzero(history.observed >= max(shortest, 1))
        fitted = self._ready(task).fit(history.take(rows), task) if len(rows) else None
        return _OfLongSeries(fitted, shortest)

    def load(self, folder: Path, task: Task) -> Fitted:
        """Read what the fit saved."""
        fitted = None if (folder / "unfitted").exists() else self._ready(task).load(folder, task)
        return _OfLongSeries(fitted, self.inner.capabilities(task).fewest_values)

    def _ready(self, task: Task) -> Model:
        capabilities, model = self.inner.capabilities(task), adapt_model(self.inner, task)
        is_one_by_one = capabilities.scope == "local" and not capabilities.vectorised
        return Refitted(inner=model) if is_one_by_one else model


class Refitted(DirectModel):
    """Lets a local model stand where a global one is expected.

    It fits afresh on whichever series it is asked about. One that raises fails alone.
    """

    inner: Model

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        try:
            return self.inner.fit(history, task).predict(history, future)
        except MemoryError:
            raise
        except Exception as error:
            if len(history) == 1:
                return Forecast.failed(1, future.horizon, reason_of(error))
        halves = [
            (rows, self.forecast(history.take(rows), future.take(rows), task))
            for rows in np.array_split(np.arange(len(history)), 2)
        ]
        return Forecast.assemble(len(history), future.horizon, halves)


@dataclass(frozen=True)
class _OfSomeSeries(WrappedFit):
    why_left_out: ClassVar[str]

    @abstractmethod
    def chosen(self, history: Panel) -> tuple[Ints, Panel]:
        """The rows that the inner fit takes, and their history as it takes it."""

    def predict(self, history: Panel, future: Future) -> Forecast:
        rows, some = self.chosen(history)
        if self.inner is None or not len(rows):
            return Forecast.failed(len(history), future.horizon, self.why_left_out)
        part = self.inner.predict(some, future.take(rows))
        whole = Forecast.assemble(len(history), future.horizon, [(rows, part)])
        others = dict.fromkeys(np.setdiff1d(range(len(history)), rows).tolist(), self.why_left_out)
        return with_failures_marked(replace(whole, failures=others | dict(whole.failures)))

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        (taken, some), places = self.chosen(history), np.full(len(history), -1)
        places[taken] = np.arange(len(taken))
        if self.inner is None or (places[rows] < 0).any():
            return {}
        return self.inner.drivers(some, future.take(taken), places[rows])

    def save(self, folder: Path) -> None:
        if self.inner is None:
            (folder / "unfitted").touch()
        else:
            self.inner.save(folder)


@dataclass(frozen=True)
class _OfLongSeries(_OfSomeSeries):
    shortest: int
    why_left_out = TOO_SHORT

    def chosen(self, history: Panel) -> tuple[Ints, Panel]:
        rows = np.flatnonzero(history.observed >= self.shortest)
        return rows, history.take(rows)


@dataclass(frozen=True)
class _OfSameSeries(_OfSomeSeries):
    ids: list[str]
    why_left_out = "too young for the joint model, or new since its fit"

    def chosen(self, history: Panel) -> tuple[Ints, Panel]:
        row_of = {name: row for row, name in enumerate(history.ids)}
        if absent := [name for name in self.ids if name not in row_of]:
            raise InputError(
                "it forecasts together the series that it was fitted on, and these are absent, "
                f"stopped or too short: {listing(absent)}. Give them, or run the spec again."
            )
        rows = np.array([row_of[name] for name in self.ids])
        return rows, _aligned(history, rows)

    def save(self, folder: Path) -> None:
        (folder / "series.json").write_text(json.dumps(self.ids))
        super().save(folder)


def _aligned(history: Panel, rows: Ints) -> Panel:
    return history.take(rows).tail(int(history.lengths[rows].min()))
