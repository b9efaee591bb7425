"""`use: trmf`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field, JsonValue, PositiveFloat, PositiveInt

from manycast import Capabilities, Fitted, Floats, Forecast, Future, InputError, Model, Panel, Task
from manycast_trmf.factorisation import Factorisation, Settings
from manycast_trmf.selection import Error, choose, default_lags, forecast_error

SHORTEST = 8
_STEPS, _SEASONS, _SERIES_TO_CHOOSE_BY = 1000, 8, 1000


class TRMF(Model):
    """Temporal regularised matrix factorisation (Yu, Rao and Dhillon, 2016)."""

    rank: PositiveInt | None = None
    """The number of factors, which is at most that of series. By default it is chosen, up to 32."""
    lags: tuple[PositiveInt, ...] | None = Field(None, min_length=1)
    """The lags of the factors' autoregression. By default the latest few, and the seasons'."""
    penalty: PositiveFloat | None = None
    """How strongly factors keep to their autoregression, and loadings shrink. By default chosen."""
    lag_penalty: PositiveFloat | None = None
    """How strongly the autoregression's weights shrink. By default it is chosen."""
    cross_lags: bool | None = None
    """Whether a factor reads the others' past, so that a series can lead. By default chosen."""
    history: int | None = Field(None, ge=SHORTEST)
    """How many of the latest steps it reads. The default is 1,000, or eight seasons if more."""

    def capabilities(self, task: Task) -> Capabilities:
        # Not `joint`, which would cut every series to the shortest: a late start is only a gap.
        return Capabilities(
            scope="global",
            together=True,
            missing=True,
            shortest=SHORTEST,
            any_horizon=True,
        )

    def check(self, history: Panel, task: Task) -> None:
        if not history.shared and len(history) > 1:
            raise InputError(
                "its factors are shared by all series, so they must share one calendar, and "
                "`origin: own` says that they do not. Choose a model that treats series apart."
            )
        if self.lags and 2 * max(self.lags) > (steps := self.steps(history, task)):
            raise InputError(
                f"`lags` reaches {max(self.lags)} steps back, which needs twice as many to learn "
                f"from, and it reads {steps}. Shorten `lags`, or give more history."
            )

    def steps(self, history: Panel, task: Task) -> int:
        """Return how many of the latest steps it reads."""
        wanted = self.history or max(_STEPS, _SEASONS * task.seasons[0], 4 * max(self.lags or [1]))
        return min(wanted, int(history.lengths.max()))

    def settings(self, values: Floats, task: Task, judge: Callable[[Floats], Error]) -> Settings:
        """Choose what the options leave out, by `judge`'s errors on (series, step) values."""
        given = self.model_dump(exclude_none=True, exclude={"history"})
        given["lags"] = sorted(set(self.lags or default_lags(task, values.shape[1])))
        if self.rank:
            given["rank"] = min(self.rank, len(values))
        drawn = np.random.default_rng(task.seed).permutation(len(values))[:_SERIES_TO_CHOOSE_BY]
        return choose(given, len(values), judge(values[np.sort(drawn)]))

    def fit(self, history: Panel, task: Task) -> Fitted:
        values = history.last(self.steps(history, task))
        settings = self.settings(values, task, lambda some: forecast_error(some, task.horizon))
        return _Chosen(self, settings, task)

    def load(self, folder: Path, task: Task) -> Fitted:
        return _Chosen(
            self, Settings.model_validate_json((folder / "trmf.json").read_bytes()), task
        )


@dataclass(frozen=True)
class _Chosen(Fitted):
    """Keeps the settings alone. The factors belong to a history, so each forecast finds its own."""

    model: TRMF
    settings: Settings
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        values = history.last(self.model.steps(history, self.task))
        mean = Factorisation.of(values, self.settings).forecast(future.horizon)
        empty = np.flatnonzero(np.isnan(values).all(axis=1)).tolist()
        reason = f"no value in the last {values.shape[1]} steps"
        return Forecast(mean, failures=dict.fromkeys(empty, reason))

    def save(self, folder: Path) -> None:
        (folder / "trmf.json").write_text(self.settings.model_dump_json())

    def details(self) -> dict[str, JsonValue]:
        return self.settings.model_dump(mode="json")
