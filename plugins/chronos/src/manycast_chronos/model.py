"""Chronos as a model: there is nothing to fit, so each forecast comes from the history alone."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, JsonValue, PositiveInt

from manycast import (
    Capabilities,
    DirectModel,
    Floats,
    Forecast,
    Future,
    InputError,
    Panel,
    Task,
    contained,
    from_quantile_grid,
    sparse_counts,
)
from manycast_chronos.checkpoint import Checkpoint, find, pipeline
from manycast_chronos.intermittent import shrunk_mean

_DEFAULT = "amazon/chronos-2"
# On 30 points it misses a flag that doubles sales.
_ENOUGH_FOR_KNOWN = 64


class Chronos(DirectModel):
    """Pretrained Chronos-2 or Chronos-Bolt, with no training."""

    model: str = _DEFAULT
    """A name on the Hugging Face hub, or a folder relative to the spec."""
    revision: str | None = None
    """A branch, tag or commit on the hub. A run records the commit that it used."""
    context: int = Field(2048, ge=8)
    """How many of the latest points it reads, up to the checkpoint's own limit."""
    batch_size: PositiveInt = 64
    """How many series and covariates go through the network at once."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a CUDA device if there is one."""

    def pinned(self, folder: Path) -> dict[str, JsonValue]:
        local = folder / Path(self.model).expanduser()
        if local.is_dir():
            return {"model": str(local.resolve())}
        # The hub's cache names each snapshot by its commit.
        return {"revision": find(self.model, self.revision).folder.name}

    def capabilities(self, task: Task) -> Capabilities:
        # Describing the default should not download it.
        covariates = self.model == _DEFAULT or find(self.model, self.revision).takes_covariates
        return Capabilities(
            scope="global",
            slow=True,
            runtime="torch",
            quantiles=True,
            counts=True,
            known=covariates,
            shortest_for_known=_ENOUGH_FOR_KNOWN
            if self.context >= _ENOUGH_FOR_KNOWN
            else sys.maxsize,
            past=covariates,
            categories=True,
            missing=True,
            shortest=8,
        )

    def check(self, history: Panel, task: Task) -> None:
        if self.device == "cuda":
            self._device()

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        import torch

        checkpoint = find(self.model, self.revision)
        recent = history.tail(min(self.context, checkpoint.longest_context))
        grid = np.empty((len(recent), future.horizon, len(checkpoint.levels)))
        # A batch is padded to its longest series, so like lengths go together.
        order = np.argsort(recent.lengths, kind="stable")
        size = max(self.batch_size // (1 + len(recent.known) + len(recent.past)), 1)
        with contained("chronos", "transformers"), torch.random.fork_rng(devices=[]):
            threads = torch.get_num_threads()
            torch.set_num_threads(task.threads)
            try:
                for rows in np.split(order, range(size, len(order), size)):
                    grid[rows] = self._batch(checkpoint, recent.take(rows), future.take(rows))
            except RuntimeError as error:
                # As any other error, it would be met with the fallback's forecast.
                if "DefaultCPUAllocator" in str(error) or "out of memory" in str(error):
                    raise MemoryError from error
                raise
            finally:
                torch.set_num_threads(threads)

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

    def _batch(self, checkpoint: Checkpoint, history: Panel, future: Future) -> Floats:
        """The checkpoint's quantiles, as (series, horizon, level)."""
        import torch

        centre, unit = _units(history, history.values)
        target = (history.values - history.spread_out(centre)) / history.spread_out(unit)
        targets = [target[history.span(row)] for row in range(len(history))]
        network = pipeline(checkpoint, self._device())
        if checkpoint.takes_covariates:
            inputs = [
                {"target": values} | covariates
                for values, covariates in zip(targets, _covariates(history, future), strict=True)
            ]
            output = torch.cat(network.predict(inputs, future.horizon, batch_size=self.batch_size))
        else:
            output = network.predict(
                [torch.from_numpy(values) for values in targets], future.horizon
            )
        grid: Floats = output.double().numpy().transpose(0, 2, 1)
        return grid * unit[:, None, None] + centre[:, None, None]

    def _device(self) -> str:
        import torch

        if self.device == "cuda" and not torch.cuda.is_available():
            raise InputError("`device` is cuda, but torch finds no CUDA device. Write auto or cpu.")
        return "cuda" if self.device != "cpu" and torch.cuda.is_available() else "cpu"


def _units(history: Panel, column: Floats) -> tuple[Floats, Floats]:
    """Each series' mean and spread.

    The network standardises too, but only after a cast to float32, which blurs a large level and
    lets one overflow spoil the whole batch.
    """
    centre = np.nan_to_num(history.mean(column))
    spread = np.sqrt(history.mean((column - history.spread_out(centre)) ** 2))
    return centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1)


def _covariates(history: Panel, future: Future) -> list[dict[str, Any]]:
    """Each series' covariates, as Chronos-2 takes them: a known one stands on both sides."""
    before: dict[str, Any] = {}
    ahead: dict[str, Any] = {}
    for name, column in {**history.known, **history.past}.items():
        planned = future.known.get(name)
        if name in history.categories:
            # The library takes text as labels, and encodes each by its series' mean.
            before[name] = column.astype(str)
            if planned is not None:
                ahead[name] = planned.astype(str)
            continue
        centre, unit = _units(history, column)
        before[name] = (column - history.spread_out(centre)) / history.spread_out(unit)
        if planned is not None:
            ahead[name] = (planned - centre[:, None]) / unit[:, None]
    return [
        {
            "past_covariates": {name: column[history.span(row)] for name, column in before.items()},
            "future_covariates": {name: column[row] for name, column in ahead.items()},
        }
        for row in range(len(history))
    ]
