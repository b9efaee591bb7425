"""The two ways in: `run.monitor(data)` and `manycast monitor`."""

from argparse import Namespace
from os import PathLike
from pathlib import Path
from typing import cast

import pandas as pd

from manycast import InputError, Run, Workbench, configure
from manycast_analysis.keys import key_columns
from manycast_analysis.values import own_name
from manycast_monitor import RETRAIN_STATUS
from manycast_monitor.align import OVERRIDE_COLUMNS, align
from manycast_monitor.verdict import Monitoring, judge

Table = pd.DataFrame | str | PathLike[str]


def monitor(
    run: Run, data: object, forecast: Table | None = None, *, false_alarms: float = 0.05
) -> Monitoring:
    """Score the run's forecast, or a later one from `predict`, against the actuals in `data`."""
    return _monitored(run.on(data, needs_future=False), forecast, false_alarms)


def command(bench: Workbench, options: Namespace) -> None:
    """Run `manycast monitor`."""
    outputs = {"series": options.out, "points": options.points, "stages": options.stages}
    outputs = {table: path for table, path in outputs.items() if path}
    result = _monitored(bench, options.forecast, options.false_alarms)
    print(result, flush=True)
    for table, path in outputs.items():
        bench.write(getattr(result, table), path)
        print(f"The table of {table} is in {path}", flush=True)
    if options.fail_on_retrain and result.retrain:
        raise SystemExit(RETRAIN_STATUS)


def _monitored(bench: Workbench, forecast: Table | None, false_alarms: float) -> Monitoring:
    if not 0 < false_alarms <= 0.5:
        raise InputError(
            f"false alarms: must be above 0 and at most 0.5, such as 0.05; got {false_alarms}."
        )
    run = cast(Run, bench.run)
    later = None if forecast is None else _read(forecast, run, bench)
    return judge(align(run, bench, later), false_alarms)


def _read(forecast: Table, run: Run, bench: Workbench) -> pd.DataFrame:
    named = [*key_columns(run.forecast, run.spec), run.spec.data.time_column]
    own, reason = (own_name(name, named) for name in OVERRIDE_COLUMNS)
    if isinstance(forecast, str | PathLike):
        files = bench.registry.get("dataset", "files", "forecast")
        source = configure(files, {"path": str(forecast)}, "forecast")
        forecast = source.read(Path(), [*named, reason])
    forecast, needed = bench.in_pandas(forecast, "forecast"), [*named, *run.spec.forecast_columns]
    if absent := [name for name in needed if name not in forecast]:
        raise InputError(
            f"forecast: it has no column {absent[0]!r}. Give what `predict` wrote with this run."
        )
    added = [name for name in (own, reason) if name in forecast]
    return forecast[needed + added].reset_index(drop=True)
