"""`manycast impact`."""

from argparse import Namespace

from manycast import Workbench
from manycast_impact.analysis import impact


def main(bench: Workbench, options: Namespace) -> None:
    bench.check_outputs(options.out, options.chart)
    keys = ("treated", "end", "controls", "ignore", "model", "level", "placebos")
    result = impact(bench, options.start, **{key: getattr(options, key) for key in keys})
    print(result, end="\n\n" if options.out or options.chart else "\n")
    if options.out:
        bench.write(result.steps, options.out)
        print(f"The effect at each step is in {options.out}")
    if options.chart:
        result.save_chart(options.chart)
        print(f"The chart is in {options.chart}")
