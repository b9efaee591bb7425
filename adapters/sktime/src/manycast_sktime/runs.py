"""The runs behind one fitted `ManycastForecaster`.

sktime lets each call name its own steps and quantiles, while a run is fitted for stated ones. So a
request that the first run does not cover gets a run of its own, on the same data.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

import manycast
from manycast import InputError, Ints, Registry, Run, Spec
from manycast_sktime.observations import Observations

_STAND_IN = (
    "`fit` was not given the future covariates, so this run's own `forecast` holds each at its "
    "last value. The forecaster's `predict` uses the X that it is given."
)


@dataclass(eq=False)
class Runs:
    """A spec and its data, with the runs that have been made of them."""

    spec: dict[str, Any]
    """The spec without `data`. It lacks `horizon` if neither the user's spec nor `fit` had one."""
    fitted_on: Observations
    latest: Observations
    """The same, or with the rows that `update` has added since."""
    made: dict[tuple[int, tuple[float, ...]], Run] = field(default_factory=dict)
    """By horizon and quantile levels."""

    @classmethod
    def fit(cls, spec: dict[str, Any], observed: Observations, ticks: Ints | None) -> Runs:
        """Run the spec far enough ahead for `ticks`. With no horizon, it is only checked."""
        runs = cls(spec, observed, observed)
        if ticks is not None:
            runs.spec = spec | {"horizon": runs._horizon(ticks)}
        if runs.first() is None:
            one_step = spec | {"data": observed.data, "horizon": 1}
            manycast.check(one_step, observed.with_future(runs._settings.backtest.gap + 1))
        return runs

    def first(self) -> Run | None:
        """Return the run at the spec's own horizon and quantiles, if it has a horizon."""
        horizon = self.spec.get("horizon")
        return self._run(horizon, self._settings.quantiles) if horizon else None

    def forecast(
        self, ticks: Ints, X: pd.DataFrame | None, levels: Sequence[float] = ()
    ) -> pd.DataFrame:
        """Return the mean, or else the quantiles at `levels`, indexed as `y` is."""
        latest, asked = self.latest, [round(float(level), 12) for level in levels]
        latest.require_plan(X, ticks)
        run = self._run(self._horizon(ticks), tuple(sorted({*self._settings.quantiles, *asked})))
        forecast = run.forecast
        if latest is not self.fitted_on or latest.data["known"]:
            table = latest.with_future(run.spec.steps.stop, X)
            origin = {"origin": latest.data["origin"]} if "origin" in latest.data else {}
            forecast = run.predict(table, progress=False, **origin)
        return latest.at(forecast, ticks)[[f"q{level}" for level in asked] or ["mean"]]

    @property
    def _settings(self) -> Spec:
        return manycast.configure(Spec, {"horizon": 1} | self.spec)

    def _horizon(self, ticks: Ints) -> int:
        steps = int(self.latest.steps(ticks).max()) - self._settings.backtest.gap
        return max(steps, self._settings.horizon)

    def _run(self, horizon: int, levels: tuple[float, ...]) -> Run:
        if (horizon, levels) not in self.made:
            observed = self.fitted_on
            if self.spec.get("reconcile") and (observed.last[observed.data["id"]] == "__total").any(
                axis=None
            ):
                raise InputError(
                    "y has sktime's `__total` rows, which `reconcile` would count twice. Give it "
                    "the bottom level alone, or remove `reconcile`."
                )
            spec = self.spec | {"data": observed.data, "horizon": horizon, "quantiles": levels}
            table = observed.with_future(self._settings.backtest.gap + horizon)
            run = manycast.run(spec, table, progress=False)
            notes = (*run.notes, _STAND_IN) if observed.data["known"] else run.notes
            self.made[horizon, levels] = replace(run, notes=notes)
        return self.made[horizon, levels]

    def __eq__(self, other: object) -> bool:
        """`made` is left out, since it follows from the rest."""
        return (
            isinstance(other, Runs)
            and self.spec == other.spec
            and self.fitted_on.table.equals(other.fitted_on.table)
            and self.latest.table.equals(other.latest.table)
        )

    def __getstate__(self) -> dict[str, Any]:
        """sktime copies and pickles forecasters, and a run's registry holds modules."""
        saved = {key: run.saved(with_files=False) for key, run in self.made.items()}
        return vars(self) | {"made": saved}

    def __setstate__(self, state: dict[str, Any]) -> None:
        registry = Registry()
        made = {key: Run.of(saved, registry) for key, saved in state["made"].items()}
        vars(self).update(state, made=made)
