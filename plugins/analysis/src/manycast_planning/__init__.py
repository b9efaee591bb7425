"""A demand planner's steps around a forecast.

They are lead times, sums by financial period, overrides, outside forecasts and comparing two runs.
"""

from argparse import ArgumentParser
from pathlib import Path

from manycast import Command, Deferred, hookimpl

_COMPARE = "say what changed between two runs"


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the earlier run")
    parser.add_argument("new", metavar="NEW", help="the later run")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write each series' change")
    parser.add_argument("--chart", type=Path, metavar="PAGE", help="write a web page")


@hookimpl
def manycast_sections() -> dict[str, Deferred]:
    """Announce this plugin's sections of the spec."""
    return {
        "lead_time": Deferred(f"{__name__}.lead_time:LeadTimeSection"),
        "overrides": Deferred(f"{__name__}.overrides:Overrides"),
        "periods": Deferred(f"{__name__}.periods:PeriodsSection"),
    }


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's model."""
    summary = "Forecasts that another system issued, read from a table."
    return {"external": Deferred(f"{__name__}.external:External", summary)}


@hookimpl
def manycast_methods() -> dict[str, Deferred]:
    """Announce this plugin's method of `Run`."""
    return {"compare": Deferred(f"{__name__}.compare:compare", _COMPARE)}


@hookimpl
def manycast_commands() -> dict[str, Command]:
    """Announce this plugin's command."""
    return {"compare": Command(_COMPARE, f"{__name__}.compare:command", "nothing", _arguments)}
