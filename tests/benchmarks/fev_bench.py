"""Score a spec or a preset on fev-bench, through the `fev` package.

    uv run --with fev tests/benchmarks/fev_bench.py --spec 'preset: fast' --only hospital

It writes fev's summary of each task as a row of a CSV file, which `fev.leaderboard` takes beside
the published ones. fev needs an older huggingface-hub than the lock's, hence `--with`.
"""

import argparse
import logging
import sys
import time
from pathlib import Path
from typing import Any

import fev
import pandas as pd
from ruamel.yaml import YAML

import manycast

TASKS = "https://raw.githubusercontent.com/autogluon/fev/main/benchmarks/fev_bench/tasks.yaml"
# Each target column of an item is one series. No dataset's column has these names.
KEYS, TIME, TARGET = ["fev_item", "fev_column"], "fev_time", "fev_target"


def tables(window: fev.EvaluationWindow) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """Return a window's history and future as long tables, and the spec's `origin` for them."""
    past, future, static = fev.convert_input_data(window, adapter="pandas")
    if static is not None:
        past = past.merge(static, on=window.id_column)
    names = {window.id_column: KEYS[0], window.timestamp_column: TIME}
    past, future, targets = (
        past.rename(columns=names),
        future.rename(columns=names),
        window.target_columns,
    )
    history = past.melt([name for name in past if name not in targets], targets, KEYS[1], TARGET)
    future = future.merge(pd.DataFrame({KEYS[1]: targets}), how="cross")

    # manycast forecasts from the last value, and fev from its cutoff. Where the cutoff's value is
    # missing and that would move the origin, the value before it stands in.
    series = history.groupby(KEYS)
    ends = series.tail(1)
    origin = "shared" if ends[TIME].nunique() == 1 else "own"
    if origin == "own" or ends[TARGET].isna().all():
        history.loc[ends.index, TARGET] = series[TARGET].ffill()[ends.index].fillna(0)
    return history, future, origin


def spec_for(task: fev.Task, origin: str, given: dict[str, Any]) -> dict[str, Any]:
    """Add the task's columns, horizon and quantiles to the user's spec."""
    roles = {"id": KEYS, "time": TIME, "target": TARGET, "origin": origin}
    roles |= {"known": task.known_dynamic_columns, "past": task.past_dynamic_columns}
    roles |= {"static": task.static_columns}
    # The data is to be taken as it is, so these answer what manycast would otherwise ask.
    answers = {"gaps": "missing", "id_match": "exact", "stopped_after": "never"}
    answers |= {"extrapolate": task.known_dynamic_columns}
    data = answers | given.get("data", {}) | roles
    levels = sorted({0.5, *task.quantile_levels})
    return given | {"data": data, "horizon": task.horizon, "quantiles": levels, "cache": False}


def evaluate(task: fev.Task, given: dict[str, Any], name: str, fit_once: bool) -> dict[str, Any]:
    """Forecast each of the task's windows, and return fev's summary."""
    predictions, run, seconds = [], None, 0.0
    for window in task.iter_windows(num_proc=1):
        history, future, origin = tables(window)
        plan, start = future if task.known_dynamic_columns else None, time.perf_counter()
        if run is not None and fit_once:
            forecast = run.predict(history, plan, progress=False)
        else:
            run = manycast.run(spec_for(task, origin, given), history, plan, progress=False)
            forecast = run.forecast
        seconds += time.perf_counter() - start

        # fev wants the items in order, then their columns. A row that is absent becomes NaN here,
        # which fev refuses.
        rows = future[[*KEYS, TIME]].sort_values([*KEYS, TIME]).merge(forecast, how="left")
        columns = {str(level): rows[f"q{level:g}"] for level in task.quantile_levels}
        # The median is the best point for MASE and WAPE, which are fev-bench's point scores.
        flat = pd.DataFrame(columns | {"predictions": rows["q0.5"]})
        predictions.append(
            fev.utils.convert_forecast_df_to_predictions(
                flat, task.horizon, task.quantile_levels, task.target_columns
            )
        )
    return task.evaluation_summary(predictions, name, inference_time_s=seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--spec", default="{}", help="a YAML file or text, with no need of `data`")
    parser.add_argument("--tasks", default=TASKS, help="fev's list of tasks, as a file or a URL")
    parser.add_argument("--only", nargs="+", metavar="TASK", help="the names of the tasks to run")
    parser.add_argument("--fit-once", action="store_true", help="`predict` the later windows")
    parser.add_argument("--name", default="manycast", help="the model's name in the summaries")
    parser.add_argument("--out", type=Path, default=Path("fev_bench.csv"))
    options = parser.parse_args()

    is_file = options.spec.endswith((".yaml", ".yml", ".json"))
    given = YAML(typ="safe").load(Path(options.spec) if is_file else options.spec)
    tasks = fev.Benchmark.from_yaml(options.tasks).tasks
    if unknown := set(options.only or ()) - {task.task_name for task in tasks}:
        parser.error(f"no such task: {', '.join(sorted(unknown))}")
    logging.getLogger("manycast").setLevel(logging.ERROR)

    summaries, failed = [], []
    while tasks:
        # A task holds on to its dataset, so each is let go when it is done.
        task = tasks.pop(0)
        if options.only and task.task_name not in options.only:
            continue
        try:
            summaries.append(evaluate(task, given, options.name, options.fit_once))
        except (manycast.ManycastError, ValueError) as error:
            print(f"{task.task_name} failed: {error}", file=sys.stderr)
            failed.append(task.task_name)
            continue
        print(f"{task.task_name}: {summaries[-1]['test_error']:.4f}", flush=True)
        pd.DataFrame(summaries).to_csv(options.out, index=False)
    if failed:
        sys.exit(f"These tasks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
