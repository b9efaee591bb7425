"""What every model must do. Most checks run it through the engine, as a user would."""

import os
import pickle
from collections.abc import Callable
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from manycast import Capabilities, Floats, ManycastError, Run, contained
from manycast.api.forecasting import open_problem
from manycast.data.sources import LoadedSpec
from manycast.engine.jobs import Job
from manycast.engine.origins import present
from manycast.models.baselines import Naive
from manycast.testing import common
from manycast.testing.common import LEVELS, SWING, Entry, Plugins, require, require_close, run_on

# Float32 backends round at about this, at the sample's levels.
_SAME = 1e-3


def _values(forecast: pd.DataFrame) -> Floats:
    return forecast.filter(regex=r"^(mean|q0\.\d+)$").to_numpy(float)


def _first_job(model: Entry, plugins: Plugins, table: pd.DataFrame) -> tuple[Job, Capabilities]:
    """Prepare the engine's job that fits the model with every covariate and forecasts."""
    spec = common.spec_for(model, data=common.COVARIATES)
    problem = open_problem(LoadedSpec.of(spec, plugins), table)
    plan, node = problem.plan, problem.plan.nodes["subject"]
    origin = present(problem.data, plan.spec, plan.task)
    history, task = origin.history, origin.task
    members = dict.fromkeys(node.members, Naive().forecast(history, origin.future, task))
    future = replace(origin.future, forecasts=members)
    return Job(node.factory, task, history, future, history, keep=True), node.capabilities


def _sound_run(table: pd.DataFrame, model: Entry, plugins: Plugins, **keys: Any) -> Run:
    """Run the model, and require that none of the three sample series fell back."""
    run = run_on(table, model, plugins, **keys)
    rows = run.series[run.series["id"].isin(list(LEVELS)) & (run.series["status"] != "ok")]
    require(rows.empty, f"ordinary series fell back: {list(rows['note'])}")
    return run


def check_each_series_gets_its_own_forecast(model: Entry, plugins: Plugins = ()) -> None:
    """It forecasts at any quantile levels, with no fallback and no file left behind."""
    with TemporaryDirectory() as folder, chdir(folder):
        run = _sound_run(common.sample_table(), model, plugins, quantiles=[0.02, 0.35, 0.8])
        require(not os.listdir(), f"it left files in the working folder: {os.listdir()}")
    common.require_near_levels(run)
    require((np.diff(_values(run.forecast)[:, 1:]).mean(0) > 0).all(), "two levels are the same")


def check_claimed_quantiles_are_given(model: Entry, plugins: Plugins = ()) -> None:
    """A model that claims quantiles gives them, at the levels that the task asks for."""
    job, claims = _first_job(model, plugins, common.sample_table())
    if not claims.quantiles or job.future.forecasts:
        return
    tasks = (replace(job.task, quantiles=(low, 0.5, 1 - low)) for low in (0.3, 0.02))
    narrow, wide = (replace(job, task=task)(1).forecast for task in tasks)
    require(narrow.quantiles is not None, "it claims quantiles, and gives none")
    grows = np.ptp(wide.bands, axis=-1).mean() > 1.2 * np.ptp(narrow.bands, axis=-1).mean()
    require(grows, "its quantiles do not follow the levels in `task.quantiles`")


def check_order_does_not_matter(model: Entry, plugins: Plugins = ()) -> None:
    """`predict` may be handed the series and the covariates in another order than `fit` was."""
    table = common.sample_table()
    table["y"] += 5 * table["price"]
    job, capabilities = _first_job(model, plugins, table)
    fitted, history, backwards = job(1), job.history, np.arange(len(LEVELS))[::-1]
    require(not fitted.forecast.failures, f"ordinary series failed: {fitted.forecast.failures}")
    swapped = replace(history, known=dict(reversed(list(history.known.items())))).take(backwards)
    job = replace(job, history=swapped, future=job.future.take(backwards), keep=False)
    again = replace(job, source=fitted.parts[0])(1).forecast
    require(not again.failures, f"reordered input failed: {again.failures}")
    # A model that draws samples may draw others in another order.
    within = SWING / 10 if capabilities.scope == "global" else _SAME
    reason = "series or covariates are matched by position"
    require_close(again.mean[backwards], fitted.forecast.mean, within, reason)


