"""Scores relative to something outside the forecast: a baseline, or what a unit is worth."""

from collections.abc import Callable

import numpy as np

from manycast import Evaluator, Floats, Forecast, Outcomes, Spec


def _skill(outcomes: Outcomes, forecast: Forecast) -> tuple[Floats, Floats | float]:
    if outcomes.baseline is None:
        return np.full(outcomes.actual.shape, np.nan), 1
    scale = outcomes.scale[:, None]
    return outcomes.pinball(forecast) / scale, outcomes.pinball(outcomes.baseline) / scale


def _refuse(spec: Spec) -> str | None:
    if spec.data.value:
        return None
    return "needs `data.value`. Name a numeric covariate there, such as a price, or use `wql`."


def _by_value(loss: Callable[[Outcomes, Forecast], Floats]) -> Evaluator:
    def terms(outcomes: Outcomes, forecast: Forecast) -> tuple[Floats, Floats | float]:
        if outcomes.value is None:
            return np.full(outcomes.actual.shape, np.nan), 1
        return outcomes.value * loss(outcomes, forecast), outcomes.value * np.abs(outcomes.actual)

    return Evaluator.of_sums(terms, refusal=_refuse)


SKILL = Evaluator.of_sums(_skill, then=lambda share: 1 - share, is_loss=False)
VALUE_WAPE = _by_value(lambda o, f: np.abs(o.actual - f.median(o.levels)))
VALUE_WQL = _by_value(Outcomes.pinball)
