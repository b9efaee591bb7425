"""Files and other libraries' tables, in and out."""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from manycast import Command, Deferred, hookimpl
from manycast_files.extras import EXTRAS


@hookimpl
def manycast_datasets() -> dict[str, Deferred]:
    return {"files": Deferred(f"{__name__}.read:File", "A text, Excel, Parquet or Arrow file.")}


@hookimpl
def manycast_covariates() -> dict[str, Deferred]:
    summaries = {
        "business_hours": "A flag for the steps within hours such as `Mon-Fri 09:00-17:00`.",
        "daylight_saving": "A flag for summer time: `true`, or a zone such as `Europe/Berlin`.",
    }
    return {key: Deferred(f"{__name__}.clock_flags:{key}", text) for key, text in summaries.items()}


@hookimpl
def manycast_writers() -> dict[str, Deferred]:
    kinds = "csv", "parquet", "xlsx"
    return {f".{kind}": Deferred(f"{__name__}.write:write_{kind}") for kind in kinds}


@hookimpl
def manycast_outputs() -> dict[str, Deferred]:
    return {"file": Deferred(f"{__name__}.output:FileOutput", "A CSV, Parquet or Excel file.")}


@hookimpl
def manycast_stores() -> dict[str, Deferred]:
    return {
        "folder": Deferred(f"{__name__}.store.folder:FolderStore", "A local folder."),
        "url": Deferred(f"{__name__}.store.remote:UrlStore", "A folder that fsspec can reach."),
    }


@hookimpl
def manycast_urls() -> dict[str, Deferred]:
    return {"fsspec": Deferred(f"{__name__}.remote.url:FsspecUrl")}


@hookimpl
def manycast_consoles() -> dict[str, Deferred]:
    return {"jobs": Deferred(f"{__name__}.console.jobs:JobConsole")}


@hookimpl
def manycast_methods() -> dict[str, Deferred]:
    summary = "add a forecast's origin and run to it"
    return {"stamped": Deferred(f"{__name__}.stamps:stamped", summary)}


@hookimpl
def manycast_extras() -> dict[str, dict[str, list[str]]]:
    return {f'".[{extra}]"': names for extra, names in EXTRAS.items()}


@hookimpl
def manycast_frames() -> dict[str, Deferred]:
    return {name: Deferred(f"{__name__}.frames:{name.upper()}") for name in ("polars", "pyarrow")}


@hookimpl
def manycast_parsers() -> dict[str, Deferred]:
    summary = "Wide tables, totals, transactions, and dates and numbers as people write them."
    return {"files": Deferred(f"{__name__}.parser:FilesParser", summary)}


@hookimpl
def manycast_commands() -> dict[str, Command]:
    def arguments(parser: ArgumentParser) -> None:
        meaning = "a new file; the default is to print"
        parser.add_argument("--out", type=Path, metavar="SPEC", help=meaning)

    def listing(kind: str) -> Command:
        def arguments(parser: ArgumentParser) -> None:
            meaning = f"a {kind}, as `use` names it"
            parser.add_argument("name", metavar="NAME", nargs="?", help=meaning)
            parser.set_defaults(kind=kind)

        summary = f"list the installed {kind}s, or show one's options"
        return Command(summary, f"{__name__}.catalogue:show", "nothing", arguments)

    summary = "write a spec for a table"
    predicting = "forecast from newer history with a saved run"
    return {
        "predict": Command(predicting, f"{__name__}.predict:predict", "nothing", _of_predict),
        "models": listing("model"),
        "transforms": listing("transform"),
        "init": Command(summary, f"{__name__}.starter:init", "table", arguments),
        "schema": Command(
            "print the JSON Schema of a spec", f"{__name__}.schema:schema", "nothing"
        ),
    }


def _of_predict(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a saved run")
    meaning = "the history, or a spec that says where it is"
    parser.add_argument("--data", type=Path, metavar="TABLE|SPEC", required=True, help=meaning)
    parser.add_argument("--future", type=Path, metavar="TABLE", help="the known columns ahead")
    file = partial(parser.add_argument, type=Path, metavar="FILE")
    file("--out", help=".csv, .parquet or .xlsx; by default, that spec's `output`")
    file("--series", help="also write each series' status")
    file("--paths", help="also write the sample paths")
    file("--temporal", help="also write the totals over longer periods")
    meaning = "also write a section's table, such as lead_time"
    file("--table", type=str, nargs=2, metavar=("KEY", "FILE"), action="append", help=meaning)
