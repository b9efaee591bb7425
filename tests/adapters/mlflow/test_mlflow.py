import json
import os
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manycast
import support
from manycast import InputError

pytestmark = support.needs("manycast_mlflow", "mlflow", "alembic")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
            patch.delenv(name)
        # MLflow's other switch for telemetry, which leaves ours to be tested.
        patch.setenv("DO_NOT_TRACK", "true")
        patch.chdir(folder)
        yield f"sqlite:///{folder / 'mlflow.db'}"


@pytest.fixture
def mlflow(store):
    import mlflow

    mlflow.set_tracking_uri(store)
    yield mlflow
    mlflow.set_tracking_uri(None)


def reloaded(mlflow, run, **options):
    return mlflow.pyfunc.load_model(run.log_to_mlflow(**options).model_uri)


def test_the_command_logs_spec_scores_report_and_a_model_without_pickle(mlflow, store, cli):
    frame = support.monthly()
    run = support.run(frame, {"last": "naive", "level": "mean"}, folds=2, forecast="last")
    run.save("run")
    Path("run/private.txt").write_text("mine")
    done = cli("mlflow", "run", "--tracking-uri", store, "--experiment", "shop")
    assert done.status == 0
    assert os.listdir() == ["run"]

    client = mlflow.MlflowClient()
    (logged,) = client.search_runs([client.get_experiment_by_name("shop").experiment_id])
    scores = run.leaderboard.set_index("model")["sql"]
    assert (logged.info.status, logged.info.run_name) == ("FINISHED", "run")
    assert logged.data.params.items() >= {"horizon": "6", "models.level.use": "mean"}.items()
    assert logged.data.metrics["sql"] == pytest.approx(scores["last"])
    assert logged.data.metrics["level/sql"] == pytest.approx(scores["level"])
    files = {one.path for one in client.list_artifacts(logged.info.run_id)}
    assert files == {"spec.yaml", "leaderboard.csv"} | {
        path.name for path in Path("run").glob("report.html")
    }

    uri = done.out.split()[-1]
    model = mlflow.pyfunc.load_model(uri)
    pd.testing.assert_frame_equal(model.predict(frame), run.forecast)
    with pytest.raises(mlflow.MlflowException, match="missing inputs"):
        model.predict("run/forecast.csv")
    folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path="copy"))
    for pattern in ("*.pkl", "*example*", "private.txt", "uv.lock"):
        assert not list(folder.rglob(pattern))
    pins = (folder / "requirements.txt").read_text().split()
    own = [pin for pin in pins if pin.startswith("manycast")]
    assert all(pin.endswith("+src") for pin in own)
    assert {"manycast-core", "manycast-mlflow", "pandas"} <= {pin.split("==")[0] for pin in pins}
    assert not [pin for pin in pins if "darts" in pin or pin.startswith("mlflow==")]


@pytest.mark.parametrize(
    ("model", "backends"),
    [
        ("naive", set()),
        ({"use": "xgboost", "trees": 2}, {"xgboost", "lightgbm"}),
        ("smoothing", {"smoothing"}),
    ],
)
def test_the_requirements_name_the_backends_that_the_run_uses(model, backends):
    from manycast_mlflow.contents import requirements

    run = support.run(support.monthly(), {"darts_or_chronos": model})
    pinned = {pin.split("==")[0].removeprefix("manycast-") for pin in requirements(run)}
    optional = {"bootstrap", "chronos", "darts", "lightgbm", "smoothing", "xgboost"}
    assert pinned & optional == backends
    assert {"core", "files", "hierarchy"} <= pinned


def test_a_hierarchy_with_known_covariates_in_trailing_rows_loads_back(mlflow):
    frame = support.monthly()
    frame["promo"] = np.random.default_rng(0).integers(0, 2, len(frame))
    frame["y"] = (frame["y"] + 30 * frame["promo"]).where(frame["date"] <= "2024-06-01")
    run = support.run(frame, folds=1, data={"known": ["promo"]}, reconcile={"levels": [[]]})
    logged = run.log_to_mlflow()
    model = mlflow.pyfunc.load_model(logged.model_uri)
    # A total's missing id is None for JSON, where pandas 3 has NaN.
    served = model.predict(frame).astype({"id": run.forecast["id"].dtype})
    pd.testing.assert_frame_equal(served, run.forecast)
    promoted = frame.assign(promo=frame["promo"].where(frame["y"].notna(), 1))
    assert model.predict(promoted)["mean"].sum() > run.forecast["mean"].sum() + 100
    reconciled = run.leaderboard.set_index("model")["sql"]["m (reconciled)"]
    assert mlflow.get_run(logged.run_id).data.metrics["sql"] == pytest.approx(reconciled)


