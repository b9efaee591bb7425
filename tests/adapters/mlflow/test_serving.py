"""Over HTTP on loopback: MLflow's own tracking server, its registry and `mlflow models serve`."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import support
from troubles import is_running, wait_until

pytestmark = support.needs("manycast_mlflow", "mlflow", "alembic", "flask", "flask_cors")

ZONE, HORIZON = "Europe/Berlin", 6


def sales():
    """Hourly units with a plan. The clocks go forward in the horizon."""
    hours = pd.date_range(end="2024-03-31 06:00", periods=120, freq="h", tz=ZONE)
    index = pd.MultiIndex.from_product([["007", "7"], [1, 20], hours])
    table, rng = (
        index.to_frame(index=False, name=["store", "item", "hour"]),
        np.random.default_rng(0),
    )
    table["promo"] = rng.integers(0, 2, len(table))
    table["region"] = np.where(table["store"] == "007", "01", "02")
    table["visits"] = rng.poisson(100, len(table))
    mean = 20 + 15 * table["promo"] + table["item"] + 30 * (table["region"] == "01")
    table["y"] = rng.poisson(mean)
    table.loc[table["hour"] > hours[-HORIZON - 1], ["y", "visits"]] = np.nan
    return table


TABLE = sales()
TEXT = TABLE.assign(hour=TABLE["hour"].map(pd.Timestamp.isoformat))


def records(table):
    return {"dataframe_records": json.loads(table.to_json(orient="records"))}


@contextmanager
def server(folder, *arguments):
    """Run one of MLflow's commands until it answers, and afterwards stop all that it started."""
    import requests

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, log = f"http://127.0.0.1:{port}", folder / f"{port}.log"
    command = [sys.executable, "-m", "mlflow", *arguments, "--host=127.0.0.1", f"--port={port}"]
    with log.open("w") as out:
        process = psutil.Popen(
            command, cwd=folder, stdout=out, stderr=subprocess.STDOUT, start_new_session=True
        )

    def answers():
        assert process.poll() is None, log.read_text()
        with suppress(requests.ConnectionError):
            return requests.get(f"{address}/health", timeout=60).ok

    family = []
    try:
        wait_until(answers, 120)
        yield address
        family = [one.pid for one in process.children(recursive=True)]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    wait_until(lambda: not any(map(is_running, family)), 10)


@pytest.fixture(scope="module")
def tracking(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracking")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
            patch.delenv(name)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("TMPDIR", str(folder))
        # The model's server is started as `uvicorn`, by name.
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        store = "--backend-store-uri=sqlite:///mlflow.db"
        with server(folder, "server", store, "--workers=1") as address:
            patch.setenv("MLFLOW_TRACKING_URI", address)
            yield address


@pytest.fixture(scope="module")
def run():
    data = {"id": ["store", "item"], "time": "hour", "known": ["promo"], "past": ["visits"]}
    data |= {"static": ["region"], "categorical": ["region"]}
    trees = {"use": "lightgbm", "trees": 20}
    return support.run(TABLE, trees, HORIZON, 1, data, reconcile={"levels": [[]]})


@pytest.fixture(scope="module")
def post(tracking, run, tmp_path_factory):
    import requests

    uri = run.log_to_mlflow(registered_model_name="sales").registered_uri
    assert uri == "models:/sales/1"
    folder = tmp_path_factory.mktemp("serving")
    with server(folder, "models", "serve", "-m", uri, "--env-manager=local") as address:

        def send(body):
            kind = "text/csv" if isinstance(body, str) else "application/json"
            content = body if isinstance(body, str) else json.dumps(body)
            headers = {"Content-Type": kind}
            return requests.post(f"{address}/invocations", content, headers=headers, timeout=60)

        yield send


def assert_answers(response, expected):
    assert response.status_code == 200, response.text
    # Python's parser would take a bare NaN, which those of other languages refuse.
    rows = response.json(parse_constant=pytest.fail)["predictions"]
    keys = expected[["level", "store", "item"]].astype(object)
    assert [[row[name] for name in keys] for row in rows] == (
        keys.where(keys.notna(), None).to_numpy().tolist()
    )
    assert [row["hour"] for row in rows] == [hour.isoformat() for hour in expected["hour"]]
    numbers = ["mean", "q0.1", "q0.5", "q0.9"]
    np.testing.assert_allclose(pd.DataFrame(rows)[numbers], expected[numbers], rtol=1e-9)


BODIES = {
    "records": records(TEXT),
    "split": {"dataframe_split": json.loads(TEXT.to_json(orient="split", index=False))},
    "instances": {"instances": records(TEXT)["dataframe_records"]},
    "csv": TABLE.to_csv(index=False),
    "times in UTC": {
        "dataframe_records": json.loads(TABLE.to_json(orient="records", date_format="iso"))
    },
    "local times": records(TABLE.assign(hour=TABLE["hour"].dt.strftime("%Y-%m-%d %H:%M"))),
    "empty cells left out": {
        "dataframe_records": [row.dropna().to_dict() for _, row in TEXT.iterrows()]
    },
    "other columns and order": TEXT.assign(clerk="Ann").iloc[::-1, ::-1].to_csv(index=False),
}


@pytest.mark.parametrize("form", BODIES)
def test_a_registered_model_answers_as_the_run_predicts(post, run, form):
    assert_answers(post(BODIES[form]), run.predict(TABLE))


def test_the_plan_and_a_shorter_horizon_are_followed(post, run):
    plan = {"promo": TABLE["promo"].where(TABLE["y"].notna(), 1)}
    expected = run.predict(TABLE.assign(**plan), horizon=2)
    assert len(expected) == 5 * 2
    assert expected["mean"].sum() > run.predict(TABLE, horizon=2)["mean"].sum()
    assert_answers(post(records(TEXT.assign(**plan)) | {"params": {"horizon": 2}}), expected)


def test_a_parameter_answers_a_question_about_the_table(post, run):
    body = records(pd.concat([TEXT, TEXT[:5]]))
    assert "duplicates" in post(body).json()["message"]
    expected = run.predict(pd.concat([TABLE, TABLE[:5]]), duplicates="sum")
    assert_answers(post(body | {"params": {"duplicates": "sum"}}), expected)


def test_requests_at_once_get_their_own_answers(post, run):
    tables = [TABLE.assign(y=TABLE["y"] * factor) for factor in (1, 2, 3, 4)]
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(post, [table.to_csv(index=False) for table in tables]))
    for response, table in zip(responses, tables, strict=True):
        assert_answers(response, run.predict(table))


