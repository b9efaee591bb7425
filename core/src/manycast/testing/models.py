"""What every model must do. Most checks run it through the engine, as a user would."""

import os
import pickle
from collections.abc import Callable
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from manycast import Floats, ManycastError, Run
from manycast.baselines import Naive
from manycast.engine.jobs import Job
from manycast.engine.origins import present
from manycast.engine.session import Session
from manycast.options import configure
from manycast.registry import Registry
from manycast.spec import Spec
from manycast.testing.common import (
    HORIZON,
    LAST_OBSERVED,
    LEVELS,
    SWING,
    Entry,
    Plugins,
    require,
    require_close,
    require_refusal,
    run_on,
    sample_table,
    with_misspelt_option,
)

_COVARIATES = {"known": ["price", "promo"], "past": ["visits"], "static": ["size"]}
# Float32 backends round at about this, at the sample's levels.
_SAME = 1e-3


def _values(forecast: pd.DataFrame) -> Floats:
    return forecast.filter(regex=r"^(mean|q0\.\d+)$").to_numpy(float)


def _require_own_forecasts(run: Run, *ids: str) -> None:
    rows = run.series[run.series["id"].isin(ids or LEVELS) & (run.series["status"] != "ok")]
    require(rows.empty, f"ordinary series fell back: {list(rows['note'])}")


def check_each_series_gets_its_own_forecast(model: Entry, plugins: Plugins = ()) -> None:
    """At any quantile levels, with no fallback and no file left behind."""
    with TemporaryDirectory() as folder, chdir(folder):
        run = run_on(sample_table(), model, plugins, quantiles=[0.02, 0.35, 0.8])
        require(not os.listdir(), f"it left files in the working folder: {os.listdir()}")
    _require_own_forecasts(run)
    forecast = run.forecast
    require_close(
        forecast["mean"], forecast["id"].map(LEVELS), 45, "a forecast is far from its series"
    )
    require((np.diff(_values(forecast)[:, 1:]).mean(axis=0) > 0).all(), "two levels are the same")


def check_order_does_not_matter(model: Entry, plugins: Plugins = ()) -> None:
    """Of the series and the covariates that `predict` is handed. Core sorts the rows."""
    table = sample_table()
    table["y"] += 5 * table["price"]
    run = run_on(table, model, plugins, data=_COVARIATES)
    _require_own_forecasts(run)
    session = Session.open(run.spec, Path(), run.registry, table)
    origin, node = present(session.data, run.spec, session.plan.task), session.plan.nodes["subject"]
    history = origin.history
    members = dict.fromkeys(node.members, Naive().forecast(history, origin.future, origin.task))
    future = replace(origin.future, forecasts=members)
    fitted = Job(node.recipe, origin.task, history, future, history, keep=True)(1)

    backwards = np.arange(len(history))[::-1]
    swapped = replace(history, known=dict(reversed(list(history.known.items())))).take(backwards)
    again = Job(node.recipe, origin.task, swapped, future.take(backwards), fitted.parts[0], False)(
        1
    )
    require(not again.forecast.failures, f"reordered input failed: {again.forecast.failures}")
    # A model that draws samples may draw others in another order.
    within = SWING / 10 if node.able.scope == "global" else _SAME
    reason = "series or covariates are matched by position"
    require_close(again.forecast.mean[backwards], fitted.forecast.mean, within, reason)


def check_gaps_are_not_values(model: Entry, plugins: Plugins = ()) -> None:
    """An absent row or an empty cell neither shifts the season nor counts as zero."""
    table = sample_table()
    run = run_on(table, model, plugins)
    gappy = table.drop(index=[20, 91])
    gappy.loc[[41, 42, 130], "y"] = np.nan
    trained = run_on(gappy, model, plugins)
    _require_own_forecasts(trained)
    require_close(trained.forecast["mean"], run.forecast["mean"], 2 * SWING, "gaps misled the fit")
    require_close(run.predict(gappy)["mean"], run.forecast["mean"], 0.8 * SWING, "gaps misled it")


def check_short_and_flat_series(model: Entry, plugins: Plugins = ()) -> None:
    """They are forecast sensibly or fall back, and cost the other series nothing."""
    table = sample_table()
    first = table[table["id"] == "10"].dropna()
    extra = [first.tail(count).assign(id=f"last {count}") for count in (1, 2, 5)]
    extra += [first.assign(id=f"flat {value}", y=float(value)) for value in (0, 7)]
    run = run_on(pd.concat([table, *extra]), model, plugins)
    _require_own_forecasts(run)
    forecast = run.forecast.set_index("id")
    for value in (0, 7):
        flat = forecast.loc[[f"flat {value}"], "mean"]
        require_close(flat, [value] * HORIZON, 1e-6, "a flat series moved")
    short = forecast[forecast.index.str.startswith("last")]
    require((short["q0.9"] > short["q0.1"]).all(), "a short series has an interval of no width")


