"""The M5 competition's score: RMSSE weighted by recent sales, with each level counting alike."""

import numpy as np
import pandas as pd

from manycast import Evaluator, Forecast, Outcomes, Spec


def _score(outcomes: Outcomes, forecast: Forecast) -> float:
    if outcomes.level is None or outcomes.worth is None or outcomes.step_scale is None:
        return np.nan
    squared = pd.DataFrame((outcomes.actual - forecast.mean) ** 2).mean(axis=1)
    rmsse = np.sqrt(squared.to_numpy() / outcomes.step_scale)
    terms = pd.DataFrame({"loss": rmsse, "weight": 1.0}).mul(outcomes.worth, axis=0)
    sums = terms.where(terms["loss"].notna(), axis=0).groupby([outcomes.fold, outcomes.level]).sum()
    return float((sums["loss"] / sums["weight"]).mean())


def _refusal(spec: Spec) -> str | None:
    if spec.reconcile is None:
        return "weighs the levels of a hierarchy. Add `reconcile`, or choose `rmsse`."
    if any(entry.options.get("tune") for entry in (spec.models or {}).values()):
        return "cannot judge the trials of `tune`, which see one level. Choose `rmsse`."
    return None


WRMSSE = Evaluator(_score, refusal=_refusal, across_levels=True)
