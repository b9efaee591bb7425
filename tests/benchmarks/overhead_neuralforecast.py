"""The NeuralForecast wrapper's time beside the library's own, on M3's quarterly series."""

import logging
import warnings

import torch
from neuralforecast import NeuralForecast, models
from neuralforecast.losses.pytorch import MQLoss
from timing import compare, competition, through_manycast

from manycast_neuralforecast.loss import GRID

warnings.simplefilter("ignore")
logging.disable(logging.CRITICAL)
torch.set_num_threads(1)

TRAINING = {
    "input_size": 16,
    "max_steps": 200,
    "batch_size": 64,
    "windows_batch_size": 256,
    "scaler_type": "standard",
    "gradient_clip_val": 1.0,
    "early_stop_patience_steps": -1,
}
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
LSTM = {
    "encoder_n_layers": 1,
    "encoder_hidden_size": 48,
    "decoder_hidden_size": 64,
    "decoder_layers": 3,
}
data, table, _ = competition("m3_quarterly", 756)
frame = table[["series", "step", "value"]].set_axis(["unique_id", "ds", "y"], axis=1)


def library(name, options):
    loss = MQLoss(quantiles=list(GRID))
    network = getattr(models, name)(h=8, loss=loss, accelerator="cpu", **options, **QUIET)
    forecaster = NeuralForecast([network], freq=1)
    forecaster.fit(frame)
    return forecaster.predict()


for name, sizes, ours in [
    ("NHITS", {"mlp_units": [[256, 256]] * 2}, {}),
    ("LSTM", LSTM, {"seasonal_inputs": False}),
]:
    options = TRAINING | sizes
    compare(
        f"neuralforecast.{name}",
        through_manycast(data, table, {"use": f"neuralforecast.{name}", **options, **ours}, 8),
        lambda name=name, options=options: library(name, options),
    )
