"""The M5 competition's score: RMSSE weighted by recent sales, with each level counting alike."""

import numpy as np
import pandas as pd

from manycast import Evaluator, Floats, Forecast, Outcomes, Spec


def _terms(outcomes: Outcomes, forecast: Forecast) -> tuple[Floats, Floats | float]:
    if outcomes.level is None or outcomes.worth is None or outcomes.step_scale is None:
        return np.full(len(forecast), np.nan), 1
    squared = pd.DataFrame((outcomes.actual - forecast.mean) ** 2).mean(axis=1)
    rmsse = np.sqrt(squared.to_numpy() / outcomes.step_scale)
    worth = pd.Series(np.where(np.isnan(rmsse), 0, outcomes.worth))
    weight = (worth / worth.groupby([outcomes.fold, outcomes.level]).transform("sum")).to_numpy()
    return weight * rmsse, weight


def _refusal(spec: Spec) -> str | None:
    if spec.reconcile is None:
        return "weighs the levels of a hierarchy. Add `reconcile`, or choose `rmsse`."
    if any(entry.tune for entry in (spec.models or {}).values()):
        return "cannot judge the trials of `tune`, which see one level. Choose `rmsse`."
    return None


WRMSSE = Evaluator.of_sums(_terms, refusal=_refusal)
