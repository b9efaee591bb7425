"""Windows in the form that the library's torch models take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from darts.utils.data import ShiftedTorchTrainingDataset, TorchInferenceDataset
from darts.utils.data.torch_datasets.utils import (
    TorchInferenceSample,
    TorchTrainingBatch,
    TorchTrainingSample,
)
from numpy.typing import NDArray

from manycast import Ints
from manycast_darts.windows import Batch

Fields = dict[str, NDArray[np.float32]]


def _fields(batch: Batch, before: slice, after: slice) -> Fields:
    arrays = {
        "past_target": batch.target[:, before, None],
        "past_covariates": batch.past,
        "historic_future_covariates": batch.known[:, before],
        "future_covariates": batch.known[:, after],
        "static_covariates": batch.static[:, None],
    }
    return {name: array.astype(np.float32) for name, array in arrays.items() if array.size}


# RNNModel accepts only this class, and looks only at its `shift`.
class Training(ShiftedTorchTrainingDataset):  # type: ignore[misc]
    """Cuts each batch when it is wanted, so memory does not grow with the length of training."""

    shift = 1

    def __init__(self, count: int, cut: Callable[[Ints], Batch], training: str) -> None:
        self.count, self.cut, self.training = count, cut, training

    def __len__(self) -> int:
        return self.count

    def _arrays(self, index: list[int]) -> Fields:
        batch = self.cut(np.array(index))
        horizon = batch.observed.shape[1]
        before, after = {
            "direct": (slice(-horizon), slice(-horizon, None)),
            "shifted": (slice(-horizon), slice(horizon, None)),
            "stepwise": (slice(-1), slice(1, None)),
        }[self.training]
        target = batch.target[:, after, None].astype(np.float32)
        # Earlier steps went into the window's scale, and filled-in ones are guesses.
        weight = np.zeros_like(target)
        weight[:, -horizon:, 0] = batch.observed * target.shape[1] / horizon
        return _fields(batch, before, after) | {"future_target": target, "sample_weight": weight}

    def __getitem__(self, index: int) -> Any:
        return TorchTrainingSample(**{k: array[0] for k, array in self._arrays([index]).items()})

    def __getitems__(self, index: list[int]) -> Any:
        arrays = self._arrays(index)
        return TorchTrainingBatch(**{k: torch.from_numpy(array) for k, array in arrays.items()})


class Inference(TorchInferenceDataset):  # type: ignore[misc]
    """The last window of each series. It holds no past covariate beyond the origin."""

    def __init__(self, batch: Batch) -> None:
        horizon = batch.observed.shape[1]
        self.fields = _fields(batch, slice(-horizon), slice(-horizon, None))

    def __len__(self) -> int:
        return len(self.fields["past_target"])

    def __getitem__(self, index: int) -> Any:
        arrays = {name: array[index] for name, array in self.fields.items()}
        return TorchInferenceSample(**arrays, series_schema={}, pred_time=0)
