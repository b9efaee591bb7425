"""Which of LightGBM's own parameters a spec may set."""

from lightgbm.basic import LightGBMError, _ConfigAliases

from manycast_tabular.boosting import Library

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

LIGHTGBM = Library(
    name="LightGBM",
    error=LightGBMError,
    trees="num_iterations",
    tunable=frozenset(_TUNABLE_NAMES.split()),
    spellings={
        alias: name
        for name, aliases in _ConfigAliases._get_all_param_aliases().items()
        for alias in aliases
    },
    set_elsewhere={
        "objective": "write `objective`",
        "seed": "set the spec's own `seed`",
        "num_threads": "threads come from the spec's `executor`",
    },
)
