"""A cache on disk, and the command that shows and clears it."""

from argparse import ArgumentParser
from pathlib import Path

from manycast import Command, Deferred, hookimpl


@hookimpl
def manycast_caches() -> dict[str, Deferred]:
    return {"disk": Deferred(f"{__name__}.disk:Disk", "A folder on this machine.")}


@hookimpl
def manycast_middleware() -> dict[str, Deferred]:
    return {"cache": Deferred(f"{__name__}.middleware:Caching", "Reuses finished work.")}


@hookimpl
def manycast_commands() -> dict[str, Command]:
    summary = "show what the cache holds, or clear it"
    return {"cache": Command(summary, f"{__name__}.command:main", "nothing", _arguments)}


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--path", type=Path, metavar="FOLDER", help="a spec's own `cache.path`")
    parser.add_argument(
        "--clear",
        nargs="*",
        metavar="NAME",
        help="remove everything, or what is listed under these names",
    )
