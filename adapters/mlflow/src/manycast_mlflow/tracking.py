"""Writing a run to the tracking store that the user names, and nowhere else."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import manycast
from manycast import InputError, ManycastError, Run
from manycast_mlflow import contents

_SETTINGS = {
    # MLflow reports its own use to its makers, and checks this before each report.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # It would also copy the uv project of the working folder into the model.
    "MLFLOW_UV_AUTO_DETECT": "false",
}
_SHOWN = ("model/spec.yaml", "report.html", "leaderboard.csv")
_SQLITE = "sqlite:///"


@dataclass(frozen=True)
class Logged:
    """Where a run was logged in MLflow."""

    run_id: str
    experiment: str
    model_uri: str
    """For `mlflow.pyfunc.load_model`, with the same tracking URI set."""


def log_to_mlflow(
    run: Run,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    *,
    name: str | None = None,
) -> Logged:
    """Log the spec, scores, report and model as a new MLflow run. No active run is touched."""
    experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "manycast"
    with _settings(), TemporaryDirectory() as scratch:
        import mlflow
        from mlflow.exceptions import MlflowException

        if not (tracking_uri or mlflow.is_tracking_uri_set()):
            raise InputError(
                "Name a tracking store, with --tracking-uri or MLFLOW_TRACKING_URI. "
                f"{_SQLITE}mlflow.db is a local one."
            )
        uri = tracking_uri or mlflow.get_tracking_uri()
        try:
            client = mlflow.MlflowClient(uri, registry_uri=uri)
            place = _experiment_id(client, experiment, uri)
            return Logged(**_log(run, client, place, name, Path(scratch)), experiment=experiment)
        except ModuleNotFoundError as error:
            raise ManycastError(f"This MLflow store needs {error.name}. Install it.") from error
        except MlflowException as error:
            # The class of this error differs between MLflow's versions.
            if hasattr(error, "supported_uri_schemes"):
                raise InputError(
                    f"tracking URI: MLflow has no store for {uri!r}. Give a server's address, or "
                    f"a database such as {_SQLITE}mlflow.db."
                ) from None
            raise ManycastError(f"MLflow: {error.message}") from error


def command(options: Namespace) -> None:
    """Run the command that logs a saved run to MLflow."""
    name = options.name or options.run.resolve().name
    run = manycast.load(options.run)
    logged = log_to_mlflow(run, options.tracking_uri, options.experiment, name=name)
    print(f"Logged {name!r} to the experiment {logged.experiment!r}, as run {logged.run_id}.")
    print(f"The model is {logged.model_uri}")


def _log(run: Run, client: Any, experiment: str, name: str | None, scratch: Path) -> dict[str, str]:
    from mlflow import pyfunc
    from mlflow.entities import LoggedModelOutput, Metric, Param
    from mlflow.models import Model

    # Saved afresh, since a run's folder may also hold files of the user's own.
    saved, packed = scratch / "run", scratch / "model"
    run.save(saved)
    tags = {"manycast.model": run.spec.forecast}
    run_id = client.create_run(experiment, tags=tags, run_name=name).info.run_id
    model_id = None
    try:
        model_id = client.create_logged_model(experiment, "forecaster", run_id).model_id
        now = int(time.time() * 1000)
        client.log_batch(
            run_id,
            [Metric(key, value, now, 0) for key, value in contents.metrics(run).items()],
            [Param(key, value) for key, value in contents.parameters(run).items()],
            synchronous=True,
        )
        for path in (saved / file for file in _SHOWN if (saved / file).exists()):
            client.log_artifact(run_id, str(path))
        (saved / "report.html").unlink(missing_ok=True)
        pyfunc.save_model(
            str(packed),
            loader_module="manycast_mlflow.model",
            data_path=str(saved),
            pip_requirements=contents.requirements(run),
            mlflow_model=Model(run_id=run_id, model_id=model_id),
        )
        client.log_model_artifacts(model_id, str(packed))
        client.finalize_logged_model(model_id, "READY")
        client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    except BaseException:
        with suppress(Exception):
            client.set_terminated(run_id, "FAILED")
            if model_id:
                client.finalize_logged_model(model_id, "FAILED")
        raise
    client.set_terminated(run_id)
    return {"run_id": run_id, "model_uri": f"models:/{model_id}"}


def _experiment_id(client: Any, name: str, uri: str) -> str:
    if found := client.get_experiment_by_name(name):
        return str(found.experiment_id)
    location = None
    if uri.startswith(_SQLITE):
        # MLflow's own choice is the working folder, wherever the database is.
        database = Path(uri.removeprefix(_SQLITE).partition("?")[0]).resolve()
        location = database.with_name(f"{database.stem}-artifacts").as_uri()
    return str(client.create_experiment(name, location))


@contextmanager
def _settings() -> Iterator[None]:
    before = {key: os.environ.get(key) for key in _SETTINGS}
    os.environ.update(_SETTINGS)
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                del os.environ[key]
            else:
                os.environ[key] = value
