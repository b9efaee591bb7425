"""`manycast explain`."""

from argparse import Namespace

from manycast import InputError, Workbench
from manycast_explain.explanation import explanation_of
from manycast_explain.importance import importance_of


def main(bench: Workbench, options: Namespace) -> None:
    """Run `manycast explain`."""
    if options.importance and options.members:
        raise InputError("--members: `--importance` ranks covariates, not models. Remove one.")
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
