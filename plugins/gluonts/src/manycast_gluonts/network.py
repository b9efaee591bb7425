"""Training, sampling and saving the library's network, with its side effects kept in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import torch
from gluonts.torch.batchify import batchify
from gluonts.torch.model.wavenet.estimator import PREDICTION_INPUT_NAMES
from gluonts.transform import NumInstanceSampler
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from manycast import Floats, InputError, Task, contained
from manycast_gluonts.estimator import MeanScaled, Standardised
from manycast_gluonts.inputs import FREQUENCY, Entry

_FEWEST_INPUTS = 4
# Paths that are drawn together, times their window's length. More would leave the CPU's cache.
_POINTS_AT_ONCE = {"cpu": 32_000, "cuda": 2_000_000}


def accelerator(device: str) -> str:
    """Return `cpu` or `cuda` for the `device` option, or raise if CUDA is asked for and absent."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "`device` is cuda, but torch finds no CUDA device here. Use `device: auto` or `cpu`."
        )
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


class Network:
    """An estimator and its network, which has random weights until it is trained or read."""

    def __init__(self, arguments: dict[str, Any], scaler: str, device: str, task: Task) -> None:
        self.task, self.device = task, accelerator(device)
        with self._running():
            self.estimator = (Standardised if scaler == "standard" else MeanScaled)(
                **arguments,
                freq=FREQUENCY,
                time_features=[],
                prediction_length=task.horizon,
                negative_data=True,
                # The library's sampler also picks windows with no past, and so with no scale.
                train_sampler=NumInstanceSampler(
                    N=1, min_past=_FEWEST_INPUTS, min_future=task.horizon
                ),
            )
            self.module = self.estimator.create_lightning_module()

    def train(self, entries: list[Entry]) -> None:
        """Train on windows of `entries`.

        The library's own `train` cannot be kept from writing checkpoints, and takes an error after
        the first of them for success.
        """
        with self._running():
            transformed = self.estimator.create_transformation()(entries, is_train=True)
            series = [_padded(entry, self.task.horizon - 1) for entry in transformed]
            # The loader goes through the series in order, and may not reach the end.
            order = np.random.default_rng(self.task.seed).permutation(len(series))
            batches = self.estimator.create_training_data_loader(
                [series[row] for row in order], self.module
            )
            Trainer(
                **self.estimator.trainer_kwargs | {"max_epochs": 1},
                callbacks=[_Decay(self.estimator.num_batches_per_epoch)],
                accelerator=self.device,
                devices=1,
                # Under SLURM, Lightning would otherwise take the job's tasks for its own ranks.
                plugins=[LightningEnvironment()],
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            ).fit(self.module, batches)

    def paths(self, entries: list[Entry], ids: Sequence[str]) -> Floats:
        """Draw sample paths from the end of each entry, as (series, horizon, sample)."""
        points = self.estimator.num_parallel_samples * self.estimator.context_length
        size = max(_POINTS_AT_ONCE[self.device] // points, 1)
        with self._running(), torch.no_grad():
            self.module.to(self.device).eval()
            splitter = self.estimator._create_instance_splitter("test")
            chain = self.estimator.create_transformation() + splitter
            windows = list(chain(entries, is_train=False))
            starts = range(0, len(windows), size)
            parts = [self._drawn(windows[at : at + size], ids[at : at + size]) for at in starts]
        centres = np.array([window["centre"] for window in windows])
        return np.asarray(np.concatenate(parts).transpose(0, 2, 1) + centres[:, None, None])

    def save(self, path: Path) -> None:
        """Write the weights as arrays."""
        weights = self.module.state_dict()
        np.savez(path, **{name: values.cpu().numpy() for name, values in weights.items()})

    def read(self, path: Path) -> None:
        """Take the weights that `save` wrote."""
        with np.load(path, allow_pickle=False) as saved:
            self.module.load_state_dict({name: torch.from_numpy(saved[name]) for name in saved})

    def _drawn(self, windows: list[Entry], ids: Sequence[str]) -> Floats:
        """Run the library's sampling loop on draws of our own, giving (series, sample, horizon).

        Its own draws would make a series' forecast depend on the others in its batch.
        """
        draws = iter(torch.from_numpy(np.hstack([self._uniform(name) for name in ids])))

        def reached(_layer: Any, _inputs: Any, logits: torch.Tensor) -> torch.Tensor:
            """Flag the bins from the drawn one on. At temperature 0 the library takes the first."""
            shares = (logits[..., 0] / self.estimator.temperature).softmax(1).cumsum(1)
            drawn = next(draws).to(shares)[:, None] * shares[:, -1:]
            return (shares >= drawn).to(shares)[..., None]

        inputs = [{name: window[name] for name in PREDICTION_INPUT_NAMES} for window in windows]
        with self.module.model.conv2.register_forward_hook(reached):
            paths = self.module(**batchify(inputs, self.device), temperature=0.0)
        return np.asarray(paths.cpu().numpy(), np.float64)

    def _uniform(self, name: str) -> Floats:
        """One series' draws, as (horizon, sample). Each step has one in every equal share."""
        rng = np.random.default_rng([self.task.seed, crc32(name.encode())])
        count = self.estimator.num_parallel_samples
        shares = np.tile((np.arange(count) + 0.5) / count, (self.task.horizon, 1))
        return rng.permuted(shares, axis=1)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Seed the global generators that the library uses, and afterwards put everything back."""
        with contained("lightning", "gluonts"), torch.random.fork_rng(devices=[]):
            np.random.seed(self.task.seed)  # noqa: NPY002
            torch.default_generator.manual_seed(self.task.seed)
            before = torch.get_num_threads()
            torch.set_num_threads(self.task.threads)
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


def _padded(entry: Entry, steps: int) -> Entry:
    """Add unobserved steps, so that a training window may start at any point, however late."""
    return entry | {
        "target": np.pad(entry["target"], (0, steps)),
        "observed_values": np.pad(entry["observed_values"], (0, steps)),
        "time_feat": np.pad(entry["time_feat"], ((0, 0), (0, steps))),
    }


class _Decay(Callback):  # type: ignore[misc]
    """Lowers the learning rate to zero over the second half of training."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def on_train_batch_start(self, trainer: Any, module: Any, *_: Any) -> None:
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = module.lr * min(2 * (1 - trainer.global_step / self.steps), 1)
