import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
    with pytest.raises(InputError, match="pandas table"):
        model.predict("run/forecast.csv")
    folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path="copy"))
    for pattern in ("*.pkl", "*example*", "private.txt", "uv.lock"):
        assert not list(folder.rglob(pattern))
    pins = (folder / "requirements.txt").read_text().split()
    own = [pin for pin in pins if pin.startswith("manycast")]
    assert all(pin.endswith("+src") for pin in own)
    assert {"manycast-core", "manycast-mlflow", "pandas"} <= {pin.split("==")[0] for pin in pins}
    assert not [pin for pin in pins if "darts" in pin or pin.startswith("mlflow==")]


def test_a_hierarchy_with_known_covariates_in_trailing_rows_loads_back(mlflow):
    frame = support.monthly()
    frame["promo"] = np.random.default_rng(0).integers(0, 2, len(frame))
    frame["y"] = (frame["y"] + 30 * frame["promo"]).where(frame["date"] <= "2024-06-01")
    run = support.run(frame, folds=1, data={"known": ["promo"]}, reconcile={"levels": [[]]})
    logged = run.log_to_mlflow()
    model = mlflow.pyfunc.load_model(logged.model_uri)
    pd.testing.assert_frame_equal(model.predict(frame), run.forecast)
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