def with_cell(name, value):
    body = records(TEXT)
    body["dataframe_records"][3][name] = value
    return body


MISTAKES = {
    "no target": (records(TEXT.drop(columns="y")), "missing inputs ['y']"),
    "no time": (records(TEXT.drop(columns="hour")), "no column 'hour'"),
    "no id": (TEXT.drop(columns="store").to_csv(index=False), "no column 'store'"),
    "no plan": (records(TEXT.dropna()), "'promo'"),
    "no rows": (TEXT[:0].to_csv(index=False), "has no rows"),
    "a bad time": (with_cell("hour", "soon"), "'soon'"),
    "a bad number": (with_cell("y", "lots"), "'lots'"),
    "a list": (with_cell("y", {"units": [1]}), "a list or an object"),
    "an id as a number": (with_cell("store", 7), "the text '007' and '7'"),
    "no steps": (records(TEXT) | {"params": {"horizon": 0}}, "horizon: "),
    "a horizon in words": (records(TEXT) | {"params": {"horizon": "two"}}, "'horizon'"),
    "a bad choice": (records(TEXT) | {"params": {"gaps": "none"}}, "'zero'"),
    "a path": ({"inputs": "sales.csv"}, "missing inputs"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_bad_input_is_answered_with_400_and_the_reason(post, mistake):
    body, reason = MISTAKES[mistake]
    response = post(body)
    assert response.status_code == 400
    # MLflow starts the message with the table itself.
    assert reason in response.json()["message"].rpartition("Error: ")[2]
    assert "Traceback" not in response.text


def test_the_command_registers_each_nights_version_in_the_environments_experiment(
    tracking, cli, monkeypatch
):
    import mlflow

    client = mlflow.MlflowClient(tracking)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment := client.create_experiment("nightly"))
    frame = support.monthly()
    for version, model in enumerate(["naive", "mean"], 1):
        support.run(frame, model).save("run")
        done = cli("mlflow", "run", "--register", "nightly")
        assert done.out.split()[-1] == f"models:/nightly/{version}"
        assert tracking not in done.out
    runs = {one.info.run_id for one in client.search_runs([experiment])}
    assert {client.get_model_version("nightly", one).run_id for one in "12"} == runs
    forecast = mlflow.pyfunc.load_model("models:/nightly/2").predict(frame)
    np.testing.assert_allclose(support.of(forecast, "s1"), support.of(frame, "s1", "y").mean())