def check_extreme_levels(model: Entry, plugins: Plugins = ()) -> None:
    """Variation and intervals survive adding 1e9, and multiplying by 1e-6."""
    table = sample_table()
    plain = _values(run_on(table, model, plugins).forecast)
    for factor, shift in ((1, 1e9), (1e-6, 0)):
        run = run_on(table.assign(y=table["y"] * factor + shift), model, plugins)
        _require_own_forecasts(run)
        moved, change = (_values(run.forecast) - shift) / factor, f"times {factor:g} plus {shift:g}"
        require_close(moved[:, 0], plain[:, 0], 2 * SWING, f"{change} changed the forecast")
        widths = np.ptp(moved[:, 1:], axis=1).mean() / np.ptp(plain[:, 1:], axis=1).mean()
        require(1 / 3 < widths < 3, f"{change} made the intervals {widths:.3g} times as wide")


def check_nothing_leaks_into_a_fold(model: Entry, plugins: Plugins = ()) -> None:
    """Later values of the target and of past covariates do not change a fold's forecast."""
    table = sample_table()
    changed = table.copy()
    later = table["date"].between(
        LAST_OBSERVED - pd.DateOffset(months=3 * HORIZON - 1), LAST_OBSERVED
    )
    changed.loc[later, ["y", "visits"]] += 15
    one, other = (
        _values(run_on(rows, model, plugins, data=_COVARIATES, backtest={"folds": 1}).backtest)
        for rows in (table, changed)
    )
    require_close(one, other, _SAME, "a fold saw what came after its origin")


def check_inputs_are_left_alone(model: Entry, plugins: Plugins = ()) -> None:
    """Panels share memory, so a model that writes to one corrupts the other models' data."""
    session = Session.open(_spec(model), Path(), Registry(plugins), sample_table())
    origin, node = (
        present(session.data, session.plan.spec, session.plan.task),
        session.plan.nodes["subject"],
    )
    history, future = origin.history, origin.future
    arrays = [
        history.values,
        *history.known.values(),
        *history.past.values(),
        *future.known.values(),
    ]
    before = [array.copy() for array in arrays]
    Job(node.recipe, origin.task, history, future, history, keep=False)(1)
    require(all(map(np.array_equal, arrays, before)), "it wrote to its input")


def _spec(model: Entry) -> Spec:
    data = {"id": "id", "time": "date", "target": "y", **_COVARIATES}
    return configure(Spec, {"data": data, "horizon": HORIZON, "models": {"subject": model}})


def check_save_and_load(model: Entry, plugins: Plugins = ()) -> None:
    """What it saves gives the same forecast, and loading runs no code from it."""
    table = sample_table()
    run = run_on(table, model, plugins, data=_COVARIATES)
    loaded = run.predict_in_full(table, progress=False).forecast
    require_close(_values(loaded), _values(run.forecast), _SAME, "loading changed the forecast")

    learned = run.trained.models["subject"]
    part = learned.parts[0]
    with TemporaryDirectory() as folder:
        marker = Path(folder) / "unpickled"
        planted = pickle.dumps(_MakesFolder(str(marker)), protocol=2)
        for name in (
            name
            for name, content in part.files.items()
            if b"\0" in content or content[:1] == b"\x80"
        ):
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
    state = np.random.get_state()  # noqa: NPY002
    results = []
    try:
        for ambient in (1, 2):
            np.random.seed(ambient)  # noqa: NPY002
            results.append(_values(run_on(sample_table(), model, plugins, seed=7).forecast))
    finally:
        np.random.set_state(state)  # noqa: NPY002
    require_close(results[0], results[1], 1e-9, "two runs with one seed differ")


def check_a_misspelt_option_is_refused(model: Entry, plugins: Plugins = ()) -> None:
    """Before any fit, even where the backend would swallow it."""
    require_refusal(_spec(with_misspelt_option(model)).model_dump(), sample_table(), plugins)


MODEL_CHECKS = (
    check_each_series_gets_its_own_forecast,
    check_order_does_not_matter,
    check_gaps_are_not_values,
    check_short_and_flat_series,
    check_extreme_levels,
    check_nothing_leaks_into_a_fold,
    check_inputs_are_left_alone,
    check_save_and_load,
    check_the_seed_decides,
    check_a_misspelt_option_is_refused,
)