def check_claimed_covariates_are_used(model: Entry, plugins: Plugins = ()) -> None:
    """Each kind of covariate that the model claims moves its forecast, in data where it matters.

    A known covariate must move the right series, at the right step, in the right direction. A
    `slow` model that has learned under a tenth of the effect need only be moved, since tests
    train such a model for very few steps.
    """
    table = common.sample_table()
    _, claims = _first_job(model, plugins, table)
    if not (claims.known or claims.past or claims.static):
        return
    slope = SWING * (5 - table["size"])
    table["y"] += slope * table["price"] + 2 * SWING * table["visits"].shift(fill_value=0)
    run = _sound_run(table, model, plugins, data=common.COVARIATES)

    def response(column: str, high: Any, low: Any) -> Floats:
        one, other = (_values(run.predict(table.assign(**{column: x}))) for x in (high, low))
        moved, bands = (one - other)[:, 0], (one - other)[:, 1:]
        require(np.abs(moved).max() > _SAME, f"it ignores the covariate {column!r}")
        require(np.abs(bands).max() > _SAME, f"its quantiles ignore the covariate {column!r}")
        return moved.reshape(len(LEVELS), common.HORIZON)

    if claims.known:
        # The first series' price rises at the first step, the second's at the second, and so on.
        pulse = np.eye(len(LEVELS), common.HORIZON)
        price = table[["price", "price"]].to_numpy(copy=True)
        price[table["y"].isna()] = np.outer(pulse, [1, -1])
        moved = response("price", *price.T)
        untrained = claims.slow and np.abs(moved).max() < 2 * slope.max() / 10
        right = moved.diagonal() > np.abs(moved * (1 - pulse)).max(axis=1) + _SAME
        reason = "a known covariate acts with the wrong sign, or on the wrong step or series"
        evidence = f"the diagonal should lead in\n{moved.round(1)}"
        require(untrained or right.all(), f"{reason}: {evidence}")
    if claims.past:
        # The values are moved as well, since a model that refits would undo a change of scale.
        response("visits", 3 * table["visits"], -3 * np.roll(table["visits"], 2))
    # One series alone cannot show what a static covariate does.
    if claims.static and claims.scope != "local":
        response("size", table["size"], table["size"] % 3 + 1)


def check_gaps_are_not_values(model: Entry, plugins: Plugins = ()) -> None:
    """An absent row or an empty cell neither shifts the season nor counts as zero."""
    table = common.sample_table()
    run = run_on(table, model, plugins)
    gappy = table.drop(index=[20, 91])
    gappy.loc[[41, 42, 130], "y"] = np.nan
    trained = _sound_run(gappy, model, plugins)
    require_close(trained.forecast["mean"], run.forecast["mean"], 2 * SWING, "gaps misled the fit")
    again = run.predict_in_full(gappy).forecast["mean"]
    require_close(again, run.forecast["mean"], 0.8 * SWING, "gaps misled it")


def check_short_and_flat_series(model: Entry, plugins: Plugins = ()) -> None:
    """Short and flat series are forecast sensibly or fall back, and do the others no harm."""
    table = common.sample_table()
    first = table[table["id"] == "10"].dropna()
    extra = [first.tail(count).assign(id=f"last {count}") for count in (1, 2, 5)]
    extra += [first.assign(id=f"flat {value}", y=float(value)) for value in (0, 7)]
    forecast = _sound_run(pd.concat([table, *extra]), model, plugins).forecast.set_index("id")
    for value in (0, 7):
        flat = forecast.loc[[f"flat {value}"], "mean"]
        require_close(flat, [value] * common.HORIZON, 1e-6, "a flat series moved")
    short = forecast[forecast.index.str.startswith("last")]
    require((short["q0.9"] > short["q0.1"]).all(), "a short series has an interval of no width")


