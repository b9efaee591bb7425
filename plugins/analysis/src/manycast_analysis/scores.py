"""What each score of the backtest means, in one line."""

from inspect import getdoc

from manycast import Deferred, Registry

_LESS = "Less is better."
_MEANINGS = {
    "sql": "Scaled quantile loss. It judges the forecast and its range together, as a multiple of "
    f"each series' usual change from one season to the next. {_LESS}",
    "wql": "Weighted quantile loss. It judges the forecast and its range together, as a share of "
    f"all actual values, so large series count for more. {_LESS}",
    "mase": "Mean absolute scaled error. It is the average miss, as a multiple of each series' "
    f"usual change from one season to the next. {_LESS}",
    "rmsse": "Root mean squared scaled error. It is like mase, but large misses count for more. "
    f"{_LESS}",
    "mae": f"Mean absolute error. It is the average miss, in the data's own units. {_LESS}",
    "rmse": "Root mean squared error. It is in the data's own units, and large misses count for "
    f"more. {_LESS}",
    "wape": "Weighted absolute percentage error. It is all misses added up, as a share of all "
    f"actual values. {_LESS}",
    "mape": "Mean absolute percentage error. It is the average of each miss as a share of its "
    f"actual value, leaving out zeros. {_LESS}",
    "smape": "Symmetric mean absolute percentage error. It is the average of each miss as a share "
    f"of the mean of the actual value and the forecast. {_LESS}",
    "bias": "How far the forecasts added up to more or less than the actual values, as a share of "
    "those. Above zero is too high, and zero is best.",
    "coverage": "The share of actual values that fell inside the forecast's range. It should be "
    "near the share that the range is meant to hold.",
    "crps": "Continuous ranked probability score. It judges the whole spread of the forecast, in "
    f"the data's own units. {_LESS}",
    "msis": "Mean scaled interval score. It is the range's width plus a penalty for values outside "
    f"it, on the scale of mase. {_LESS}",
    "log_score": "Log score. It is minus the logarithm of the probability density that the "
    f"forecast gave to what happened, so far misses count heavily. {_LESS}",
    "pit_ks": "The largest gap between the share of actual values that a quantile should have "
    "below it and the share that it had. Zero is best.",
    "energy": "Energy score. It judges each series' sample paths over the whole horizon, in the "
    f"data's own units. {_LESS}",
    "variogram": "Variogram score. It judges whether the sample paths move from step to step as "
    f"the actual values did. {_LESS}",
    "skill": "The share by which sql is below that of seasonal naive. Zero is no gain, and more is "
    "better.",
    "value_wape": f"The same as wape, with each unit counted at its value in money. {_LESS}",
    "value_wql": f"The same as wql, with each unit counted at its value in money. {_LESS}",
    "wrmsse": "Weighted root mean squared scaled error. It averages the scaled error over every "
    f"level of the hierarchy, with large series counting for more. {_LESS}",
}


def meaning(name: str, registry: Registry) -> str:
    """Explain a score. A plugin's own is its `Deferred` summary or its function's docstring."""
    entry = registry.entries("evaluator").get(name)
    if isinstance(entry, Deferred) and entry.summary:
        return registry.summary("evaluator", name)
    if name in _MEANINGS:
        return _MEANINGS[name]
    if entry is None:
        return "A score from a plugin that is not installed here."
    evaluator = registry.get("evaluator", name, "scores")
    # A `partial` has only the docstring of its class.
    function = getattr(evaluator.score, "func", evaluator.score)
    own = " ".join((getdoc(function) or "").partition("\n\n")[0].split())
    text = own or "A score from a plugin, which does not describe it."
    return f"{text} {_LESS}" if evaluator.is_loss else text
