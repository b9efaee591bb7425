"""The ending that `manycast diagnose` and `manycast impact` share."""

from argparse import Namespace
from typing import Any

import pandas as pd

from manycast import Workbench, report


def deliver(
    bench: Workbench, options: Namespace, result: Any, table: pd.DataFrame, *messages: str
) -> None:
    """Print a result, then write `table` to `--out` and its page to `--chart`, if those are given.

    The two `messages` say where each went, as in "The table is in".
    """
    report(notes=result.notes)
    print(result, end="\n\n" if options.out or options.chart else "\n")
    if options.out:
        bench.write(table, options.out)
        print(messages[0], options.out)
    if options.chart:
        result.save_chart(options.chart)
        print(messages[1], options.chart)
