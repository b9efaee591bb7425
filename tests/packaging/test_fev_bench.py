"""The fev-bench script on small generated tasks, with a real `fev` laid over this environment."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.packaging
ROOT = Path(__file__).parents[2]
HORIZON = 4


def item(name, length, seed, end="2024-12-31"):
    rng = np.random.default_rng(seed)
    price = rng.uniform(1, 3, length)
    return pd.DataFrame(
        {
            "id": name,
            "timestamp": pd.date_range(end=end, periods=length),
            "units": 100 * (seed + 1) - 20 * price + rng.normal(size=length),
            "returns": 30 * (seed + 1) + rng.normal(size=length).cumsum(),
            "price": price,
            "event": rng.choice(["none", "fair"], length),
            "visits": rng.normal(size=length),
            "region": f"region {seed % 2}",
        }
    )


def score(folder, frames, spec, *flags, **keys):
    """Run the script with a task for each table, and return the summaries by the task's name."""
    tasks = []
    for name, frame in frames.items():
        frame.to_parquet(path := folder / f"{name}.parquet")
        task = {"task_name": name, "dataset_path": str(path), "horizon": HORIZON, "num_windows": 2}
        task |= {"eval_metric": "MAE", "extra_metrics": ["SQL"], "quantile_levels": [0.1, 0.9]}
        tasks.append(task | {"static_columns": ["region"]} | keys)
    (folder / "tasks.yaml").write_text(json.dumps({"tasks": tasks}))
    script = ROOT / "tests/benchmarks/fev_bench.py"
    command = ["uv", "run", "--project", ROOT, "--no-sync", "--with", "fev==0.10.0", script]
    spec = json.dumps(spec | {"executor": {"workers": 0}})
    done = subprocess.run(
        [*command, "--tasks", "tasks.yaml", "--spec", spec, *flags],
        cwd=folder,
        env=os.environ | {"HF_HOME": str(folder), "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return pd.read_csv(folder / "fev_bench.csv", index_col="task_name")


def naive_error(frame):
    """The mean absolute error of the last known value, over both columns and both windows."""
    errors = []
    for cut in (2 * HORIZON, HORIZON):
        for column in ("units", "returns"):
            series = [rows[column] for _, rows in frame.groupby("id")]
            misses = [y.iloc[-cut:][:HORIZON] - y.iloc[:-cut].dropna().iloc[-1] for y in series]
            errors.append(pd.concat(misses).abs().mean())
    return np.mean(errors)


@pytest.mark.parametrize("flags", [(), ("--fit-once",)], ids=["refit", "fit once"])
def test_naive_scores_as_worked_out_here(tmp_path, flags):
    plain = pd.concat([item("9", 90, 0), item("10", 70, 1), item("b", 90, 2)], ignore_index=True)
    own_ends = pd.concat([item("a", 90, 0), item("b", 70, 1, "2023-05-05")], ignore_index=True)
    own_ends.loc[85, "units"] = np.nan
    silent, outage = plain.copy(), plain.copy()
    silent.loc[30:81, "units"] = np.nan
    outage.loc[outage["timestamp"] == "2024-12-23", ["units", "returns"]] = np.nan
    frames = {"plain": plain, "own_ends": own_ends, "silent": silent, "outage": outage}
    spec = {"models": {"m": "naive"}, "backtest": {"folds": 0}}
    summaries = score(tmp_path, frames, spec, *flags, target=["units", "returns"])
    assert summaries["test_error"].to_dict() == pytest.approx(
        {name: naive_error(frame) for name, frame in frames.items()}
    )


def test_a_preset_gets_covariates_of_each_kind(tmp_path):
    frames = {"shops": pd.concat([item("a", 120, 0), item("b", 120, 1)])}
    roles = {"known_dynamic_columns": ["price", "event"], "past_dynamic_columns": ["visits"]}
    summaries = score(tmp_path, frames, {"preset": "fast"}, target="units", **roles)
    # Without the price the error would be 10.
    assert summaries.loc["shops", "test_error"] < 3