def test_a_store_must_be_named(store):
    run = support.run(support.monthly())
    with pytest.raises(InputError, match="Name a tracking store"):
        run.log_to_mlflow()
    with pytest.raises(InputError, match="no store for"):
        run.log_to_mlflow("sqlte:///mlflow.db")


def test_telemetry_is_off_while_logging_and_the_setting_is_then_restored(store):
    from mlflow.environment_variables import MLFLOW_DISABLE_TELEMETRY

    seen = []

    def note(run):
        seen.append(MLFLOW_DISABLE_TELEMETRY.get())
        return b""

    run = support.run(support.monthly(), plugins=[support.plugin(run_files={"note.txt": note})])
    assert run.log_to_mlflow(store).experiment == "manycast"
    assert seen == [True]
    assert "MLFLOW_DISABLE_TELEMETRY" not in os.environ


def test_the_signature_names_the_columns_and_takes_them_in_any_type(mlflow):
    frame = support.monthly().assign(id=lambda t: t["id"].str[1], y=lambda t: t["y"].round())
    run = support.run(frame)
    model = reloaded(mlflow, run)
    signature = model.metadata.signature
    assert signature.inputs.input_names() == ["id", "date", "y"]
    outputs = {one.name: one.type.name for one in signature.outputs}
    assert outputs.items() >= {"id": "string", "date": "datetime", "q0.9": "double"}.items()
    for table in (
        frame.astype({"id": int, "y": int}),
        frame.astype({"id": "category", "date": str, "y": "Int64"}),
        frame.assign(date=frame["date"].dt.to_period("M")),
        frame.set_index(["id", "date"]),
        frame.sample(frac=1, random_state=0),
    ):
        expected = run.predict(table, horizon=2)
        forecast = model.predict(table, {"horizon": 2})
        pd.testing.assert_frame_equal(forecast.astype(object), expected.astype(object))


def test_days_as_text_are_read_in_the_runs_time_zone(mlflow):
    frame = support.table({"a": np.arange(60.0)}, "D", "2024-10-24")
    frame["date"] = frame["date"].dt.tz_localize("Europe/Berlin")
    run = support.run(frame, "drift")
    # Midnight in Berlin is the day before in UTC, and the clocks go back in the horizon.
    in_utc = frame.assign(date=frame["date"].dt.tz_convert("UTC").astype(str))
    forecast = reloaded(mlflow, run).predict(in_utc)
    assert forecast["date"].astype(str).tolist() == run.forecast["date"].astype(str).tolist()


def test_columns_that_only_say_how_to_read_the_table_reach_the_model(mlflow):
    frame = support.monthly(2).assign(kind="01", out=lambda table: table.index == 59)
    frame = pd.concat([frame, frame.assign(kind="02", y=1.0)])
    run = support.run(frame, data={"where": {"kind": {"not": "02"}}, "exclude": ["out"]})
    forecast = reloaded(mlflow, run).predict(frame.astype({"kind": int}))
    np.testing.assert_allclose(support.of(forecast, "s0"), frame["y"].iloc[58])


def test_numbers_in_place_of_padded_labels_are_restored_or_refused(mlflow):
    frame = support.monthly(2).replace({"s0": "007", "s1": "008"}).astype({"id": "category"})
    frame["event"] = pd.Categorical(np.random.default_rng(0).choice(["01", "02"], len(frame)))
    frame["y"] = (frame["y"] + 50 * (frame["event"] == "02")).where(frame["date"] <= "2024-06-01")
    data = {"known": ["event"], "categorical": ["event"]}
    run = support.run(frame, {"use": "lightgbm", "trees": 20}, data=data)
    model, numbered = reloaded(mlflow, run), frame.astype({"event": int})
    for table in (frame, numbered):
        np.testing.assert_allclose(model.predict(table)["mean"], run.forecast["mean"])
    with pytest.raises(InputError, match="the number 7, where the run has the text '007'"):
        model.predict(frame.astype({"id": int}))


def test_an_id_that_csv_reading_has_emptied_is_refused(mlflow):
    frame = support.monthly(2).replace({"s0": "NA", "s1": "EU"})
    model = reloaded(mlflow, support.run(frame))
    assert set(model.predict(frame)["id"]) == {"NA", "EU"}
    with pytest.raises(InputError, match="the run's id 'NA'"):
        model.predict(pd.read_csv(StringIO(frame.to_csv(index=False))))


