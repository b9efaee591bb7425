"""`manycast explain`."""

from argparse import Namespace

from manycast import InputError, Workbench
from manycast_explain.explanation import explanation_of
from manycast_explain.importance import importance_of


def main(bench: Workbench, options: Namespace) -> None:
    if options.importance and options.members:
        raise InputError("--members: `--importance` ranks covariates, not models. Remove one.")
    paths = [path for path in (options.out, options.members) if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"--members: `--out` also writes {options.out}. Choose another name.")
    for path in paths:
        bench.check_destination(path)
        bench.registry.entry("writer", path.suffix.lower(), str(path))
    series = {} if options.total else options.series
    if options.importance:
        ranking = importance_of(bench, series, prefix="--")
        print(ranking)
        tables = [(ranking.table, options.out)]
    else:
        explanation = explanation_of(bench, series, options.at, prefix="--")
        print(explanation)
        tables = [(explanation.drivers, options.out), (explanation.members, options.members)]
    for table, path in tables:
        if path:
            bench.write(table, path)
            print(f"Wrote {path}.")
