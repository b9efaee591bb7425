"""Writing a run to the tracking store that the user names, and nowhere else."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd

import manycast
from manycast import InputError, ManycastError, Run
from manycast_mlflow import contents
from manycast_mlflow.destination import SQLITE, Destination, destination

_SETTINGS = {
    # MLflow reports its own use to its makers, and checks this before each report.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # It would also copy the uv project of the working folder into the model.
    "MLFLOW_UV_AUTO_DETECT": "false",
    # And print a server's links on standard output, which a job may be parsing.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_SHOWN = ("model/spec.yaml", "report.html", "leaderboard.csv")


@dataclass(frozen=True)
class Logged:
    """Where a run was logged in MLflow."""

    run_id: str
    experiment: str
    model_uri: str
    """For `mlflow.pyfunc.load_model`, with the same tracking URI set."""
    registered_uri: str | None = None
    """`models:/NAME/VERSION`, if the model was registered."""


class _Interface(NamedTuple):
    signature: Any
    example: pd.DataFrame | None


def log_to_mlflow(
    run: Run,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    *,
    name: str | None = None,
    registered_model_name: str | None = None,
    input_example: pd.DataFrame | None = None,
    signature: bool = True,
) -> Logged:
    """Log the spec, scores, report and model as a new MLflow run, under any active one.

    `registered_model_name` adds the model to the registry, as that name's next version.
    `input_example` is a small table to store with the model, for its readers to see.
    `signature=False` leaves out the signature, so that MLflow passes every column on.
    """
    with _settings(), TemporaryDirectory() as scratch:
        import mlflow
        from mlflow.exceptions import MlflowException

        if not (tracking_uri or mlflow.is_tracking_uri_set()):
            raise InputError(
                "Name a tracking store, with --tracking-uri or MLFLOW_TRACKING_URI. "
                f"{SQLITE}mlflow.db is a local one."
            )
        uri = tracking_uri or mlflow.get_tracking_uri()
        interface = _interface(run, signature, input_example)
        try:
            client = mlflow.MlflowClient(uri, registry_uri=None if registered_model_name else uri)
            place = destination(client, uri, experiment)
            run_id, model_id = _log(run, client, place, name, interface, Path(scratch))
            registered = None
            if registered_model_name:
                registered = _register(client, registered_model_name, run_id, model_id)
            return Logged(run_id, place.experiment, f"models:/{model_id}", registered)
        except ModuleNotFoundError as error:
            raise ManycastError(f"This MLflow store needs {error.name}. Install it.") from error
        except MlflowException as error:
            # The class of this error differs between MLflow's versions.
            if hasattr(error, "supported_uri_schemes"):
                raise InputError(
                    f"tracking URI: MLflow has no store for {uri!r}. Give a server's address, or "
                    f"a database such as {SQLITE}mlflow.db."
                ) from None
            raise ManycastError(f"MLflow: {error.message}") from error


def command(options: Namespace) -> None:
    """Run the command that logs a saved run to MLflow."""
    name = options.name or options.run.resolve().name
    run = manycast.load(options.run)
    logged = log_to_mlflow(
        run,
        options.tracking_uri,
        options.experiment,
        name=name,
        registered_model_name=options.register,
        signature=not options.no_signature,
    )
    print(f"Logged {name!r} to the experiment {logged.experiment!r}, as run {logged.run_id}.")
    print(f"The model is {logged.model_uri}")
    if logged.registered_uri:
        print(f"It is registered as {logged.registered_uri}")


def _interface(run: Run, has_signature: bool, example: pd.DataFrame | None) -> _Interface:
    from manycast_mlflow.model import Forecaster
    from manycast_mlflow.signature import signature_of

    signature = signature_of(run) if has_signature else None
    if example is None:
        return _Interface(signature, None)
    try:
        Forecaster(run).predict(example)
    except ManycastError as error:
        raise InputError(f"input_example: {error}") from None
    # MLflow stores no index, and columns that the model does not read may be private.
    example = example.reset_index(
        [name for name in example.index.names if name not in (None, *example)]
    )
    if signature and signature.inputs:
        example = example.filter(signature.inputs.input_names())
    return _Interface(signature, example)


def _log(
    run: Run,
    client: Any,
    place: Destination,
    name: str | None,
    interface: _Interface,
    scratch: Path,
) -> tuple[str, str]:
    """Return the ids of the new run and of its model."""
    from mlflow import pyfunc
    from mlflow.entities import LoggedModelOutput, Metric, Param
    from mlflow.models import Model

    # Saved afresh, since a run's folder may also hold files of the user's own.
    saved, packed = scratch / "run", scratch / "model"
    run.save(saved)
    tags = {"manycast.model": run.spec.forecast}
    if place.parent_run_id:
        tags["mlflow.parentRunId"] = place.parent_run_id
    run_id = client.create_run(place.experiment_id, tags=tags, run_name=name).info.run_id
    model_id = None
    try:
        model_id = client.create_logged_model(place.experiment_id, "forecaster", run_id).model_id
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
            # Passed on its own, a signature brings a warning that there is no example.
            mlflow_model=Model(run_id=run_id, model_id=model_id, signature=interface.signature),
            input_example=interface.example,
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
    return run_id, model_id


def _register(client: Any, name: str, run_id: str, model_id: str) -> str:
    """`mlflow.register_model` would use the program's tracking store, which may be another."""
    from mlflow.exceptions import MlflowException

    source = f"models:/{model_id}"
    try:
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if not error.error_code.endswith("ALREADY_EXISTS"):
                raise
        version = client.create_model_version(name, source, run_id, model_id=model_id)
    except MlflowException as error:
        raise ManycastError(
            f"The model was logged as {source}, but not registered. MLflow: {error.message}"
        ) from error
    return f"models:/{name}/{version.version}"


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
