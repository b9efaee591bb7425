"""Choosing the series, and examining each."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from manycast import Floats, InputError, Ints, Workbench, pluralize, report
from manycast_analysis.command import deliver
from manycast_analysis.values import Where
from manycast_diagnose.measures import demand_class, measure
from manycast_diagnose.parts import Parts, decompose, filled
from manycast_diagnose.result import Diagnosis, Shown
from manycast_diagnose.verdict import judge
from manycast_files.lookup import Catalogue

SHORTEST, LONGEST, MOST_SHOWN = 12, 2000, 50
FIRST = ["forecastability", "verdict", "observed", "missing", "mean", "zeros", "demand", "level"]
LAST = ["adf_p", "kpss_p", "drift_p", "remainder_acf1", "ljung_box_p", "normality_p", "variance_p"]


def diagnose(
    bench: Workbench, series: Sequence[Where] | Where = (), *, limit: int = 200, show: int = 5
) -> Diagnosis:
    """Examine the `series`, named as for `rows_where`, or else all of them.

    Beyond `limit` it takes the `show` largest and a random sample. Those largest get charts.
    """
    if limit < 1:
        raise InputError(f"limit: must be 1 or more; got {limit}.")
    if not 0 <= show <= MOST_SHOWN:
        raise InputError(f"show: must be from 0 to {MOST_SHOWN}; got {show}.")
    history, seasons, notes = bench.history, bench.spec.data.seasons or (), list(bench.notes)
    rows = _chosen(bench, series, limit, show, notes)
    # Long enough for three of the longest season, while one series still takes about a second.
    longest = int(np.clip(3 * max(seasons, default=1), LONGEST, 2 * LONGEST))
    records, shown, unseen, cut = [], list[Shown](), set[int](), 0
    for row in rows:
        values = history.series(row)
        seen = np.flatnonzero(~np.isnan(values))
        steps = np.arange(0)
        if len(seen):
            recent = seen[seen > seen[-1] - longest]
            steps, cut = np.arange(recent[0], seen[-1] + 1), cut + (len(recent) < len(seen))
        record, parts = _examine(values[steps], seasons)
        if bench.stopped[row]:
            record["verdict"] += " It has stopped."
        if parts:
            unseen |= {one for one in seasons if one > 1 and one not in parts.seasonal}
        records.append(record)
        if len(shown) < show:
            ticks = history.origins[row] - (len(values) - 1 - steps) * history.calendar.step
            name = history.name(row).removeprefix("series ")
            name = bench.spec.data.target_column if history.keys.columns.empty else name
            shown.append(Shown(name, record, bench.times(ticks), values[steps], parts))
    if cut:
        notes.append(
            f"Only the last {longest:,} steps of {pluralize(cut, 'series')} were examined."
        )
    if unseen:
        cycles = " or ".join(map(str, sorted(unseen)))
        notes.append(f"A cycle of {cycles} steps was looked for only in series over twice as long.")
    if gapped := sum(record["missing"] > 0 and "entropy" in record for record in records):
        notes.append(
            f"Gaps in {pluralize(gapped, 'series')} were filled with straight lines, which looks "
            "smoother than the truth."
        )
    measures = _table(records, seasons)
    keys = history.keys.iloc[rows].reset_index(drop=True)
    grades = measures["forecastability"].value_counts().to_dict()
    measures.columns = [_unused(name, list(keys)) for name in measures]
    return Diagnosis(pd.concat([keys, measures], axis=1), grades, tuple(shown), tuple(notes))


def command(bench: Workbench, options: Namespace) -> None:
    """Run `manycast diagnose`."""
    result = diagnose(bench, options.series, limit=options.limit, show=options.show)
    report(grades=result.grades)
    deliver(bench, options, result, result.table, "The table is in", "The charts are in")


def _chosen(
    bench: Workbench, series: Sequence[Where] | Where, limit: int, show: int, notes: list[str]
) -> Ints:
    """Largest first, by the sum of absolute values."""
    history, named = bench.history, [series] if isinstance(series, str | Mapping) else series
    rows = np.arange(len(history))
    if named:
        rows = np.unique(
            np.concatenate([Catalogue(bench.history).rows(where, "series") for where in named])
        )
    sizes = history.reduce(np.add, np.nan_to_num(np.abs(history.values)), 0)
    rows = rows[np.argsort(-sizes[rows], kind="stable")]
    if len(rows) <= limit:
        return rows
    kept, random = min(show, limit), np.random.default_rng(bench.spec.seed)
    sample = kept + np.sort(random.choice(len(rows) - kept, limit - kept, replace=False))
    notes.append(
        f"Of {len(rows):,} series, the {kept} largest and {limit - kept:,} drawn at random were "
        "examined. Raise --limit for more."
    )
    return np.concatenate([rows[:kept], rows[sample]])


def _examine(values: Floats, seasons: Sequence[int]) -> tuple[dict[str, Any], Parts | None]:
    known = values[~np.isnan(values)]
    facts: dict[str, Any] = {"observed": len(known), "missing": len(values) - len(known)}
    if len(known):
        facts |= {"mean": known.mean(), "zeros": np.mean(known == 0), "demand": demand_class(known)}
    grade = "unknown"
    if len(known) < SHORTEST:
        verdict = f"It has {pluralize(len(known), 'value')}, and {SHORTEST} are needed."
    elif np.ptp(known) <= 1e-12 * np.abs(known).max():
        grade, verdict = "high", f"Always {known[0]:g}."
    elif len(known) < len(values) / 2:
        verdict = "Most steps have no value. If that means none were sold, set `data.gaps: zero`."
    else:
        parts = decompose(filled(values), seasons)
        facts |= measure(parts, ~np.isnan(values))
        return facts | judge(facts, parts), parts
    return facts | {"forecastability": grade, "verdict": verdict}, None


def _table(records: list[dict[str, Any]], seasons: Sequence[int]) -> pd.DataFrame:
    """With the same columns whichever series could be measured."""
    cycles = [season for season in dict.fromkeys(seasons) if season > 1]
    seasonal = [f"{name}_{season}" for season in cycles for name in ("strength", "season_p")]
    columns = [*FIRST, "entropy", "strength_trend", *seasonal, "peak_period", *LAST, "spread_ratio"]
    return pd.DataFrame(records, columns=columns)


def _unused(name: Any, taken: list[Any]) -> str:
    return _unused(f"{name}_", taken) if name in taken else str(name)
