"""`manycast diagnose`."""

from argparse import Namespace

from manycast import Workbench
from manycast_diagnose.analysis import diagnose


def main(bench: Workbench, options: Namespace) -> None:
    bench.check_outputs(options.out, options.chart)
    result = diagnose(bench, options.series, limit=options.limit, show=options.show)
    print(result, end="\n\n" if options.out or options.chart else "\n")
    if options.out:
        bench.write(result.table, options.out)
        print(f"The table is in {options.out}")
    if options.chart:
        result.save_chart(options.chart)
        print(f"The charts are in {options.chart}")
