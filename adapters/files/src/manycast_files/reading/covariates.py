"""What the covariates' empty cells mean, and whether the plan can be meant."""

import re
from dataclasses import replace

import numpy as np

from manycast import (
    Bools,
    DataSpec,
    Floats,
    Future,
    InputError,
    Panel,
    Reader,
    label,
    pluralize,
    suggest,
)
from manycast_files.reading.arrays import Rows
from manycast_files.reading.exclusions import NO

Fills = dict[str, float | str]

_PRICE = re.compile(r"price|preis|prix|precio|prezzo|preço|prijs|tariff|fare|cost", re.IGNORECASE)
_ENOUGH_VALUES = 8


def with_fills(rows: Rows, data: DataSpec, is_saved: bool, report: Reader) -> tuple[Rows, Fills]:
    """The rows with their empty cells filled; and `data.fill`, with what was worked out.

    For a saved run, only those fills are worked out that give its models no new value.
    """
    covariates, categories, fills = dict(rows.covariates), dict(rows.categories), dict(data.fill)
    for name, column in rows.covariates.items():
        # The future table gives only the known ones.
        if not (empty := np.isnan(column) & (name in data.known or rows.recorded)).any():
            continue
        if name not in fills and (name in data.known or name not in categories):
            with report.collecting():
                if (found := _usual_fill(rows, name, data, is_saved)) is not None:
                    fills[name] = found
                    report.notes.append(f"Empty cells of {name!r} are taken as {label(found)}.")
        fill = fills.get(name, "missing")
        if fill == "missing":
            continue
        if name in data.static:
            empty &= np.isnan(rows.per_series(np.fmax, column, np.nan))[rows.series]
        if fill == "last":
            before = np.maximum.accumulate(np.where(empty, 0, np.arange(len(column))))
            covariates[name] = np.where(rows.series[before] == rows.series, column[before], np.nan)
        elif name in categories:
            labels = categories[name] = tuple(dict.fromkeys([*categories[name], label(fill)]))
            covariates[name] = np.where(empty, labels.index(label(fill)), column)
        elif isinstance(fill, str):
            report.problems.append(
                f"data.fill: {name!r} holds numbers, so give a number, `last` or `missing`; "
                f"got {fill!r}."
            )
        else:
            covariates[name] = np.where(empty, np.float64(fill), column)
    return replace(rows, covariates=covariates, categories=categories), fills


def _usual_fill(rows: Rows, name: str, data: DataSpec, is_saved: bool) -> float | str | None:
    """What an empty cell must mean in a column that marks events, such as a promotion's flag."""
    column, observed = rows.covariates[name], ~np.isnan(rows.target)
    given = ~np.isnan(column)
    mostly_empty = 2 * np.count_nonzero(given & observed) < np.count_nonzero(observed)
    if (labels := rows.categories.get(name)) is not None:
        if no := [one for one in labels if one.casefold() in NO]:
            return no[0]
        return "none" if not is_saved and (mostly_empty or len(labels) == 1) else None
    zeros, ones = np.count_nonzero(column == 0), np.count_nonzero(column == 1)
    is_flag, plan = zeros + ones == np.count_nonzero(given), column[~observed]
    leaves_zeros_out = name in data.known and np.isnan(plan).any() and not (plan == 0).any()
    if zeros and 2 * zeros >= np.count_nonzero(given):
        return 0.0 if is_flag or leaves_zeros_out else None
    if is_flag and not zeros:
        return 0.0 if ones and not is_saved else None
    first, last = rows.span(given, 0)
    holes = ~given & (rows.ticks > rows.spread_out(first)) & (rows.ticks < rows.spread_out(last))
    sparse = not zeros and 2 * np.count_nonzero(holes & observed) > np.count_nonzero(observed)
    if (sparse and name in data.known) or (is_flag and leaves_zeros_out and (plan == 1).any()):
        raise InputError(
            f"data.fill: {name!r} is empty in {pluralize(int((~given).sum()), 'row')}, such as "
            f"that of {rows.place(int((holes if sparse else ~given).argmax()))}. Write "
            f"`fill: {{{name}: 0}}` if that means none, `fill: {{{name}: last}}` if a value holds "
            f"until the next, or `fill: {{{name}: missing}}` if it is unknown."
        )
    return None


