"""The wrapper that gives any model the data that it can take, and undoes that in its forecast."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from manycast.contract.forecast import Forecast, Future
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
from manycast.models.adapt.imputation import impute
from manycast.models.adapt.regression import terms_of, varies_by_weekday, without_known
from manycast.models.adapt.unplanned import with_expected, with_unplanned

# Past these, float32 backends lose the variation and optimisers stop early.
_LARGE_LEVEL = 1e4
_TINY_SPREAD = 1e-3
_FLAT_FOR = 7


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