def check_extreme_levels(model: Entry, plugins: Plugins = ()) -> None:
    """Variation and intervals survive adding 1e9, and multiplying by 1e-6."""
    table = common.sample_table()
    plain = _values(run_on(table, model, plugins).forecast)
    for factor, shift in ((1, 1e9), (1e-6, 0)):
        run = _sound_run(table.assign(y=table["y"] * factor + shift), model, plugins)
        moved, change = (_values(run.forecast) - shift) / factor, f"times {factor:g} plus {shift:g}"
        require_close(moved[:, 0], plain[:, 0], 2 * SWING, f"{change} changed the forecast")
        widths = np.ptp(moved[:, 1:], axis=1).mean() / np.ptp(plain[:, 1:], axis=1).mean()
        require(1 / 3 < widths < 3, f"{change} made the intervals {widths:.3g} times as wide")


def check_nothing_leaks_into_a_fold(model: Entry, plugins: Plugins = ()) -> None:
    """Later values of the target and of past covariates do not change a fold's forecast."""
    table = common.sample_table()
    changed = table.copy()
    origin = common.LAST_OBSERVED - pd.DateOffset(months=3 * common.HORIZON)
    changed.loc[table["date"] > origin, ["y", "visits"]] += 15
    keys = {"data": common.COVARIATES, "backtest": {"folds": 1}}
    runs = [run_on(rows, model, plugins, **keys) for rows in (table, changed)]
    one, other = (_values(run.backtest) for run in runs)
    require_close(one, other, _SAME, "a fold saw what came after its origin")


def check_inputs_are_left_alone(model: Entry, plugins: Plugins = ()) -> None:
    """Panels share memory, so a model that writes to one corrupts the other models' data."""
    job, _ = _first_job(model, plugins, common.sample_table())
    columns = job.history.known, job.history.past, job.history.static, job.future.known
    arrays = [job.history.values, *(array for kind in columns for array in kind.values())]
    before = [array.copy() for array in arrays]
    job(1)
    require(all(map(np.array_equal, arrays, before)), "it wrote to its input")


def check_save_and_load(model: Entry, plugins: Plugins = ()) -> None:
    """What it saves gives the same forecast, and loading runs no code from it."""
    table = common.sample_table()
    run = run_on(table, model, plugins, data=common.COVARIATES)
    loaded = run.predict_in_full(table, progress=False).forecast
    require_close(_values(loaded), _values(run.forecast), _SAME, "loading changed the forecast")

    learned = run.trained.models["subject"]
    part = learned.parts[0]
    with TemporaryDirectory() as folder:
        marker = Path(folder) / "unpickled"
        planted = pickle.dumps(_MakesFolder(str(marker)), protocol=2)
        for name, content in part.files.items():
            if b"\0" not in content and content[:1] != b"\x80":
                continue
            parts = [replace(part, files={**part.files, name: planted}), *learned.parts[1:]]
            models = {**run.trained.models, "subject": replace(learned, parts=parts)}
            with suppress(ManycastError):
                replace(run, trained=replace(run.trained, models=models)).predict_in_full(table)
            require(not marker.exists(), f"{name} is read with an unrestricted pickle")


class _MakesFolder:
    def __init__(self, path: str) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Callable[[str], None], tuple[str]]:
        return os.mkdir, (self.path,)


def check_the_seed_decides(model: Entry, plugins: Plugins = ()) -> None:
    """The spec's seed alone settles the result, whatever NumPy's global generator holds."""
    results = []
    for ambient in (1, 2):
        with contained():
            np.random.seed(ambient)  # noqa: NPY002
            results.append(_values(run_on(common.sample_table(), model, plugins, seed=7).forecast))
    require_close(results[0], results[1], 1e-9, "two runs with one seed differ")


def check_a_misspelt_option_is_refused(model: Entry, plugins: Plugins = ()) -> None:
    """An unknown option is refused before any fit, even where the backend would swallow it."""
    spec = common.spec_for(common.with_misspelt_option(model))
    common.require_refusal(spec, common.sample_table(), plugins)


MODEL_CHECKS = tuple(check for name, check in globals().items() if name.startswith("check_"))
