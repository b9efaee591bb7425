"""The models `lgt` and `dlt`: their options, and their fit."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from manycast import Capabilities, Fitted, Forecast, Future, Model, Panel, Task
from manycast_bayesian.equations import DltEquations, Equations, GlobalTrend, LgtEquations
from manycast_bayesian.posterior import Convergence, Posterior, Sampling
from manycast_bayesian.report import details_of
from manycast_bayesian.series import FEWEST_FOR_REGRESSION, FEWEST_VALUES, Series, series_of

_PATHS_FOR_QUANTILES = 2000
_FOR_MCMC = ("chains", "warmup", "draws", "unconverged")


class TrendModel(Model):
    """The options that LGT and DLT share."""

    estimator: Literal["map", "mcmc"] = "map"
    """`map` finds the most probable parameters. `mcmc` samples them by NUTS, which carries their
    uncertainty into the forecast, and is far slower."""
    chains: Annotated[int, Field(ge=1, le=16)] = 4
    """For MCMC: the number of chains."""
    warmup: Annotated[int, Field(ge=10, le=100_000)] = 300
    """For MCMC: the draws with which each chain tunes itself, and which are then dropped."""
    draws: Annotated[int, Field(ge=10, le=100_000)] = 300
    """For MCMC: the draws of each chain after its warm-up."""
    unconverged: Literal["fall_back", "keep"] = "fall_back"
    """For MCMC: whether a series whose chains did not converge falls back, or keeps its draws."""
    heteroscedastic: bool = True
    """Whether the errors of a positive series grow as a power of its expected value."""
    paths: Annotated[int, Field(ge=20, le=10_000)] = 200
    """How many sample paths to keep for each series."""

    @model_validator(mode="after")
    def _refuse_idle_options(self) -> Self:
        fields = type(self).model_fields
        idle = [name for name in _FOR_MCMC if getattr(self, name) != fields[name].default]
        if idle and self.estimator == "map":
            raise ValueError(f"`{idle[0]}` is for MCMC. Remove it, or set `estimator: mcmc`.")
        return self

    @property
    @abstractmethod
    def equations(self) -> Equations:
        """The equations that these options choose."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            runtime="jax",
            vectorised=True,
            quantiles=True,
            known=True,
            shortest_for_known=FEWEST_FOR_REGRESSION,
            missing=True,
            any_scale=True,
            shortest=FEWEST_VALUES,
        )

    def fit(self, history: Panel, task: Task) -> Fitted:
        series = series_of(history, task)
        posteriors = self.estimate(series, task)
        estimates = [(one, posteriors[one.digest]) for one in series if one.digest in posteriors]
        return _Estimated(self, task, posteriors, details_of(estimates, sorted(history.known)))

    def load(self, folder: Path, task: Task) -> Fitted:
        saved, posteriors = json.loads((folder / "posteriors.json").read_bytes()), {}
        with np.load(folder / "draws.npz", allow_pickle=False) as file:
            numbers, start = file["draws"], 0
        for digest, (shapes, checks) in saved.items():
            draws = {}
            for name, shape in shapes.items():
                draws[name] = numbers[start : (start := start + np.prod(shape))].reshape(shape)
            posteriors[digest] = Posterior(draws, checks and Convergence(**checks))
        return _Estimated(self, task, posteriors)

    def estimate(self, series: Sequence[Series], task: Task) -> dict[str, Posterior]:
        """Estimate those of the series that can be, and return the posteriors by `digest`."""
        if not (usable := [one for one in series if one.unit and not one.fault]):
            return {}
        # JAX takes seconds to import, and a saved fit can forecast without it.
        from manycast_bayesian.inference import estimate

        is_mcmc = self.estimator == "mcmc"
        sampling = Sampling(self.chains, self.warmup, self.draws) if is_mcmc else None
        found = estimate(self.equations, usable, sampling, task.seed)
        return {one.digest: posterior for one, posterior in found}


class Lgt(TrendModel):
    """Bayesian exponential smoothing with a local and a global trend, and heavy tails."""

    @property
    def equations(self) -> Equations:
        return LgtEquations(self.heteroscedastic)


class Dlt(TrendModel):
    """Bayesian exponential smoothing with a damped local trend, and heavy tails."""

    global_trend: GlobalTrend = "linear"
    """The curve that runs through the whole history, beneath the local trend."""
    damping: Annotated[float, Field(ge=0, le=1)] = 0.8
    """The share of the local slope that is left after each step."""

    @property
    def equations(self) -> Equations:
        return DltEquations(self.heteroscedastic, self.global_trend, self.damping)


@dataclass(frozen=True, eq=False)
class _Estimated(Fitted):
    """The posteriors of a fit. A series whose history has changed since is estimated again."""

    model: TrendModel
    task: Task
    posteriors: Mapping[str, Posterior]
    """By the `digest` of their series."""
    report: dict[str, JsonValue] = field(default_factory=dict)

    def predict(self, history: Panel, future: Future) -> Forecast:
        model, task, series = self.model, self.task, series_of(history, self.task)
        changed = [one for one in series if one.digest not in self.posteriors]
        posteriors = {**self.posteriors, **model.estimate(changed, task)}
        plans = np.empty((len(history), future.horizon, len(history.known)))
        for column, name in enumerate(sorted(history.known)):
            plans[..., column] = future.known[name]

        mean, failures = np.full(plans.shape[:2], np.nan), {}
        bands, paths = (
            np.full((*mean.shape, n), np.nan) for n in (len(task.quantiles), model.paths)
        )
        equations, count = model.equations, max(model.paths, _PATHS_FOR_QUANTILES)
        for row, one in enumerate(series):
            if one.fault:
                failures[row] = one.fault
            elif not one.unit:
                mean[row] = bands[row] = paths[row] = one.mean
            elif (posterior := posteriors[one.digest]).fault and model.unconverged == "fall_back":
                failures[row] = (
                    f"did not converge: {posterior.fault}; see `draws` and `unconverged`"
                )
            else:
                mean[row], drawn = posterior.simulate(equations, one, plans[row], count, task.seed)
                paths[row] = drawn[:, : model.paths]
                bands[row] = np.quantile(drawn, task.quantiles, axis=1).T
        return Forecast(mean, bands, failures, paths)

    def details(self) -> dict[str, JsonValue]:
        return self.report

    def save(self, folder: Path) -> None:
        index = {
            digest: [
                {name: array.shape for name, array in one.draws.items()},
                one.convergence and asdict(one.convergence),
            ]
            for digest, one in self.posteriors.items()
        }
        (folder / "posteriors.json").write_text(json.dumps(index))
        arrays = [array.ravel() for one in self.posteriors.values() for array in one.draws.values()]
        np.savez(folder / "draws.npz", draws=np.concatenate([np.empty(0), *arrays]))
