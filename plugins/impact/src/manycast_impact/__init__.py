"""What an intervention did: `manycast impact`, and `manycast_impact.impact` in Python."""

from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING, Any

from manycast import Command, hookimpl

if TYPE_CHECKING:
    from manycast_impact.analysis import impact as impact


def _arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--start", required=True, metavar="TIME", help="the first step of the intervention")
    add("--end", metavar="TIME", help="the last step to judge; the default is the last observed")
    add("--treated", metavar="SERIES", help="such as store=7,item=tea; several matches are summed")
    controls = parser.add_mutually_exclusive_group().add_argument
    meaning = "series that it did not touch; the default is all others"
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
    summary = "estimate what an intervention did"
    return {"impact": Command(summary, "manycast_impact.command:main", "spec", _arguments)}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name != "impact":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from manycast_impact.analysis import impact

        return impact
