"""Seasons, trends and tests of series: `manycast diagnose`, and `manycast_diagnose.diagnose`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING

import lazy_loader

from manycast import Command, hookimpl

if TYPE_CHECKING:
    from manycast_diagnose.analysis import diagnose as diagnose
else:
    __getattr__ = lazy_loader.attach(__name__, submod_attrs={"analysis": ["diagnose"]})[0]


def _arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    meaning = "only these, such as store=7,item=tea"
    add("--series", nargs="+", action="extend", default=[], metavar="SERIES", help=meaning)
    meaning = "the most series to examine: the largest few and a sample; the default is 200"
    add("--limit", type=int, default=200, metavar="N", help=meaning)
    meaning = "how many to describe and chart, largest first; the default is 5"
    add("--show", type=int, default=5, metavar="N", help=meaning)
    add("--out", type=Path, metavar="TABLE", help="write a row per series")
    add("--chart", type=Path, metavar="HTML", help="write a page of charts")


@hookimpl
def manycast_commands() -> dict[str, Command]:
    """Announce this plugin's command."""
    summary = "describe each series' seasons and trend, and how forecastable it is"
    handler = f"{__name__}.analysis:command"
    command = Command(summary, handler, "spec", _arguments, tables=("out",), pages=("chart",))
    return {"diagnose": command}
