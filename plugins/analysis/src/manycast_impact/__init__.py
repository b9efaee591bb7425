"""What an intervention did: `manycast impact`, and `manycast_impact.impact` in Python."""

from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING

import lazy_loader

from manycast import Command, hookimpl

if TYPE_CHECKING:
    from manycast_impact.analysis import impact as impact
else:
    __getattr__ = lazy_loader.attach(__name__, submod_attrs={"analysis": ["impact"]})[0]


def _arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--start", required=True, metavar="TIME", help="the first step of the intervention")
    add("--end", metavar="TIME", help="the last step to judge; the default is the last observed")
    add("--treated", metavar="SERIES", help="such as store=7,item=tea; several matches are summed")
    controls = parser.add_mutually_exclusive_group().add_argument
    meaning = "series that it did not touch; the default is all others that did not change with it"
    controls("--controls", nargs="+", action="extend", metavar="SERIES", help=meaning)
    controls("--no-controls", dest="controls", action="store_const", const=[], help="use none")
    meaning = "known covariates that the intervention changed, such as a price that was cut"
    add("--ignore", nargs="+", action="extend", default=[], metavar="COLUMN", help=meaning)
    add("--model", metavar="NAME", help="a model of the spec, in place of the structural one")
    add("--level", type=float, default=0.9, help="of the intervals; the default is 0.9")
    add("--placebos", type=int, metavar="N", help="the most checks of each kind; 0 skips them")
    add("--out", type=Path, metavar="TABLE", help="write the effect at each step")
    add("--chart", type=Path, metavar="HTML", help="write a page with the chart")


@hookimpl
def manycast_commands() -> dict[str, Command]:
    """Announce this plugin's command."""
    summary = "estimate what an intervention did"
    handler = f"{__name__}.analysis:command"
    command = Command(summary, handler, "spec", _arguments, tables=("out",), pages=("chart",))
    return {"impact": command}
