"""The library's loss objects, corrected where they would mislead."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from neuralforecast.losses import pytorch as losses
from torch import Tensor
from torch.nn.functional import softplus

from manycast_neuralforecast.loss import Likelihood, Loss

# The library keeps a deviation above 10% or 20% of the window's, too wide for a clean season.
_NARROWEST = 0.01
_TINY = 1e-6


def criterion(loss: Loss) -> Any:
    """A new loss object for a network's constructor."""
    if isinstance(loss, Likelihood):
        # The library wants one, and reads the shape of the outputs from it.
        return losses.BasePointLoss(outputsize_multiplier=1, output_names=[""])
    if loss.use == "quantile":
        return _Quantiles(quantiles=list(loss.grid))
    if loss.use == "mse":
        return losses.MSE()
    if loss.is_point:
        return _MeanOf(losses.MAE() if loss.use == "mae" else losses.HuberLoss(loss.delta or 1.0))
    name, decouple = {
        "normal": ("Normal", partial(losses.normal_scale_decouple, eps=_NARROWEST)),
        "student_t": ("StudentT", partial(losses.student_scale_decouple, eps=_NARROWEST)),
        "poisson": ("Poisson", _poisson),
        "negative_binomial": ("NegativeBinomial", _negative_binomial),
        "tweedie": ("Tweedie", _tweedie),
    }[loss.use]
    made = _Moments(name, **({"rho": loss.rho or 1.5} if name == "Tweedie" else {}))
    made.scale_decouple = decouple
    made.output_names = ["-mean", "-deviation", "-freedom"]
    return made


class _Quantiles(losses.MQLoss):  # type: ignore[misc]
    def domain_map(self, y_hat: Tensor) -> Tensor:
        """Joint networks give (level, series), which the library reads as (series, level)."""
        return y_hat.reshape(*y_hat.shape[:2], self.outputsize_multiplier, -1).transpose(2, 3)


class _MeanOf(losses.BasePointLoss):  # type: ignore[misc]
    """Trains on a loss that aims at the median, and adds the mean training error to forecasts."""

    def __init__(self, inner: Any) -> None:
        super().__init__(outputsize_multiplier=1, output_names=[""])
        self.inner = inner
        self.register_buffer("totals", torch.zeros(2))

    def __call__(self, y: Tensor, y_hat: Tensor, mask: Tensor, y_insample: Tensor) -> Tensor:
        if self.training:
            errors = (y - y_hat.detach()) * mask
            self.totals.mul_(0.9).add_(torch.stack([errors.sum(), mask.sum()]))
        return self.inner(y=y, y_hat=y_hat, mask=mask)

    def domain_map(self, y_hat: Tensor) -> Tensor:
        return y_hat if self.training else y_hat + self.totals[0] / self.totals[1].clamp(min=1)


class _Moments(losses.DistributionLoss):  # type: ignore[misc]
    """Forecasts a distribution's exact moments, where the library would draw samples."""

    def __call__(self, y: Tensor, distr_args: tuple[Any, ...], mask: Tensor) -> Tensor:
        if self.distribution in ("Poisson", "NegativeBinomial"):
            # The likelihood of a large count is a small difference of huge terms.
            y, distr_args = y.double(), tuple(argument.double() for argument in distr_args)
        return super().__call__(y, distr_args, mask).float()

    def moments(self, distr_args: tuple[Any, ...]) -> Tensor:
        """Mean, deviation and degrees of freedom, on a new last axis. Those it lacks are zero."""
        fitted = self.get_distribution(distr_args)
        none = torch.zeros_like(fitted.mean)
        deviation = none if self.distribution == "Tweedie" else fitted.stddev
        return torch.stack([fitted.mean, deviation, getattr(fitted, "df", none)], dim=-1)

    def sample(self, distr_args: tuple[Any, ...]) -> tuple[None, Tensor, Tensor]:
        moments = self.moments(distr_args)
        return None, moments[..., :1], moments[..., 1:]


def _rate(output: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    """`loc + scale * output`, bent to stay positive.

    The library's negative binomial mean cannot fall below the window's, nor Tweedie's below 1.
    """
    return scale * (softplus(2 * (output + loc / scale)) / 2 + _TINY)


def _poisson(output: tuple[Tensor], loc: Tensor, scale: Tensor) -> tuple[Tensor]:
    return (_rate(output[0], loc, scale),)


def _negative_binomial(
    output: tuple[Tensor, Tensor], loc: Tensor, scale: Tensor
) -> tuple[Tensor, Tensor]:
    mean = _rate(output[0], loc, scale)
    # Variance over mean, less 1. The window's own ratio is the starting point.
    excess = (softplus(output[1]) * scale**2 / (loc.abs() + scale)).clamp(1e-3, 1e4)
    return mean / excess, excess / (1 + excess)


def _tweedie(output: tuple[Tensor, float], loc: Tensor, scale: Tensor) -> tuple[Tensor, float]:
    return _rate(output[0], loc, scale).log(), output[1]
