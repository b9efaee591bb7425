"""What was read and what was found, in words and aligned columns."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from pandas import DataFrame, Series

from manycast.contract.calendar import time_label
from manycast.contract.distributions import sparse_counts
from manycast.contract.errors import pluralize
from manycast.contract.panel import Bools
from manycast.contract.spec import Spec
from manycast.data.read import Data
from manycast.engine.differences import DIFFERENCES
from manycast.engine.problem import Problem

_SHOWN = ("mase", "wape", "value_wape", "rmse", "wrmsse", "bias", "coverage")
_PERCENTAGES = ("wape", "wql", "value_wape", "value_wql", "mape", "smape", "bias", "coverage")


def describe_data(problem: Problem) -> str:
    """Say in one line how many series there are, their span and the horizon."""
    count = pluralize(len(problem.data.history), "series")
    if problem.tiers.reconciler and (totals := len(problem.tiers.present[1].history)):
        count += f" and {pluralize(totals, 'total')}"
    spec = problem.plan.spec
    gap = f", after a gap of {spec.backtest.gap}" if spec.backtest.gap else ""
    return f"{count}, {describe_span(problem.data)}; horizon {spec.horizon}{gap}."


def describe_span(data: Data) -> str:
    """Describe the frequency, span and seasons: `daily, 2024-01-01 to 2024-12-31; season 7`."""
    history, calendar = data.history, data.history.calendar
    span = f"{history.lengths.min():,} to {pluralize(int(history.lengths.max()), 'point')} long"
    if history.shared:
        first = history.origins[0] - (history.lengths.max() - 1) * calendar.step
        span = f"{calendar.label(first)} to {calendar.label(history.origins[0])}"
    seasons = [str(season) for season in data.spec.seasons or () if season > 1]
    season = f"season {' and '.join(seasons)}" if seasons else "no season"
    return f"{calendar.describe()}, {span}; {season}"


def _describe_series(data: Data, horizon: int) -> list[str]:
    """Describe the series' lengths and gaps, as lines for `manycast check`."""
    history, season = data.history, (data.spec.seasons or (1,))[0]
    seen, enough = history.observed > 0, max(2 * season, horizon, 4)
    silence = np.where(data.stopped & seen, history.silence(), 0)
    gaps = (history.lengths - history.observed - silence).astype(np.int64)

    def some(rows: Bools) -> str:
        if not rows.any():
            return "none"
        example = f", such as {history.name(int(rows.argmax())).removeprefix('series ')}"
        return pluralize(int(rows.sum()), "series") + example * (len(history) > 1)

    low, high = (f"{pick(history.values):,.10g}" for pick in (np.nanmin, np.nanmax))
    missing = f"{pluralize(int(gaps.sum()), 'value')} in {some(gaps > 0)}"
    lines = {
        "Values": f"{int(history.observed.sum()):,}, from {low} to {high}",
        "Gaps": missing if gaps.any() else "none",
        "Duplicates": f"{pluralize(data.merged, 'extra row')}" if data.merged else "none",
        f"Short (under {enough} values)": some(seen & ~data.stopped & (history.observed < enough)),
        "Stopped, so not forecast": some(data.stopped),
        "New, with no history": some(~seen & ~data.stopped),
        "Sparse (counts, often zero)": some(sparse_counts(history)),
    }
    return [f"{what}: {found}." for what, found in lines.items()]


def describe_reading(data: Data, horizon: int) -> str:
    """Describe what is left of a table with problems, when those are passed over."""
    first = f"Problems aside: {pluralize(len(data.history), 'series')}, {describe_span(data)}."
    return "\n".join([first, *_describe_series(data, horizon), *describe_notes(data.notes)])


def describe_plan(problem: Problem) -> str:
    """Describe the series, covariates and models, as `manycast check` prints them."""
    spec = problem.plan.spec
    lines = [describe_data(problem), *_describe_series(problem.data, spec.horizon)]
    for kind in ("known", "past", "static"):
        if names := getattr(spec.data, kind):
            typed = [name + " (labels)" * (name in spec.data.categorical) for name in names]
            lines.append(f"{kind.capitalize()} covariates: {', '.join(typed)}.")
    if derived := [name for name in problem.data.history.known if name not in spec.data.known]:
        lines.append(f"Known covariates added: {', '.join(derived)}.")
    models = ", ".join(f"{name} ({entry.use})" for name, entry in (spec.models or {}).items())
    lines.append(f"Models: {models}. Delivered: {spec.forecast}.")
    return "\n".join(lines + describe_notes(problem.data.notes))


