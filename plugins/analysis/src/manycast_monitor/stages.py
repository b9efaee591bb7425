"""Forecast value added: what the model gained on a naive forecast, and the overrides on it."""

from __future__ import annotations

import numpy as np
import pandas as pd

from manycast import Bools, Floats, ratio
from manycast_analysis.values import number
from manycast_monitor.align import Aligned

ALL = "all points"
_MOST_SHOWN = 5


def value_added(aligned: Aligned, naive: Floats) -> pd.DataFrame:
    """Score each stage's mean on the series' points, and on those of each override's reason.

    `value_added` is the fall in WAPE from the stage before, so above zero is a gain.
    """
    # A new product has no naive forecast, so there the model is credited with no gain.
    naive = np.where(np.isnan(naive), aligned.model_mean, naive)
    stages = {"naive": naive, "model": aligned.model_mean}
    scored = aligned.is_leaf[:, None] & ~np.isnan(aligned.now.actual + naive)
    scopes: dict[str, Bools] = {ALL: scored}
    if aligned.reasons is not None:
        stages["override"] = aligned.now.mean
        reasons = np.where(scored, aligned.reasons, "")
        scopes |= {reason: reasons == reason for reason in pd.unique(reasons.ravel()) if reason}
    rows = []
    for scope, points in scopes.items():
        actual, before = aligned.now.actual[points], np.nan
        size = np.abs(actual).sum()
        for stage, forecast in stages.items() if points.any() else ():
            errors = forecast[points] - actual
            wape, bias = (float(ratio(one.sum(), size)) for one in (np.abs(errors), errors))
            rows.append(
                [scope, stage, len(actual), np.abs(errors).mean(), wape, bias, before - wape]
            )
            before = wape
    return pd.DataFrame(
        rows, columns=["scope", "stage", "points", "mae", "wape", "bias", "value_added"]
    )


def describe_stages(table: pd.DataFrame) -> list[str]:
    """Return lines for the terminal, if the forecast had overrides."""
    if not (table["stage"] == "override").any():
        return []
    lines = ["The value that each stage added, by the error of its mean:"]
    for stage, mae, wape, added in table[["stage", "mae", "wape", "value_added"]].to_numpy()[:3]:
        error = number(mae) if np.isnan(wape) else f"{wape:.1%}"
        gain = (
            "" if np.isnan(added) else f", a {'gain' if added >= 0 else 'loss'} of {abs(added):.1%}"
        )
        lines.append(f"  {stage:8} off by {error}{gain}")
    model, final = (table[3:][table["stage"][3:] == stage] for stage in ("model", "override"))
    gains = (model["mae"].to_numpy() - final["mae"].to_numpy()) * final["points"].to_numpy()
    for row in np.argsort(-np.abs(gains), kind="stable")[:_MOST_SHOWN]:
        verdict = "helped" if gains[row] > 0 else "hurt" if gains[row] < 0 else "changed nothing"
        lines.append(
            f"  The override {final['scope'].iloc[row]!r} {verdict}: off by "
            f"{number(final['mae'].iloc[row])}, the model by {number(model['mae'].iloc[row])}."
        )
    return lines
