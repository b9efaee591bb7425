"""The CPU time of every command, on a generated table and on one with ten times as much.

    python tests/benchmarks/every_job.py [WORD ...]

Only the jobs whose names hold one of the words are timed. Each command runs in this process, on one
thread, so its figure is also that of the Python method behind it. Start-up is a row of its own.
"""

import io
import json
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from processes import cost_of
from threadpoolctl import threadpool_limits

import manycast
from manycast.cli import main

DAYS = 730
USUAL = {"series": 100, "covariates": 2, "labels": 10, "horizon": 14, "quantiles": 3}
FORMATS = "csv", "parquet", "xlsx"
ON_RUN = "run --data sales.parquet --future plan.parquet"
JOBS = {
    "run": "run spec.json --out run",
    "run, unchanged": "run spec.json --out run",
    "run, other weights": "run reweighted.json --out other",
    "run, reconciled": "run reconciled.json --out other",
    "backtest": "backtest uncached.json",
    "check": "check spec.json",
    "init": "init sales.csv --horizon 14",
    "predict": f"predict {ON_RUN} --out next.parquet",
    "scenarios": "scenarios run --data scenarios.json --out scenarios.csv",
    "predict, planned": "predict run --data planned.json --out next.parquet",
    "run, planned": "run planned.json --out planned",
    "compare": "compare run planned --out changes.csv --chart changes.html",
    "explain": f"explain {ON_RUN} --series item=0,store=0",
    "explain --importance": f"explain {ON_RUN} --importance",
    "monitor": "monitor run --data later.parquet",
    "impact": "impact spec.json --treated item=0,store=0 --start 2024-12-01",
    "diagnose": "diagnose spec.json",
    "report": lambda: manycast.load("run").saved(),
    **{f"read {one}": f"check sales.{one} --id item store --target units" for one in FORMATS},
    **{f"write {one}": lambda one=one: written(one) for one in FORMATS},
}


def written(suffix):
    run = manycast.load("run")
    manycast.writer_of(path := Path(f"backtest.{suffix}"), run.registry)(run.backtest, path)


def generated(series, covariates, labels, horizon, quantiles):
    """Write daily sales, their plan and some specs into the current folder."""
    rng, days = np.random.default_rng(7), pd.date_range("2023-01-01", periods=DAYS + horizon)
    table = pd.MultiIndex.from_product([range(series), days], names=["item", "date"]).to_frame(
        False
    )
    item, known = table["item"].to_numpy(), [f"driver{index}" for index in range(covariates)]
    table[known] = rng.normal(size=(len(table), covariates)).round(2)
    event = np.where(rng.random(len(days)) < 0.1, rng.integers(labels, size=len(days)), -1)
    table["event"] = np.tile([f"event{one}" if one >= 0 else "none" for one in event], series)
    table["brand"], table["store"] = [f"brand{one}" for one in item % labels], item % 5
    drift = rng.normal(0, 0.01, (series, len(days))).cumsum(axis=1).ravel()
    effects = 0.1 * table[known[0]] + 0.3 * (table["date"].dt.weekday > 4) + drift
    table["units"] = rng.poisson(rng.lognormal(3, 1, series)[item] * np.exp(effects))
    is_past = table["date"] < days[DAYS]
    table.to_parquet("later.parquet")
    table[is_past].to_parquet("sales.parquet")
    table[~is_past].drop(columns="units").to_parquet("plan.parquet")

    data = {"path": "sales.parquet", "future": "plan.parquet", "id": ["item", "store"]}
    data |= {"time": "date", "target": "units", "known": [*known, "event"], "static": ["brand"]}
    levels = (np.arange(1, quantiles + 1) / (quantiles + 1)).round(3).tolist()
    spec = {"data": data, "horizon": horizon, "quantiles": levels, "executor": {"workers": 0}}
    uncached = spec | {"cache": False}
    specs = {
        "spec": spec | {"cache": {"path": "cache"}},
        "uncached": uncached,
        "reconciled": uncached | {"reconcile": {"levels": [[], ["store"]]}},
        "scenarios": uncached | {"scenarios": {"more": {"add": {known[0]: 1}}}},
    }
    # The models' work is in the cache, so these jobs time the planner's steps.
    changes = [{"where": {"item": one}, "add": 1, "reason": "Tender"} for one in range(series // 2)]
    specs["planned"] = specs["spec"] | {"overrides": changes, "periods": "month"}
    specs["planned"] |= {"lead_time": {"steps": 7, "service_level": 0.95}}
    for name, content in specs.items():
        Path(f"{name}.json").write_text(json.dumps(content))
    return table.loc[is_past, ["item", "store", "date", "units"]]


def prepare(name, plain):
    """Write what only one job needs."""
    if name in ("init", "read csv", "read xlsx"):
        path = Path("sales.xlsx" if "xlsx" in name else "sales.csv")
        manycast.writer_of(path, manycast.Registry())(plain, path)
    if name == "run, other weights":
        spec = json.loads(Path("spec.json").read_text())
        chosen = manycast.load("run").spec.model_dump(mode="json", exclude_defaults=True)
        chosen["models"]["blend"]["prior"][0] *= 2
        spec |= {key: chosen[key] for key in ("models", "backtest") if key in chosen}
        Path("reweighted.json").write_text(json.dumps(spec))


def seconds_of(job):
    start = time.process_time()
    with redirect_stdout(io.StringIO()), redirect_stderr(problems := io.StringIO()):
        failed = main(job.split()) if isinstance(job, str) else job() and False
    if failed:
        sys.exit(f"{job}: {problems.getvalue()}")
    return time.process_time() - start


def timed(names, **sizes):
    with TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        plain, seconds = generated(**USUAL | sizes), {}
        for name in dict.fromkeys(["run", *names]):
            prepare(name, plain)
            seconds[name] = seconds_of(JOBS[name])
        return seconds


def show(name, usual, larger):
    print(f"| {name} | {usual:.2f} | {larger:.2f} | {larger / usual:.1f} |", flush=True)


def wanted(name):
    return not sys.argv[1:] or any(word in name for word in sys.argv[1:])


if __name__ == "__main__":
    print(f"Start-up: {cost_of('-c', 'import manycast.cli.forecasting').cpu_seconds:.2f} s")
    print("| Job | Usual | Ten times | Growth |\n|---|--:|--:|--:|")
    names = list(filter(wanted, JOBS))
    # This pays for the imports.
    timed(names, series=10)
    usual = timed(names)
    larger = timed(names, series=10 * USUAL["series"]) if names else {}
    for name in dict.fromkeys(["run", *names] if names else []):
        show(name, usual[name], larger[name])
    for size in list(USUAL)[1:]:
        if wanted(name := f"run, by {size}"):
            show(name, usual["run"], timed([], **{size: 10 * USUAL[size]})["run"])
