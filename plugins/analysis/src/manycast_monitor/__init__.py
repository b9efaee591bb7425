"""Past forecasts against new actuals."""

from argparse import ArgumentParser
from pathlib import Path

from manycast import Command, Deferred, hookimpl

RETRAIN_STATUS = 3
_SUMMARY = "score a past forecast against new actuals, and say when to retrain"


def _arguments(parser: ArgumentParser) -> None:
    for flag, meaning in {
        "--forecast": "score a later forecast: from `predict`, in a history, or a spec's output",
        "--out": "write each series' errors and status",
        "--points": "write each forecast beside its actual value",
        "--stages": "write the value that the model and each override added",
    }.items():
        parser.add_argument(flag, type=Path, metavar="FILE", help=meaning)
    parser.add_argument("--origin", metavar="TIME", help="which forecast of a history to score")
    parser.add_argument(
        "--false-alarms",
        type=float,
        default=0.05,
        metavar="RATE",
        help="the accepted chance of an alarm when nothing has changed (default 0.05)",
    )
    parser.add_argument(
        "--fail-on-retrain",
        action="store_true",
        help=f"exit with {RETRAIN_STATUS} when retraining is advised",
    )


@hookimpl
def manycast_commands() -> dict[str, Command]:
    """Announce this plugin's command."""
    return {
        "monitor": Command(
            _SUMMARY,
            "manycast_monitor.command:command",
            "run",
            _arguments,
            tables=("out", "points", "stages"),
        )
    }


@hookimpl
def manycast_methods() -> dict[str, Deferred]:
    """Announce this plugin's methods of `Run`."""
    return {"monitor": Deferred("manycast_monitor.command:monitor", _SUMMARY)}