def check_plan(
    history: Panel, future: Future, active: Bools, data: DataSpec, report: Reader
) -> None:
    """Refuse planned values that no one could mean, such as a price in cents or of zero."""
    for name in data.known:
        if name in history.categories or name in data.extrapolate:
            continue
        past, plan = replace(history, values=history.known[name]), future.known[name]
        if not past.observed.any():
            continue
        low, high = (past.reduce(pick, past.values) for pick in (np.fmin, np.fmax))
        largest = max(np.nanmax(high), -np.nanmin(low))
        # A series with few values of its own is compared with all.
        few = past.observed < _ENOUGH_VALUES
        low, high = np.where(few, np.nanmin(low), low), np.where(few, np.nanmax(high), high)
        is_price = name == data.value or _PRICE.search(name) is not None
        floor, ceiling = low[:, None], high[:, None]
        # Only a column that keeps well away from zero has a size of its own to compare with.
        size = np.where((floor > 0) & (ceiling <= 10 * floor), ceiling, largest)
        wild = (np.abs(plan) > 20 * size) & (size > 0)
        # A decimal point in the wrong place moves a value tenfold.
        tiny = (floor > 0) & (plan < np.minimum(floor / 5, ceiling / 9.5))
        if is_price:
            wild |= tiny | (floor > 0) & (plan > np.maximum(5 * ceiling, 9.5 * floor))
        elif tiny.any() and np.nanmin(low) > 0:
            wild |= tiny & _far_from_zero(past)
        if (wild := wild & active[:, None]).any():
            row, step = np.argwhere(wild)[0]
            when = history.calendar.label(history.future_ticks(future.horizon)[row, step])
            report.problems.append(
                f"data.known: {name!r} is planned at {plan[row, step]:,.6g} for "
                f"{history.name(row)} at {when} ({pluralize(int(wild.sum()), 'such value')} in "
                f"all), but has always been from {low[row]:,.6g} to {high[row]:,.6g}. Correct the "
                f"value or its unit, or write `extrapolate: [{name}]` if it is meant."
            )


def _far_from_zero(past: Panel) -> Bools:
    """As (series, 1): whether it varies too little for a record low to reach zero. No flag does."""
    mean: Floats = past.mean(past.values)
    deviation = np.sqrt(past.mean((past.values - past.spread_out(mean)) ** 2))
    return np.asarray((mean > 8 * deviation) & ((deviation > 0) | (mean != 1)))[:, None]


def check_value(data: DataSpec, history: Panel) -> None:
    """Refuse a `data.value` column that cannot weigh the scores."""
    name = data.value
    if name is None:
        return
    if name not in data.covariates:
        hint = f" {suggest(name, data.covariates)}" if data.covariates else ""
        raise InputError(
            f"data.value: {name!r} is not a covariate. List it under `known`, `past` or `static` "
            f"as well.{hint}"
        )
    if name in data.categorical:
        raise InputError(
            f"data.value: {name!r} holds labels. Name a numeric covariate, such as a price."
        )
    column = {**history.known, **history.past, **history.static}[name]
    if not (column > 0).any():
        raise InputError(
            f"data.value: {name!r} is never above zero, so it would weigh nothing. Name another."
        )
    lowest = column if name in history.static else history.reduce(np.fmin, column)
    if (lowest < 0).any():
        row = int(np.nanargmin(lowest))
        raise InputError(
            f"data.value: {name!r} is {lowest[row]:g} for {history.name(row)}, and a weight cannot "
            "be negative. Correct it, or name another covariate."
        )
