"""Running the library: its training schedule, and keeping its side effects in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from math import inf
from typing import Any

import torch
from pytorch_lightning import Callback
from pytorch_lightning.plugins.environments import LightningEnvironment

from manycast import InputError, contained
from manycast_neuralforecast.network import Network

_CLOSING_SHARE = 0.4
# Where the `lightning` package is installed as well, messages may go to its loggers.
_LOGGERS = ("lightning_fabric", "pytorch_lightning", "lightning")


def accelerator(device: str) -> str:
    """Return Lightning's accelerator for the `device` option, or raise if CUDA is absent."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "`device` is cuda, but torch finds no CUDA device here. Use `device: auto` or `cpu`."
        )
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


def trainer_arguments(device: str) -> dict[str, Any]:
    """One device and no files, even under a cluster's scheduler."""
    return {
        "accelerator": accelerator(device),
        "devices": 1,
        "plugins": [LightningEnvironment()],
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        # Enough series to judge by, so that checks on a large panel do not outlast the training.
        "limit_val_batches": 2,
    }


@contextmanager
def on_threads(threads: int, device: str) -> Iterator[None]:
    """Work on so many threads, then put back torch's threads and all that Lightning seeds."""
    cards = range(torch.cuda.device_count() if accelerator(device) == "cuda" else 0)
    with contained(*_LOGGERS), torch.random.fork_rng(devices=cards):
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            yield
        except SystemExit as leaving:
            # Lightning answers Ctrl-C by ending the process, which may be the user's notebook.
            if isinstance(leaving.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
                raise MemoryError from error
            raise
        finally:
            torch.set_num_threads(before)


def train(network: Network, dataset: Any, held_out: int, patience: int) -> int:
    """Fit, watching the last `held_out` points of each series if any. Returns the steps taken."""
    schedule = _Schedule(network.max_steps, patience)
    network.trainer_kwargs["callbacks"] = [schedule]
    if not held_out:
        network.trainer_kwargs["limit_val_batches"] = 0
    # The public `fit` shuffles a joint model's series, so it could not learn which is which.
    network._fit(
        dataset,
        network.batch_size,
        network.valid_batch_size,
        val_size=held_out,
        shuffle_train=not network.MULTIVARIATE,
    )
    del network.trainer_kwargs["callbacks"]
    if not network.train_trajectories:
        raise ValueError("no series has an observed value within a window of an earlier one")
    return schedule.end


class _Schedule(Callback):  # type: ignore[misc]
    """A steady stage, which early stopping may cut short; then a closing one, on all the data.

    The closing stage brings in the points that were held out, and lowers the learning rate to zero.
    """

    def __init__(self, steps: int, patience: int) -> None:
        self.turn, self.end = round(steps * (1 - _CLOSING_SHARE)), steps
        self.patience, self.waited = patience, 0
        self.best: tuple[float, int, Any] = (inf, 0, None)

    def on_validation_end(self, trainer: Any, network: Network) -> None:
        if trainer.global_step > self.turn:
            return
        step, loss = network.valid_trajectories[-1]
        self.waited += 1
        if loss < self.best[0]:
            self.best, self.waited = (loss, step, deepcopy(network.state_dict())), 0
        elif self.waited >= self.patience and self.best[2] is not None:
            network.load_state_dict(self.best[2])
            closing = round(self.best[1] * _CLOSING_SHARE / (1 - _CLOSING_SHARE))
            self.turn, self.end = step, min(step + max(closing, 1), self.end)

    def on_train_batch_start(self, trainer: Any, network: Network, *_: Any) -> None:
        step = trainer.global_step
        if step < self.turn:
            return
        network.val_size, trainer.limit_val_batches = 0, 0
        trainer.should_stop = step + 1 >= self.end
        if network.num_lr_decays <= 0:
            for group in trainer.optimizers[0].param_groups:
                group["lr"] = network.learning_rate * (self.end - step) / (self.end - self.turn)
