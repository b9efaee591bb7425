"""`manycast diagnose`."""

from argparse import Namespace

from manycast import InputError, Workbench
from manycast_diagnose.analysis import diagnose


def main(bench: Workbench, options: Namespace) -> None:
    if options.chart and options.chart.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--chart: {options.chart} is a web page, so end its name in .html.")
    if options.out:
        bench.registry.entry("writer", options.out.suffix.lower(), str(options.out))
    for path in filter(None, (options.out, options.chart)):
        bench.check_destination(path)
    result = diagnose(bench, options.series, limit=options.limit, show=options.show)
    print(result, end="\n\n" if options.out or options.chart else "\n")
    if options.out:
        bench.write(result.table, options.out)
        print(f"The table is in {options.out}")
    if options.chart:
        result.save_chart(options.chart)
        print(f"The charts are in {options.chart}")
