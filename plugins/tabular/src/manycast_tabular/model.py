"""The base of every model that forecasts by regression on window features."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from manycast import Capabilities, Fitted, Model, Panel, Task
from manycast_tabular.layout import Base
from manycast_tabular.learner import Learner, Regressor
from manycast_tabular.stepwise import Stepwise


class TabularModel(Model):
    """A subclass supplies the learner."""

    rows: int = Field(120_000, ge=100)
    """The most rows to train on, each a series, an origin and a step. Recent ones are favoured."""
    base: Literal["auto", "season", "trend", "recent", "overall"] = "auto"
    """What a forecast departs from: the last value at the same point of the season, that value
    carried on by the series' drift, the recent mean or the mean of all history. `auto` takes the
    best one or two, by held-out error."""

    @abstractmethod
    def learner(self, history: Panel, task: Task) -> Learner:
        """The learner, with any defaults that depend on the shape of the data."""

    @abstractmethod
    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        """Read what `Regressor.save` wrote."""

    def rates(self) -> bool | None:
        """Whether the loss is one for rates. None leaves that to the data."""
        return False

    def bases(self, history: Panel) -> Sequence[Base]:
        """The bases to choose among."""
        if self.rates():
            return ("ratio",)
        return ("season", "trend", "recent", "overall") if self.base == "auto" else (self.base,)

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            scope="global",
            quantiles=True,
            counts=True,
            known=True,
            past=True,
            static=True,
            categories=True,
            missing=True,
            any_scale=True,
            shortest=3,
        )

    def fit(self, history: Panel, task: Task) -> Fitted:
        learner = self.learner(history, task)
        return Stepwise.fit(history, task, learner, self.bases(history), self.rows)

    def load(self, folder: Path, task: Task) -> Fitted:
        return Stepwise.load(folder, lambda stem: self.load_regressor(stem, task))
