"""Linear Gaussian models of a window, by the covariance matrix of its steps.

That matrix's Cholesky factor gives the same one-step errors and forecasts as a Kalman filter. It
takes a few large operations, where the filter takes many small ones that torch is slow at.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.linalg import cholesky, solve_triangular

from manycast import Panel, Task
from manycast_networks.probabilistic import SeasonalNetwork, SeasonalSampler
from manycast_neuralforecast import sizing
from manycast_neuralforecast.generative import Batch, Draws

UNKNOWN_LEVEL = 30.0
"""The deviation of the first level, in units of a step's change: wide enough to say nothing."""
NARROWEST = 0.02
"""The least deviation of the observation noise, in the same units."""

# Time grows with the cube of a window's length, and memory with its square.
_LONGEST_INPUT, _MOST_STEPS_AHEAD = 336, 64
_SHORT_WINDOW, _LONG_WINDOW, _FEWEST_WINDOWS = 36, 200, 4
_MOST_CELLS = 4_000_000


def covariance(
    innovations: Tensor, initial: Tensor, noise: Tensor, damping: Tensor, periods: Sequence[int]
) -> Tensor:
    """Of an innovation state space model's values, as (window, step, step).

    Its parts are a level, a damped trend and a season for each period. One shock at each step
    moves all parts, by `innovations`, given as (window, step, part). `initial` has the deviations
    of the first trend and seasons, as (window, part - 1). `noise` is the deviation of each
    observation, as (window, step).
    """
    steps = torch.arange(noise.shape[1], device=noise.device)
    lag = steps[:, None] - steps
    growth = trend_growth(damping.double(), len(steps))
    seasons = [(lag % period == 0).double() for period in periods]
    # What a shock to each part adds to each later step.
    effects = torch.stack([torch.ones_like(lag), growth[(lag - 1).clamp(min=0)], *seasons]).tril(-1)
    response = (effects * innovations.double().mT[:, :, None]).sum(1)
    first = torch.stack([growth[:, None] * growth, *seasons])
    start = torch.einsum("wp,pts->wts", initial.double() ** 2, first) + UNKNOWN_LEVEL**2
    return response @ response.mT + start + torch.diag_embed(noise.double() ** 2)


def autoregression(deviation: Tensor, coefficient: Tensor, steps: int) -> Tensor:
    """The covariance of a stationary AR(1) state, as (window, step, step), from two (window, 1).

    Without it, a disturbance that lasts a few steps could only be read as a lasting new level.
    """
    lags = torch.arange(steps, device=deviation.device)
    by_lag = deviation.double() ** 2 * coefficient.double() ** lags
    return by_lag[:, (lags[:, None] - lags).abs()]


def trend_growth(damping: Tensor, steps: int) -> Tensor:
    """What a slope of 1 has added to the level by each step, as (step,)."""
    return (damping ** torch.arange(steps, device=damping.device)).cumsum(0)


def one_step_errors(matrix: Tensor, residual: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
    """The covariance's Cholesky factor, and the standardised errors as (window, step, 1).

    Steps that are not `observed` are made independent of the rest, which leaves them out.
    """
    both = observed[:, :, None] * observed[:, None]
    factor = cholesky(matrix * both + torch.diag_embed(1 - observed))
    return factor, solve_triangular(factor, (residual * observed).double()[..., None], upper=False)


def change_size(values: Tensor, lag: int = 1) -> Tensor:
    """The mean absolute change of (window, step) values over `lag` steps, as (window, 1)."""
    return (values[:, lag:] - values[:, :-lag]).abs().nanmean(1, keepdim=True).nan_to_num(1)


class GaussianNetwork(SeasonalNetwork):
    """A network that makes each window a normal vector. A subclass gives its `moments`."""

    def moments(self, batch: Batch, steps: int) -> tuple[Tensor, Tensor]:
        """Of the first `steps` of the scaled target: (window, step) and (window, step, step)."""
        raise NotImplementedError

    def levelled(self, batch: Batch, effect: Tensor) -> tuple[Tensor, Tensor]:
        """Turn an effect in the series' units into a mean that is level with the window's inputs.

        Also returns the usual size of a step in what that leaves, as (window, 1).
        """
        mean = effect / batch.scale
        residual = (batch.target[:, : self.input_size] - mean[:, : self.input_size]).detach()
        size = change_size(residual).clamp(min=NARROWEST / batch.scale)
        return mean + residual.mean(1, keepdim=True), size

    @property
    def at_once(self) -> int:
        return int(min(max(_MOST_CELLS // (self.input_size + self.h) ** 2, 1), super().at_once))

    def objective(self, batch: Batch) -> Tensor:
        steps = self.input_size + min(self.h, _MOST_STEPS_AHEAD)
        mean, matrix = self.moments(batch, steps)
        observed = batch.observed[:, :steps]
        factor, errors = one_step_errors(matrix, batch.target[:, :steps] - mean, observed)
        losses = errors[..., 0] ** 2 / 2 + factor.diagonal(dim1=1, dim2=2).log()
        # Training scores every step, as the papers do. Validation has only the horizon held out.
        first = 0 if self.training else self.input_size
        return losses[:, first:].sum() / observed[:, first:].sum().clamp(min=1)

    def sample(self, batch: Batch, draws: Draws) -> Tensor:
        size = self.input_size
        mean, matrix = self.moments(batch, size + self.h)
        counted = batch.observed.clone()
        # With no observed input, the values that fill the gap must do.
        counted[counted.sum(1) == 0] = 1
        counted[:, size:] = 1
        factor, errors = one_step_errors(matrix, batch.target - mean, counted)
        expected = mean[:, size:, None] + factor[:, size:, :size] @ errors[:, :size]
        return expected + factor[:, size:, size:] @ draws.own(self.h).double()


class GaussianSampler(SeasonalSampler):
    """The model of a `GaussianNetwork`."""

    batch_size: PositiveInt = 256
    """Series that a training step draws its windows from."""
    learning_rate: PositiveFloat = 1e-2
    """Adam's learning rate."""

    most_steps = 800
    most_windows = 256
    options_to_report = ("periods",)

    def _suited(self, history: Panel, task: Task) -> dict[str, Any]:
        usual = sizing.input_size(history, task, sizing.mostly_counts(history))
        window = self.input_size or min(usual, _LONGEST_INPUT)
        length = window + min(task.horizon, _MOST_STEPS_AHEAD)
        windows = round(self.most_windows * min(_SHORT_WINDOW / length, 1) ** 2.5)
        # Windows overlap, so a small table has few that differ.
        windows = min(windows, len(history.values) // 16)
        steps = round(self.most_steps * min(_LONG_WINDOW / length, 1) ** 2)
        return super()._suited(history, task) | {
            "input_size": window,
            "windows_batch_size": self.windows_batch_size or max(windows, _FEWEST_WINDOWS),
            "max_steps": self.max_steps or min(sizing.steps(history), max(steps, 100)),
        }
