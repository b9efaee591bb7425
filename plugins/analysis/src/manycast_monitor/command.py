"""The two ways in: `run.monitor(data)` and `manycast monitor`."""

from argparse import Namespace
from typing import cast

from manycast import InputError, Run, Workbench, report
from manycast_monitor import RETRAIN_STATUS
from manycast_monitor.align import align
from manycast_monitor.later import Table, later_forecast
from manycast_monitor.verdict import Monitoring, judge


def monitor(
    run: Run,
    data: object,
    forecast: Table | None = None,
    *,
    origin: object = None,
    false_alarms: float = 0.05,
) -> Monitoring:
    """Score the run's forecast, or a later one from `predict`, against the actuals in `data`.

    `forecast` may also be a history of forecasts, or a spec whose `output` is one. `origin` then
    says which to score. The default is the latest whose whole horizon has arrived.
    """
    return _monitored(run.on(data, needs_future=False), forecast, origin, false_alarms)


def command(bench: Workbench, options: Namespace) -> None:
    """Run `manycast monitor`."""
    outputs = {"series": options.out, "points": options.points, "stages": options.stages}
    outputs = {table: path for table, path in outputs.items() if path}
    result = _monitored(bench, options.forecast, options.origin, options.false_alarms)
    report(advice=result.advice, reason=result.reason, scores=result.scores, notes=result.notes)
    print(result, flush=True)
    for table, path in outputs.items():
        bench.write(getattr(result, table), path)
        print(f"The table of {table} is in {path}", flush=True)
    if options.fail_on_retrain and result.retrain:
        raise SystemExit(RETRAIN_STATUS)


def _monitored(
    bench: Workbench, forecast: Table | None, origin: object, false_alarms: float
) -> Monitoring:
    if not 0 < false_alarms <= 0.5:
        raise InputError(
            f"false alarms: must be above 0 and at most 0.5, such as 0.05; got {false_alarms}."
        )
    run = cast(Run, bench.run)
    if forecast is None and origin is not None:
        raise InputError("origin: it chooses from a history of forecasts. Give one as `forecast`.")
    later, notes = (None, []) if forecast is None else later_forecast(forecast, origin, run, bench)
    aligned = align(run, bench, later)
    aligned.notes.extend(notes)
    return judge(aligned, false_alarms)