def describe_scores(spec: Spec, board: DataFrame, levels: DataFrame, folds: DataFrame) -> list[str]:
    """Format the leaderboard, the folds' origins and the scores by level, as lines."""
    lines = [f"No backtest scores. Delivered: {spec.forecast}."]
    if board["mae"].notna().any():
        # By position, since `origin` is renamed where an id column has its name.
        times = folds.iloc[:, -len(spec.forecast_columns) - 3].drop_duplicates().map(time_label)
        origins = ", ".join(times if len(times) < 7 else [*times[:3], "...", *times[-2:]])
        origins = "each series' own dates" if spec.data.origin == "own" else origins
        lines = [*_leaderboard(spec, board), f"The backtest forecast from {origins}."]
    if len(levels):
        lines += [_scope(spec, board, levels), "", *_levels(spec, levels)]
    return lines


def describe_notes(notes: Sequence[str]) -> list[str]:
    """Format notes as the lines of a bulleted list."""
    items = [
        fill(note, 100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        for note in notes
    ]
    return ["", "Notes", *items] if notes else []


def _leaderboard(spec: Spec, table: DataFrame) -> list[str]:
    names = [f"{'*' if name == spec.delivered_name else ' '} {name}" for name in table["model"]]
    columns = {"  model": names}
    for metric in dict.fromkeys((spec.metric, *_SHOWN)):
        if metric in table:
            columns[metric] = _formatted(table[metric].to_numpy(), metric)
    metric = "sql, the scaled quantile loss" if spec.metric == "sql" else spec.metric
    legend = [f"* is delivered. Ranked by {metric}; lower is better."]
    if len(spec.quantiles) > 1:
        legend[0] += f" Coverage should be {spec.quantiles[-1] - spec.quantiles[0]:.0%}."
    # Runs saved by earlier releases lack these columns.
    ends = table.reindex(columns=DIFFERENCES).to_numpy(float)
    if not np.isnan(ends[:, 1]).all():
        texts = np.reshape(_formatted(ends.ravel(), spec.metric, "+"), ends.shape)
        cells = [f"{gap} ({low} to {high})" if low != "-" else "-" for gap, low, high in texts]
        columns[f"{spec.metric} vs * (95% interval)"] = cells
        legend.append("Above 0 is worse than *. If the interval includes 0, the gap may be chance.")
    elif len(table) > 1 and "difference" in table:
        legend.append("The backtest has too little evidence to say how sure this ranking is.")
    if table["fallbacks"].any():
        columns["fallbacks"] = [f"{count:,}" for count in table["fallbacks"]]
    columns["seconds"] = [f"{seconds:.1f}" for seconds in table["seconds"]]
    noted = zip(_aligned(columns), ["", *table["note"]], strict=True)
    rows = ["  ".join(row).rstrip() for row in noted]
    return [*rows, "", *legend]


def _scope(spec: Spec, leaderboard: DataFrame, levels: DataFrame) -> str:
    """Say whether totals were scored. The first release pooled them, and so matches no level."""
    own, by_level = (
        one["mae"][one["model"] == spec.delivered_name] for one in (leaderboard, levels)
    )
    if np.isclose(by_level, own.iloc[0], atol=0).any():
        return "Totals are not in these scores, except wrmsse. Each level's are below."
    return "These scores pool the totals with their parts. Each level's are below."


def _levels(spec: Spec, scores: DataFrame) -> list[str]:
    """The delivered model before and after reconciling, a line per level."""
    period = scores["period"] if "period" in scores else Series("", scores.index)
    scores = scores.set_index("  " + scores["level"] + period.where(period == "", " by " + period))
    after = scores[scores["model"] == spec.delivered_name]
    before = scores[scores["model"] == spec.forecast].reindex(after.index)
    columns = {"  level": list(after.index), "series": [f"{size:,}" for size in after["series"]]}
    for metric in (spec.metric, "coverage"):
        if metric in scores:
            columns[f"{metric} before"] = _formatted(before[metric].to_numpy(), metric)
            columns[f"{metric} reconciled"] = _formatted(after[metric].to_numpy(), metric)
    return _aligned(columns)


def _aligned(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    cells: list[list[str]] = []
    for head, column in columns.items():
        width, align = max(map(len, [head, *column])), str.rjust if cells else str.ljust
        cells.append([align(cell, width) for cell in (head, *column)])
    return ["  ".join(row) for row in zip(*cells, strict=True)]


def _formatted(values: Any, metric: str, sign: str = "") -> list[str]:
    sign, style = "+" if metric == "bias" else sign, ".1%"
    if metric not in _PERCENTAGES:
        largest = np.abs(np.nan_to_num(values)).max()
        style = ",.0f" if largest >= 1000 else ".3f" if largest >= 0.01 or largest == 0 else ".2e"
    return ["-" if np.isnan(value) else format(value, sign + style) for value in values]
