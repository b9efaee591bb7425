"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from io import TextIOWrapper
from pathlib import Path
from pkgutil import resolve_name

from manycast.contract.errors import InputError, ManycastError
from manycast.contract.keeping import keeping
from manycast.contract.paths import refuse_url
from manycast.registry.plugins import Registry

_OUT_OF_MEMORY = (
    "ran out of memory. Allow it more, or use fewer workers, as in `executor: {workers: 1}`. "
    "`executor: dask` forecasts a large Parquet table in parts."
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 when done, 2 when the user's input is wrong, and 1 for anything else."""
    # OpenMP threads that spin while they wait stall a fit whenever another program takes a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        registry, words = Registry(), sys.argv[1:] if arguments is None else arguments
        if words and words[0] in registry.names("command"):
            registry.entry("command", words[0], words[0])  # Names its plugin, if that is absent.
        options = _parser(registry).parse_args(words)
        for path in (one for one in vars(options).values() if isinstance(one, Path)):
            refuse_url(path)
        with keeping(as_owner=True):
            resolve_name(f"manycast.cli.{options.handler}")(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain of it again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ManycastError, OSError) as error:
        print(f"manycast: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        print(f"manycast: {_OUT_OF_MEMORY}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("manycast: interrupted.", file=sys.stderr)
        return 1
    return 0


def _parser(registry: Registry) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="manycast", description="One spec in, a backtested and blended forecast out."
    )
    parser.add_argument("--version", action="version", version=version("manycast-core"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        sub.set_defaults(handler=f"{module}:{name}")
        return sub

    def takes_input(sub: argparse.ArgumentParser, name: str, meaning: str) -> None:
        sub.add_argument("input", metavar=name, type=Path, help=meaning)
        sub.add_argument("--horizon", type=int, metavar="N", help="how many steps to forecast")
        sub.add_argument(
            "--id", nargs="+", action="extend", metavar="COLUMN", help="what tells series apart"
        )
        sub.add_argument(
            "--time",
            action="append",
            metavar="COLUMN",
            help="the column of dates; again for a time of day",
        )
        sub.add_argument("--target", metavar="COLUMN", help="the column to forecast")

    def location(text: str) -> str | Path:
        return text if registry.scheme_of(text) else Path(text)

    def takes_run(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("run", metavar="RUN", type=location, help="a saved run")
        meaning = "the history, or a spec that says where it is"
        sub.add_argument("--data", type=Path, metavar="TABLE|SPEC", required=True, help=meaning)
        sub.add_argument("--future", type=Path, metavar="TABLE", help="the known columns ahead")

    either = ("SPEC|TABLE", "a YAML spec, or a table to forecast with the default models")
    run = command("run", "forecasting", "backtest, fit on everything, forecast and save")
    takes_input(run, *either)
    run.add_argument(
        "--out", type=location, metavar="RUN", required=True, help="the folder to save in"
    )

    predict = command("predict", "forecasting", "forecast from newer history with a saved run")
    takes_run(predict)
    predict.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=".csv, .parquet or .xlsx; by default, that spec's `output`",
    )
    for flag, meaning in {
        "--series": "each series' status",
        "--paths": "the sample paths",
        "--temporal": "the totals over longer periods",
    }.items():
        predict.add_argument(flag, type=Path, metavar="FILE", help=f"also write {meaning}")

    takes_input(command("backtest", "forecasting", "print the leaderboard alone"), *either)
    takes_input(
        command("check", "forecasting", "validate a spec and its data, with no fitting"), *either
    )

    models = command("models", "catalogue", "list the installed models, or show one's options")
    models.add_argument("name", metavar="NAME", nargs="?", help="a model, as `use` names it")
    listed = command("transforms", "catalogue", "list the transforms, or show one's options")
    listed.add_argument("name", metavar="NAME", nargs="?", help="a transform")
    command("schema", "catalogue", "print the JSON Schema of a spec")

    for name, added in sorted(registry.entries("command").items()):
        if name in commands.choices:
            raise ManycastError(
                f"A plugin announces the command {name!r}, which is manycast's own."
            )
        sub = command(name, "forecasting", added.summary)
        sub.set_defaults(handler="forecasting:of_plugin", command=added)
        if added.takes == "run":
            takes_run(sub)
        elif added.takes == "spec":
            takes_input(sub, "SPEC|TABLE", "a YAML spec, or a table")
        elif added.takes == "table":
            takes_input(sub, "TABLE", "a table to forecast")
        added.arguments(sub)
    return parser
