"""What the pretrained models share: their options, and the way from a network to a forecast."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, JsonValue, PositiveInt

from manycast import (
    DirectModel,
    Floats,
    Forecast,
    Future,
    InputError,
    Ints,
    Panel,
    Task,
    from_quantile_grid,
    sparse_counts,
)
from manycast_chronos.checkpoint import Checkpoint, Kind, find
from manycast_chronos.inputs import units
from manycast_chronos.intermittent import shrunk_mean
from manycast_chronos.network import has_bfloat16, load_once, running


class Pretrained(DirectModel):
    """A pretrained network that gives quantiles at fixed levels."""

    kinds: ClassVar[tuple[Kind, ...]]
    """The checkpoints that it takes."""

    model: str
    """A name on the Hugging Face hub, or a folder relative to the spec."""
    revision: str | None = None
    """A branch, tag or commit on the hub. A run records the commit that it used."""
    context: int = Field(8192, ge=8)
    """How many of the latest points it reads, up to the checkpoint's own limit."""
    batch_size: PositiveInt = 64
    """How many series and covariates go through the network at once."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a CUDA device if there is one."""
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    """`auto` takes bfloat16, which is up to three times as fast, if the device has it."""

    def pinned(self, folder: Path) -> dict[str, JsonValue]:
        local = folder / Path(self.model).expanduser()
        settled = self.model_dump(include={"context", "precision"})
        if local.is_dir():
            return {"model": str(local.resolve()), **settled}
        # The hub's cache names each snapshot by its commit.
        return {"revision": self._checkpoint().folder.name, **settled}

    def check(self, history: Panel, task: Task) -> None:
        self._checkpoint()
        if self.device == "cuda":
            self._device()

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        with running(task.threads, self._device()):
            network = load_once(self._checkpoint(), self._device(), self._in_bfloat16())
        return self.forecast_with(network, history, future, task)

    def forecast_with(self, network: Any, history: Panel, future: Future, task: Task) -> Forecast:
        """Forecast every series with a network that is already loaded."""
        checkpoint = self._checkpoint()
        recent = history.tail(self._context())
        grid = np.empty((len(recent), future.horizon, len(checkpoint.levels)))
        with running(task.threads, self._device()):
            for rows in self._batches(recent):
                some = recent.take(rows)
                centre, unit = units(some, some.values)
                standard = self._quantiles(network, some, future.take(rows))
                grid[rows] = standard * unit[:, None, None] + centre[:, None, None]

        forecast = from_quantile_grid(grid, checkpoint.levels, (*task.quantiles, 0.25), history)
        bands, quartile = forecast.bands[..., :-1], forecast.bands[..., -1]
        sparse = sparse_counts(history)[:, None, None]
        # Given nothing to read, the network would answer with about zero.
        blind = np.flatnonzero(recent.observed == 0).tolist()
        return Forecast(
            shrunk_mean(forecast.mean, quartile, recent),
            np.where(sparse, np.round(bands) + 0.0, bands),
            failures=dict.fromkeys(blind, "no value within `context`"),
        )

    @abstractmethod
    def _quantiles(self, network: Any, history: Panel, future: Future) -> Floats:
        """Predict one batch's standardised series, as (series, horizon, the checkpoint's level)."""

    def _batches(self, history: Panel) -> list[Ints]:
        """Split the rows into those that go through the network at once."""
        # A batch is padded to its longest series, so like lengths go together.
        order = np.argsort(history.lengths, kind="stable")
        size = max(self.batch_size // (1 + len(history.known) + len(history.past)), 1)
        return np.split(order, range(size, len(order), size))

    def _checkpoint(self) -> Checkpoint:
        checkpoint = find(self.model, self.revision)
        if checkpoint.kind not in self.kinds:
            entry = "timesfm" if checkpoint.kind == "timesfm" else "chronos"
            raise InputError(f"`model`: {self.model!r} is of another family. Write `use: {entry}`.")
        return checkpoint

    def _context(self) -> int:
        return min(self.context, self._checkpoint().longest_context)

    def _device(self) -> str:
        import torch

        if self.device == "cuda" and not torch.cuda.is_available():
            raise InputError("`device` is cuda, but torch finds no CUDA device. Write auto or cpu.")
        return "cuda" if self.device != "cpu" and torch.cuda.is_available() else "cpu"

    def _in_bfloat16(self) -> bool:
        if self.precision == "auto":
            return has_bfloat16(self._device())
        return self.precision == "bfloat16"
