"""Why a forecast is what it is."""

from argparse import ArgumentParser
from pathlib import Path

from manycast import Command, Deferred, hookimpl

_SUMMARY = "say why a forecast is what it is, or which covariates matter"


def _arguments(parser: ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--series", metavar="ID", help="as store=7,item=tea; several are summed")
    which.add_argument("--total", action="store_true", help="the sum of all series")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--at", metavar="TIME", help="a time in the horizon; by default the first")
    what.add_argument("--importance", action="store_true", help="rank the covariates instead")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the drivers or the ranking")
    parser.add_argument("--members", type=Path, metavar="FILE", help="write the models' shares")


@hookimpl
def manycast_commands() -> dict[str, Command]:
    """Announce this plugin's command."""
    handler = f"{__name__}.command:main"
    return {
        "explain": Command(
            _SUMMARY, handler, "run", _arguments, needs_future=True, tables=("out", "members")
        )
    }


@hookimpl
def manycast_methods() -> dict[str, Deferred]:
    """Announce this plugin's methods of `Run`."""
    return {
        "explain": Deferred(f"{__name__}.explanation:explain", "A forecast's models and drivers."),
        "importance": Deferred(f"{__name__}.importance:importance", "Which covariates matter."),
    }
