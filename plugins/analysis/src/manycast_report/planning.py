"""The page's sections for a planner: overrides, demand over the lead time and sums by period."""

from __future__ import annotations

from html import escape

import numpy as np

from manycast import pluralize
from manycast_analysis.page import section, table
from manycast_report.verdicts import number
from manycast_report.view import View

_MOST_OVERRIDES, _MOST_SERIES, _MOST_PERIODS = 50, 15, 24


def overrides(view: View) -> str:
    """Return each override with its effect, or nothing if the run has none."""
    entries = view.run.sections.get("overrides")
    if entries is None or entries.empty:
        return ""
    effects = (entries["mean"] - entries["model_mean"]).abs()
    rows = [
        [
            one["series"],
            f"{one['from']} to {one['to']}",
            f"{one['kind']} {one['value']:,g}",
            *(number(one[name]) for name in ("model_mean", "mean")),
            one["reason"] + f" (not applied: {one['status']})" * (one["status"] != "applied"),
        ]
        for one in entries.loc[
            effects.sort_values(ascending=False, kind="stable").index[:_MOST_OVERRIDES]
        ].to_dict("records")
    ]
    text = (
        "<p>A planner changed the forecast of these series and dates. This page draws the final "
        "figures, but its tests are of the model's own.</p>"
    )
    listed = table(["Series", "Dates", "Change", "Model", "Final", "Reason"], rows, "remarked")
    return section(
        "Overrides", text + listed + _rest(len(rows), len(entries), "overrides"), "overrides"
    )


def lead_time(view: View) -> str:
    """Return the largest series' demand over their lead times, or nothing without `lead_time`."""
    if (found := view.run.sections.get("lead_time")) is None:
        return ""
    points, scores = view.points(found, False), view.run.sections.get("lead_time_backtest")
    own = np.flatnonzero(view.leaves[points.series])
    shown = own[np.argsort(-points["mean"][own], kind="stable")[:_MOST_SERIES]]
    (low, lowest), *_, (high, highest) = [*view.quantiles.items()] * 2
    heads = {
        "mean": "Expected",
        lowest: f"{100 * low:g}% quantile",
        highest: f"{100 * high:g}% quantile",
    }
    text = "This is each series' demand until a delivery that is ordered now."
    if len(found.columns) > len(view.keys.columns) + len(view.spec.forecast_columns):
        heads = {"steps": f"Lead time ({view.step}s)", **heads}
        heads |= {"safety_stock": "Safety stock", "order_up_to": "Order up to"}
        text += " Order enough to bring the stock on hand and on order up to the last column."
    if scores is not None and "service_level" in scores:
        target, achieved, count = scores[["service_level", "service_achieved", "sums"]].iloc[0]
        text += (
            f" In the tests, that would have covered demand in <b>{achieved:.1%}</b> of "
            f"{pluralize(int(count), 'lead time')}, against the {target:.1%} that was asked for."
        )
    elif scores is not None:
        achieved = scores.set_index("quantile")["achieved"][high]
        text += f" In the tests, the {100 * high:g}% quantile covered {achieved:.1%} of them."
    columns = [points[name][shown] for name in heads]
    rows = [
        [view.names[row], *map(number, cells)]
        for row, *cells in zip(points.series[shown], *columns, strict=True)
    ]
    listed = table(["Series", *heads.values()], rows) + _rest(len(rows), len(found), "lead_time")
    return section("Demand over the lead time", f"<p>{text}</p>{listed}", "lead-time")


def periods(view: View) -> str:
    """Return the sum of all series in each period, or nothing without `periods`."""
    if (found := view.run.sections.get("periods")) is None or found.empty:
        return ""
    points = view.points(found, False)
    top = 0 if view.count == 1 else view.grand_total
    own = points.where(view.leaves[points.series] if top is None else points.series == top)
    (low, lowest), *_, (high, highest) = [*view.quantiles.items()] * 2
    heads = {"actual": "Actual so far", "mean": "Expected in all"}
    # Quantiles of series do not add up to those of their total.
    heads |= (
        {}
        if top is None
        else {lowest: f"{100 * low:g}% quantile", highest: f"{100 * high:g}% quantile"}
    )
    rows = []
    for kind, name in list(dict.fromkeys(zip(own["by"], own["period"], strict=True)))[
        :_MOST_PERIODS
    ]:
        one = own.where((own["by"] == kind) & (own["period"] == name))
        dates = " to ".join(str(one[end][0])[:10] for end in ("start", "end"))
        rows.append([f"{name} ({kind})", dates, *(number(one[key].sum()) for key in heads)])
    text = f"<p>This is the sum of {escape(view.target)} over all series, with actuals so far.</p>"
    listed = table(["Period", "Dates", *heads.values()], rows) + _rest(
        len(rows), len(found), "periods"
    )
    return section("By financial period", text + listed, "periods")


def _rest(shown: int, count: int, key: str) -> str:
    return f'<p class="aside">{key}.csv has all {count:,} rows.</p>' * (count > shown)
