"""Runs logged to MLflow."""

from argparse import ArgumentParser
from pathlib import Path

from manycast import Command, Deferred, hookimpl

_SUMMARY = "log a saved run to MLflow, with its spec, scores, report and model"


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a saved run")
    parser.add_argument(
        "--tracking-uri",
        metavar="URI",
        help="such as sqlite:///mlflow.db; by default, MLFLOW_TRACKING_URI",
    )
    parser.add_argument(
        "--experiment",
        metavar="NAME",
        help="by default, MLFLOW_EXPERIMENT_NAME, MLFLOW_EXPERIMENT_ID or manycast",
    )
    parser.add_argument("--name", help="the run's name in MLflow; by default, its folder's")
    parser.add_argument(
        "--register", metavar="NAME", help="add the model to the registry, as NAME's next version"
    )
    parser.add_argument(
        "--no-signature", action="store_true", help="let MLflow pass every column to the model"
    )


@hookimpl
def manycast_commands() -> dict[str, Command]:
    """Announce this plugin's command."""
    return {"mlflow": Command(_SUMMARY, "manycast_mlflow.tracking:command", "nothing", _arguments)}


@hookimpl
def manycast_methods() -> dict[str, Deferred]:
    """Announce this plugin's methods of `Run`."""
    return {"log_to_mlflow": Deferred("manycast_mlflow.tracking:log_to_mlflow", _SUMMARY)}
