"""The experiment and the parent of a new MLflow run, by MLflow's own conventions."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manycast import InputError

SQLITE = "sqlite:///"
_NAME, _ID, _RUN = "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID", "MLFLOW_RUN_ID"


@dataclass(frozen=True)
class Destination:
    """Where in a tracking store a new run goes."""

    experiment_id: str
    experiment: str
    parent_run_id: str | None


def destination(client: Any, uri: str, name: str | None) -> Destination:
    """Choose the experiment `name`, or else the environment's, the active run's or `manycast`."""
    import mlflow

    # An id is one store's. In another, it would pick an experiment by chance.
    ids_apply = not mlflow.is_tracking_uri_set() or (
        mlflow.get_tracking_uri().rstrip("/") == uri.rstrip("/")
    )
    # `mlflow.set_experiment` sets this variable too.
    wanted_id = os.environ.get(_ID) if ids_apply and not name else None
    name = name or os.environ.get(_NAME)
    parent = _active_run(client) if ids_apply else None
    if wanted_id:
        experiment = _found(client.get_experiment, _ID, wanted_id)
        if name and name != experiment.name:
            raise InputError(
                f"{_ID} is that of the experiment {experiment.name!r}, but {_NAME} is {name!r}. "
                "Unset one of them, or name the experiment with --experiment."
            )
    elif parent and not name:
        experiment = client.get_experiment(parent.experiment_id)
    else:
        experiment = _named(client, name or "manycast", uri)
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"The experiment {experiment.name!r} is deleted. Restore it, or name another."
        )
    is_nested = parent and parent.experiment_id == experiment.experiment_id
    parent_id = parent.run_id if parent and is_nested else None
    return Destination(experiment.experiment_id, experiment.name, parent_id)


def _active_run(client: Any) -> Any:
    """Return the `RunInfo` of this thread's run, or of the one that `mlflow run` started."""
    import mlflow

    if active := mlflow.active_run():
        return active.info
    return _found(client.get_run, _RUN, run_id).info if (run_id := os.environ.get(_RUN)) else None


def _found(get: Any, variable: str, key: str) -> Any:
    from mlflow.exceptions import MlflowException

    try:
        return get(key)
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise InputError(
                f"{variable}: the tracking store has nothing with the id {key!r}. Correct it, or "
                "unset it."
            ) from None
        raise


def _named(client: Any, name: str, uri: str) -> Any:
    from mlflow.exceptions import MlflowException

    if found := client.get_experiment_by_name(name):
        return found
    location = None
    if uri.startswith(SQLITE):
        # MLflow's own choice is the working folder, wherever the database is.
        database = Path(uri.removeprefix(SQLITE).partition("?")[0]).resolve()
        location = database.with_name(f"{database.stem}-artifacts").as_uri()
    try:
        client.create_experiment(name, location)
    except MlflowException as error:
        # Another job may have made it meanwhile.
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    return client.get_experiment_by_name(name)
