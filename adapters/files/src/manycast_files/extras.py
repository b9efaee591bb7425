"""The names that each extra of manycast adds. `darts` stands for every `darts.NAME`."""

_NETWORKS = "deepfactor deepglo deepstate deepvar esrnn lstnet mqrnn neuralprophet s4"

EXTRAS = {
    "bayesian": {"model": ["dlt", "lgt"]},
    "catboost": {"model": ["catboost"]},
    "chronos": {"model": ["chronos", "timesfm"]},
    "darts": {"model": ["darts"]},
    "dask": {"executor": ["dask"]},
    "gluonts": {"model": ["gluonts"]},
    "mlflow": {"command": ["mlflow"], "method": ["log_to_mlflow"]},
    "neuralforecast": {"model": ["neuralforecast", *_NETWORKS.split()]},
    "ngboost": {"model": ["ngboost"]},
    "sklearn": {"model": ["knn", "quantile_forest", "svr"]},
    "sktime": {"model": ["sktime"]},
    "statsforecast": {"model": ["bagged_ets", "statsforecast"]},
    "trmf": {"model": ["trmf"]},
    "xgboost": {"model": ["xgboost"]},
}
