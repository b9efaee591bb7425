"""Which of the library's classes are offered, and which are not."""

MODELS: dict[str, tuple[str, str]] = {
    "ExponentialSmoothing": ("smoothing", "Holt-Winters: a smoothed level, trend and season."),
    "Theta": ("smoothing", "The standard Theta method."),
    "FourTheta": ("smoothing", "Theta, with a choice of trend and of how its lines combine."),
    "ARIMA": ("statespace", "Seasonal ARIMA with regressors, of stated orders."),
    "VARIMA": ("statespace", "Vector ARIMA: a few series that drive each other."),
    "KalmanForecaster": ("statespace", "A linear state-space model, identified by N4SID."),
    "FFT": ("curves", "A trend, plus the strongest frequencies."),
    "Prophet": ("prophet", "A piecewise trend, Fourier seasons and regressors."),
    "NaiveMean": ("baselines", "The mean of the history."),
    "NaiveSeasonal": ("baselines", "The last season."),
    "NaiveDrift": ("baselines", "The last value, plus the mean change."),
    "NaiveMovingAverage": ("baselines", "The mean of the last few values, rolled forward."),
    "LinearRegressionModel": ("regression", "Ridge regression on lags and covariates."),
    "RandomForestModel": ("regression", "A random forest on lags and covariates."),
    "LightGBMModel": ("regression", "LightGBM on lags and covariates, a model per step."),
    "XGBModel": ("regression", "XGBoost on lags and covariates, a model per step."),
    "CatBoostModel": ("regression", "CatBoost on lags and covariates, a model per step."),
    "RNNModel": ("networks", "An LSTM, GRU or plain RNN that samples one step at a time."),
    "BlockRNNModel": ("networks", "An LSTM, GRU or plain RNN that gives all steps at once."),
    "TCNModel": ("networks", "A temporal convolutional network."),
    "NBEATSModel": ("networks", "N-BEATS: stacks of residual dense blocks."),
    "NHiTSModel": ("networks", "N-HiTS: N-BEATS at several resolutions."),
    "TFTModel": ("networks", "The temporal fusion transformer."),
    "TransformerModel": ("networks", "An encoder-decoder transformer."),
    "DLinearModel": ("networks", "Linear maps of a window's trend and remainder."),
    "NLinearModel": ("networks", "One linear map of a window."),
    "TiDEModel": ("networks", "TiDE: a dense encoder and decoder, with covariates."),
    "TSMixerModel": ("networks", "TSMixer: dense layers across time and across features."),
}
"""By the library's class name: the module that has a class of that name, and a summary."""

_REASONS = {
    "it wraps StatsForecast, whose models are `statsforecast.NAME`": "AutoARIMA AutoCES AutoETS "
    "AutoMFLES AutoTBATS AutoTheta Croston StatsForecastModel TBATS",
    "it wraps NeuralForecast, whose models are `neuralforecast.NAME`": "NeuralForecastModel",
    "`chronos` is this model": "Chronos2Model",
    "it downloads pretrained weights, which this plugin does not do": "PatchTSTFMModel T0Model "
    "TimesFM2p5Model TimesFM3Model TiRexModel TiRex2Model",
    "`ensemble` blends any models": "EnsembleModel NaiveEnsembleModel RegressionEnsembleModel",
    "`calibrate: true` does this for any model": "ConformalNaiveModel ConformalQRModel",
    "it is a naive model again, but needs torch": "GlobalNaiveAggregate GlobalNaiveDrift "
    "GlobalNaiveSeasonal",
    "it predicts labels, not quantities": "CatBoostClassifierModel LightGBMClassifierModel "
    "SKLearnClassifierModel XGBClassifierModel",
    "it smooths history and does not forecast": "GaussianProcessFilter KalmanFilter "
    "MovingAverageFilter",
    "it needs an arbitrary Python object, which a spec cannot hold": "RegressionModel SKLearnModel",
    "it is a deprecated name for RandomForestModel": "RandomForest",
    "it repeats a local model for each series, as the engine does": "MultivariateModel",
}
LEFT_OUT = {name: reason for reason, names in _REASONS.items() for name in names.split()}
