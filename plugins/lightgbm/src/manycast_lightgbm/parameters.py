"""Which of LightGBM's own parameters a spec may set.

They are listed here so that reading a spec does not load the library. A test compares the lists.
"""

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
_ALIASES = {
    "bagging_fraction": "bagging sub_row subsample",
    "bagging_freq": "subsample_freq",
    "bin_construct_sample_cnt": "subsample_for_bin",
    "boosting": "boost boosting_type",
    "drop_rate": "rate_drop",
    "enable_bundle": "bundle is_enable_bundle",
    "extra_trees": "extra_tree",
    "feature_fraction": "colsample_bytree sub_feature",
    "feature_fraction_bynode": "colsample_bynode sub_feature_bynode",
    "lambda_l1": "l1_regularization reg_alpha",
    "lambda_l2": "l2_regularization lambda reg_lambda",
    "learning_rate": "eta shrinkage_rate",
    "linear_tree": "linear_trees",
    "max_bin": "max_bins",
    "max_delta_step": "max_leaf_output max_tree_output",
    "min_data_in_leaf": "min_child_samples min_data min_data_per_leaf min_samples_leaf",
    "min_gain_to_split": "min_split_gain",
    "min_sum_hessian_in_leaf": "min_child_weight min_hessian "
    "min_sum_hessian min_sum_hessian_per_leaf",
    "num_iterations": "max_iter n_estimators n_iter nrounds "
    "num_boost_round num_iteration num_round num_rounds num_tree num_trees",
    "num_leaves": "max_leaf max_leaf_nodes max_leaves num_leaf",
    "num_threads": "n_jobs nthread nthreads num_thread",
    "objective": "app application loss objective_type",
    "seed": "random_seed random_state",
}
_REFUSED = """
    auc_mu_weights bagging_by_query bagging_fraction_seed bagging_seed blacklist cat_column
    cat_feature categorical_column categorical_feature categorical_features
    cegb_penalty_feature_coupled cegb_penalty_feature_lazy config config_file contrib convert_model
    convert_model_file convert_model_language data data_filename data_random_seed data_seed
    deterministic device device_type drop_seed early_stopping early_stopping_min_delta
    early_stopping_round early_stopping_rounds enable_sparse eval_at extra_seed fair_c fc
    feature_contri feature_contrib feature_fraction_seed feature_penalty feature_pre_filter
    first_metric_only force_col_wise force_row_wise forced_splits forced_splits_file
    forced_splits_filename forcedbins_filename forcedsplits_filename fp fs gpu_device_id
    gpu_device_id_list gpu_platform_id gpu_use_dp group group_column group_id has_header header
    hist_pool_size histogram_pool_size ignore_column ignore_feature input_model
    interaction_constraints is_enable_sparse is_pre_partition is_predict_contrib
    is_predict_leaf_index is_predict_raw_score is_provide_training_metric is_save_binary
    is_save_binary_file is_sparse is_training_metric is_unbalance label label_column label_gain
    lambdarank_norm lambdarank_position_bias_regularization lambdarank_truncation_level leaf_index
    local_listen_port local_port machine_list machine_list_file machine_list_filename machines
    map_at map_eval_at max_bin_by_feature mc mc_method mc_penalty metric metric_freq metric_types
    metrics mlist model_in model_input model_out model_output monotone_constraining_method
    monotone_constraint monotone_constraints monotone_constraints_method monotone_penalty
    monotone_splits_penalty monotonic_cst ms_penalty multi_error_top_k n_iter_no_change name_pred
    ndcg_at ndcg_eval_at neg_bagging neg_bagging_fraction neg_sub_row neg_subsample nodes num_class
    num_classes num_gpu num_grad_quant_bins num_iteration_predict num_machine num_machines
    objective_seed output_freq output_model output_result parser_config_file port pos_bagging
    pos_bagging_fraction pos_sub_row pos_subsample pre_partition precise_float_parser
    pred_early_stop pred_early_stop_freq pred_early_stop_margin pred_name predict_contrib
    predict_disable_shape_check predict_leaf_index predict_name predict_raw_score predict_rawscore
    predict_result prediction_name prediction_result quant_train_renew_leaf query query_column
    query_id raw_score refit_decay_rate reg_sqrt save_binary save_period
    saved_feature_importance_type scale_pos_weight sigmoid snapshot_freq sparse
    start_iteration_predict stochastic_rounding task task_type test test_data test_data_file
    time_out top_k topk train train_data train_data_file train_metric training_metric tree
    tree_learner tree_learner_type tree_type two_round two_round_loading unbalance unbalanced_sets
    use_missing use_quantized_grad use_two_round_loading valid valid_data valid_data_file
    valid_filenames verbose verbosity weight weight_column workers zero_as_missing
"""

LIGHTGBM = Library(
    name="LightGBM",
    error="lightgbm.basic:LightGBMError",
    trees="num_iterations",
    tunable=frozenset(_TUNABLE_NAMES.split()),
    spellings={alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
    | {name: name for name in _REFUSED.split()},
    set_elsewhere={
        "objective": "write `objective`",
        "seed": "set the spec's own `seed`",
        "num_threads": "threads come from the spec's `executor`",
    },
)