@pytest.mark.parametrize("layout", ["series", "dates", "months"])
def test_a_wide_table_keeps_every_column(mlflow, layout):
    frame = support.monthly(3)
    frame = frame.assign(day=frame["date"].astype(str), year=frame["date"].dt.year)
    frame["month"] = frame["date"].dt.strftime("%b")
    rows, columns = {"series": ("date", "id"), "dates": ("id", "day")}.get(
        layout, (["id", "year"], "month")
    )
    wide = frame.pivot_table("y", rows, columns, sort=False).reset_index()
    run = manycast.run(support.spec() | {"data": {}}, wide)
    forecast = reloaded(mlflow, run).predict(wide, {"horizon": 1})
    np.testing.assert_allclose(forecast["mean"], frame.groupby("id")["y"].last())


def test_without_a_signature_headers_may_be_spelled_otherwise(mlflow, cli):
    frame = support.monthly().rename(columns=str.upper)
    (run := support.run(frame)).save("run")
    model = mlflow.pyfunc.load_model(cli("mlflow", "run", "--no-signature").out.split()[-1])
    pd.testing.assert_frame_equal(model.predict(frame), run.forecast)


def test_a_model_as_the_first_release_logged_it_still_loads(mlflow, tmp_path):
    frame = support.monthly()
    (run := support.run(frame)).save(tmp_path / "run")
    loader = {"loader_module": "manycast_mlflow.model", "data_path": str(tmp_path / "run")}
    mlflow.pyfunc.save_model(str(tmp_path / "model"), **loader, pip_requirements=[])
    model = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    pd.testing.assert_frame_equal(model.predict(frame), run.forecast)
    with pytest.raises(InputError, match="pandas table"):
        model.predict(str(tmp_path / "run/forecast.csv"))


def test_an_input_example_is_only_what_was_given_and_read(mlflow, tmp_path):
    run = support.run(support.monthly())
    example = support.table({"demo": np.arange(24.0)}).assign(clerk="Ann").set_index("date")
    uri = run.log_to_mlflow(input_example=example).model_uri
    folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(tmp_path)))
    request = (folder / "serving_input_example.json").read_text()
    assert not [word for word in ("Ann", "s0") if word in request]
    table = pd.DataFrame(**json.loads(request)["dataframe_split"])
    forecast = mlflow.pyfunc.load_model(uri).predict(table)
    assert support.of(forecast, "demo").tolist() == [23.0] * 6
    with pytest.raises(InputError, match=r"input_example: .* no column 'y'"):
        run.log_to_mlflow(input_example=example.drop(columns="y"))


def test_the_experiment_comes_from_the_argument_and_then_the_environment(mlflow, monkeypatch):
    run, client = support.run(support.monthly()), mlflow.MlflowClient()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", by_id := client.create_experiment("by id"))
    logged = run.log_to_mlflow()
    assert (logged.experiment, client.get_run(logged.run_id).info.experiment_id) == ("by id", by_id)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "by name")
    with pytest.raises(InputError, match="'by id', but MLFLOW_EXPERIMENT_NAME is 'by name'"):
        run.log_to_mlflow()
    assert run.log_to_mlflow(experiment="given").experiment == "given"
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
    assert run.log_to_mlflow().experiment == "by name"
    client.delete_experiment(client.get_experiment_by_name("by name").experiment_id)
    with pytest.raises(InputError, match="'by name' is deleted"):
        run.log_to_mlflow()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "999")
    with pytest.raises(InputError, match=r"MLFLOW_EXPERIMENT_ID: .* '999'"):
        run.log_to_mlflow()


def test_a_run_is_nested_under_the_active_one_which_stays_as_it_is(mlflow, monkeypatch):
    run = support.run(support.monthly())
    with mlflow.start_run(experiment_id=mlflow.create_experiment("study")) as active:
        parent = active.info.run_id
        nested, apart = run.log_to_mlflow(), run.log_to_mlflow(experiment="apart")
        assert mlflow.active_run().info.run_id == parent
        assert mlflow.get_run(parent).info.status == "RUNNING"
    assert (nested.experiment, mlflow.get_parent_run(nested.run_id).info.run_id) == (
        "study",
        parent,
    )
    assert mlflow.get_parent_run(apart.run_id) is None
    assert not mlflow.get_run(parent).data.params
    monkeypatch.setenv("MLFLOW_RUN_ID", parent)
    assert mlflow.get_parent_run(run.log_to_mlflow().run_id).info.run_id == parent


def test_set_experiment_is_followed_but_only_in_its_own_store(store, python, tmp_path):
    support.run(support.monthly()).save(tmp_path / "run")
    # In a process of its own, since nothing public undoes `set_experiment`.
    done = python(
        "-c",
        "import manycast, mlflow\n"
        "mlflow.set_experiment('chosen')\n"
        "for uri in None, 'sqlite:///other.db':\n"
        "    print(manycast.load('run').log_to_mlflow(uri).experiment)",
        env=os.environ | {"MLFLOW_TRACKING_URI": store},
    )
    assert done.stdout.split() == ["chosen", "manycast"], done.stderr
