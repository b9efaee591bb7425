"""Training, saving and reading one of the library's torch models."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from darts.utils.likelihood_models import torch as likelihoods
from pydantic import JsonValue
from pytorch_lightning import Callback
from pytorch_lightning.plugins.environments import LightningEnvironment

from manycast import Forecast, Ints, Panel, Task, from_quantile_grid
from manycast_darts.datasets import Inference, Training
from manycast_darts.neural import Neural
from manycast_darts.windows import Batch, Layout, Origins, Windows
from manycast_darts.wrapper import Estimator, seed_of

GRID = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""The levels that are trained, whatever the spec's: the library needs a symmetric set."""
_FILE = "weights.npz"
_CHECKS = 20
_BATCHES_PER_CHECK = 8


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class _KeepBest(Callback):  # type: ignore[misc]
    """Early stopping that holds the best weights in memory. Lightning's own writes them to disk."""

    def __init__(self, patience: int) -> None:
        self.patience, self.waited, self.loss = patience, 0, math.inf
        self.weights: dict[str, Any] = {}

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        loss = float(trainer.callback_metrics["val_loss"])
        self.waited += 1
        if loss < self.loss:
            self.loss, self.waited = loss, 0
            self.weights = {name: value.clone() for name, value in module.state_dict().items()}
        trainer.should_stop = self.waited >= self.patience


def _likelihood(name: str) -> Any:
    if name == "quantile":
        return likelihoods.QuantileRegression(list(GRID))
    return None if name == "none" else getattr(likelihoods, f"{name.title()}Likelihood")()


def _fitted(
    model: Neural, layout: Layout, task: Task, steps: int, *data: Training, **trainer: Any
) -> Estimator:
    """The library's model after one pass through `data`: for training, then any to validate on."""
    estimator = model.build(
        **model.arguments(layout),
        likelihood=_likelihood(model.likelihood),
        batch_size=model.batch_size,
        n_epochs=1,
        random_state=seed_of(task),
        optimizer_kwargs={"lr": model.learning_rate, "weight_decay": model.weight_decay},
        lr_scheduler_cls=torch.optim.lr_scheduler.CosineAnnealingLR,
        lr_scheduler_kwargs={"T_max": steps, "interval": "step"},
        pl_trainer_kwargs={
            "accelerator": model.accelerator(),
            "devices": 1,
            # Under SLURM, Lightning would otherwise take the job's tasks for its own ranks.
            "plugins": [LightningEnvironment()],
            "enable_progress_bar": False,
            "enable_model_summary": False,
            "num_sanity_val_steps": 0,
            "gradient_clip_val": 5.0,
            **trainer,
        },
    )
    loading = {"shuffle": False, "pin_memory": False, "collate_fn": lambda batch: batch}
    with _threads(task.threads):
        return estimator.fit_from_dataset(*data, dataloader_kwargs=loading)


@dataclass(frozen=True)
class Network:
    """A trained torch model: it forecasts from windows, and saves its weights as arrays."""

    model: Neural
    estimator: Estimator
    task: Task
    steps: int = 0
    """How many batches it was trained on, where it was trained and not read."""

    @classmethod
    def trained(cls, model: Neural, windows: Windows, origins: Origins, task: Task) -> Network:
        def dataset(rows: Ints, ends: Ints) -> Training:
            return Training(len(rows), lambda at: windows.cut(rows[at], ends[at]), model.training)

        steps = model.steps(len(origins), windows.layout)
        share = 0.1 if len(origins) > 500 else 0.2
        earlier, latest = origins.split(share if model.patience else 0)
        drawn = np.random.default_rng(seed_of(task)).integers(
            len(earlier), size=steps * min(model.batch_size, len(earlier))
        )
        # A batch larger than the data would only repeat it.
        small = model.model_copy(update={"batch_size": len(drawn) // steps})
        data, best = [dataset(*earlier.at(drawn))], _KeepBest(model.patience)
        trainer: dict[str, Any] = {"limit_val_batches": 0}
        if len(latest):
            data.append(dataset(*latest.sample(_BATCHES_PER_CHECK * 128, seed_of(task))))
            every = max(steps // _CHECKS, min(steps, 5))
            trainer = {"callbacks": [best], "val_check_interval": every}
        estimator = _fitted(small, windows.layout, task, steps, *data, **trainer)
        if best.weights:
            estimator.model.load_state_dict(best.weights)
        return cls(model, estimator, task, estimator.trainer.global_step)

    @classmethod
    def read(cls, model: Neural, folder: Path, layout: Layout, task: Task) -> Network:
        with np.load(folder / _FILE, allow_pickle=False) as arrays:
            weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
        # The library builds its network only in a fit, so this is a fit of no batches.
        blank = Training(1, lambda _: Batch.blank(layout), model.training)
        estimator = _fitted(model, layout, task, 1, blank, limit_train_batches=0)
        estimator.model.load_state_dict(weights)
        return cls(model, estimator, task)

    def save(self, folder: Path) -> None:
        weights = self.estimator.model.state_dict()
        np.savez(folder / _FILE, **{name: value.cpu().numpy() for name, value in weights.items()})

    def details(self) -> dict[str, JsonValue]:
        return {"steps": self.steps} if self.steps else {}

    def forecast(self, batch: Batch, history: Panel) -> Forecast:
        likelihood, samples, levels = (
            self.model.likelihood,
            self.model.samples(),
            self.task.quantiles,
        )
        with _threads(self.task.threads):
            # With a likelihood and neither of these arguments, it gives one random sample.
            output = self.estimator.predict_from_dataset(
                self.task.horizon,
                Inference(batch),
                num_samples=samples,
                predict_likelihood_parameters=likelihood != "none" and samples == 1,
                batch_size=512,
                random_state=seed_of(self.task),
                values_only=True,
            )[0]
        values = output.reshape(len(batch), self.task.horizon, -1).astype(np.float64)
        if samples > 1:
            scaled = Forecast(values.mean(2), np.moveaxis(np.quantile(values, levels, 2), 0, 2))
        elif likelihood == "quantile":
            grid = values * batch.unit[..., None] + batch.shift[..., None]
            return from_quantile_grid(grid, GRID, levels, history)
        elif likelihood == "gaussian":
            scaled = Forecast.normal(values[..., 0], values[..., 1], levels)
        elif likelihood == "laplace":
            offsets = np.array(levels) - 0.5
            scores = -np.sign(offsets) * np.log1p(-2 * np.abs(offsets))
            scaled = Forecast(values[..., 0], values[..., :1] + values[..., 1:] * scores)
        else:
            scaled = Forecast(values[..., 0])
        return scaled.rescaled(batch.unit, batch.shift)
