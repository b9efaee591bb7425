"""The GluonTS wrapper's time beside the library's own, on M3's quarterly series."""

import logging
import warnings
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from gluonts.torch.model.wavenet import WaveNetEstimator
from timing import compare, competition, through_manycast

warnings.simplefilter("ignore")
logging.disable(logging.CRITICAL)
torch.set_num_threads(1)

HORIZON, STEPS = 8, 200
OPTIONS = {"num_bins": 128, "dilation_depth": 4, "batch_size": 64, "lr": 0.01}
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
data, table, arrays = competition("m3_quarterly", 200)


def library():
    dataset = [{"start": pd.Period("2000Q1"), "target": values} for values in arrays]
    with TemporaryDirectory() as folder:
        trainer = QUIET | {"max_epochs": 1, "accelerator": "cpu", "default_root_dir": folder}
        predictor = WaveNetEstimator(
            "Q", HORIZON, num_batches_per_epoch=STEPS, trainer_kwargs=trainer, **OPTIONS
        ).train(dataset, cache_data=True)
    for forecast in predictor.predict(dataset):
        np.quantile(forecast.samples, [0.1, 0.5, 0.9], axis=0)


entry = {"use": "gluonts.WaveNet", "max_steps": STEPS, "device": "cpu", **OPTIONS}
compare("gluonts.WaveNet", through_manycast(data, table, entry, HORIZON), library)
