"""CPU time of the presets beside AutoGluon's, each as one process on one thread, imports included.

    python -m venv autogluon && autogluon/bin/pip install autogluon.timeseries==1.6.3
    python tests/benchmarks/presets_beside_autogluon.py autogluon/bin/python SPEC...

Each spec names a Parquet table with the columns unique_id, ds and y, its covariates, `future` if
any is known, and the horizon.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

DECILES = [level / 10 for level in range(1, 10)]
MEMBERS = "SeasonalNaive AutoETS DynamicOptimizedTheta RecursiveTabular DirectTabular Chronos2"


def autogluon(spec, folder):
    """Runs in AutoGluon's own environment."""
    import pandas as pd
    from autogluon.timeseries import TimeSeriesDataFrame, TimeSeriesPredictor

    data, known = spec["data"], spec["data"].get("known", [])
    table, static = pd.read_parquet(data["path"]), data.get("static", [])
    described = table.groupby("unique_id")[static].first().reset_index() if static else None
    history = TimeSeriesDataFrame.from_data_frame(
        table.drop(columns=static), "unique_id", "ds", described
    )
    plan = None
    if known:
        plan = TimeSeriesDataFrame.from_data_frame(
            pd.read_parquet(data["future"]), "unique_id", "ds"
        )
    predictor = TimeSeriesPredictor(
        "y", known, spec["horizon"], eval_metric="SQL", quantile_levels=DECILES, path=folder
    )
    members = {name: {} for name in MEMBERS.split()}
    for name in MEMBERS.split()[:3]:
        members[name]["n_jobs"] = 1
    for name in MEMBERS.split()[3:5]:
        members[name]["model_hyperparameters"] = {"num_threads": 1}
    members["Chronos2"]["model_path"] = "amazon/chronos-2"
    predictor.fit(history, hyperparameters=members, verbosity=0)
    # AutoGluon skips a member that fails, which would flatter its time.
    if missing := set(members) - set(predictor.model_names()):
        sys.exit(f"AutoGluon did not train {missing}")
    predictor.predict(history, plan)


def cpu_seconds(*command):
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    # A pool that ignores those must not be charged for spinning.
    one_thread |= {"OMP_WAIT_POLICY": "PASSIVE", "OMP_THREAD_LIMIT": "1"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, env=os.environ | one_thread, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(their_python, *paths):
    from ruamel.yaml import YAML

    for path in map(Path, paths):
        spec = YAML(typ="safe").load(path) | {"quantiles": DECILES, "executor": {"workers": 0}}
        for key in {"path", "future"} & spec["data"].keys():
            spec["data"][key] = str((path.parent / spec["data"][key]).resolve())
        with tempfile.TemporaryDirectory() as folder:
            theirs = cpu_seconds(their_python, __file__, "--autogluon", json.dumps(spec), folder)
            line = f"{path.stem:18} AutoGluon {theirs:4.0f} s"
            for preset in ("default", "fast"):
                own = Path(folder, f"{preset}.json")
                own.write_text(json.dumps(spec | {"preset": preset}))
                ours = cpu_seconds(
                    sys.executable, "-m", "manycast", "run", own, "--out", Path(folder, preset)
                )
                line += f"  {preset} {ours:4.0f} s ({ours / theirs:.3f})"
        print(line, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--autogluon":
        autogluon(json.loads(sys.argv[2]), sys.argv[3])
    else:
        main(*sys.argv[1:])
