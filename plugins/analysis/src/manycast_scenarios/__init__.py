"""Scenarios and guardrails: the forecast under other plans, with nothing refitted."""

from argparse import ArgumentParser
from pathlib import Path

from manycast import Command, Deferred, hookimpl


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="also write every row here")


@hookimpl
def manycast_sections() -> dict[str, Deferred]:
    """Announce this plugin's section of the spec."""
    return {"scenarios": Deferred(f"{__name__}.section:Scenarios")}


@hookimpl
def manycast_methods() -> dict[str, Deferred]:
    """Announce this plugin's methods of `Run`."""
    return {"what_if": Deferred(f"{__name__}.section:what_if")}


@hookimpl
def manycast_commands() -> dict[str, Command]:
    """Announce this plugin's command."""
    summary = "try the scenarios of the spec named by --data on a saved run"
    return {
        "scenarios": Command(
            summary,
            f"{__name__}.section:command",
            "run",
            _arguments,
            needs_future=True,
            tables=("out",),
        )
    }
