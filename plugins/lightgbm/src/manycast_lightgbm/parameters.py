"""Which of LightGBM's own parameters a spec may set."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import cache

from lightgbm.basic import _ConfigAliases

from manycast import suggest

Value = bool | int | float | str

# Only what shapes the trees. Anything else, a later LightGBM's additions included, is refused.
_TUNABLE_NAMES = """
    alpha bagging_fraction bagging_freq bin_construct_sample_cnt boost_from_average boosting
    cat_l2 cat_smooth cegb_penalty_split cegb_tradeoff data_sample_strategy drop_rate
    enable_bundle extra_trees feature_fraction feature_fraction_bynode lambda_l1 lambda_l2
    learning_rate linear_lambda linear_tree max_bin max_cat_threshold max_cat_to_onehot
    max_delta_step max_depth max_drop min_data_in_bin min_data_in_leaf min_data_per_group
    min_gain_to_split min_sum_hessian_in_leaf num_iterations num_leaves other_rate path_smooth
    poisson_max_delta_step skip_drop top_rate tweedie_variance_power uniform_drop
    xgboost_dart_mode
"""
_TUNABLE = frozenset(_TUNABLE_NAMES.split())
_SET_ELSEWHERE = {
    "objective": "write `objective`",
    "seed": "set the spec's own `seed`",
    "num_threads": "threads come from the spec's `executor`",
}
# LightGBM joins its parameters with spaces, so a freer value could smuggle in another parameter.
_WORD = re.compile(r"[\w.+-]+", re.ASCII)


def canonical(given: Mapping[str, object], own_options: Iterable[str]) -> dict[str, Value]:
    """The parameters under their main names. Raises `ValueError` for one that is not allowed."""
    names = _main_names()
    parameters: dict[str, Value] = {}
    for key, value in given.items():
        name = names.get(key)
        if name is None:
            choices = [*own_options, *(alias for alias in names if names[alias] in _TUNABLE)]
            raise ValueError(f"unknown key {key!r}. {suggest(key, choices)}")
        if name not in _TUNABLE:
            advice = _SET_ELSEWHERE.get(name, "only those that shape the trees can be; remove it")
            raise ValueError(f"LightGBM's {key!r} cannot be set here: {advice}.")
        if name in parameters:
            raise ValueError(f"{key!r} sets LightGBM's {name!r} a second time; keep one.")
        parameters[name] = _checked(key, value)
    return parameters


def _checked(key: str, value: object) -> Value:
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    if isinstance(value, str) and _WORD.fullmatch(value):
        # YAML reads 1e-3 as text.
        return _checked(key, float(value)) if _is_number(value) else value
    raise ValueError(f"{key!r} must be a number, true, false or one word; got {value!r:.80}.")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


@cache
def _main_names() -> dict[str, str]:
    aliases = _ConfigAliases._get_all_param_aliases()
    return {alias: name for name, spellings in aliases.items() for alias in spellings}
