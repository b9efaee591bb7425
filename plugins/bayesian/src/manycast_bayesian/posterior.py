"""What is estimated for one series, and the paths that follow from it. It needs no JAX."""

from dataclasses import dataclass

import numpy as np

from manycast import Floats
from manycast_bayesian.equations import Equations, error_scale, smooth
from manycast_bayesian.series import Series

MOST_R_HAT, LEAST_EFFECTIVE_SIZE, MOST_DIVERGENT = 1.05, 100, 0.01
# In units of the scale. A Student-t has no bound, and one draw in thousands would rule any sum.
_LARGEST_ERROR = 12


@dataclass(frozen=True)
class Sampling:
    """How long MCMC runs. `warmup` and `draws` are for each chain."""

    chains: int
    warmup: int
    draws: int


@dataclass(frozen=True)
class Convergence:
    """The diagnostics of one series' chains."""

    r_hat: float
    """The largest split R-hat of any parameter."""
    effective_size: float
    """The smallest effective sample size of any parameter."""
    divergences: int
    draws: int
    """The draws after warm-up, in all chains."""

    @property
    def fault(self) -> str:
        """The first sign that the chains did not converge, or nothing if there is none."""
        if self.r_hat > MOST_R_HAT:
            return f"split R-hat over {MOST_R_HAT}"
        if self.effective_size < LEAST_EFFECTIVE_SIZE:
            return f"effective sample size under {LEAST_EFFECTIVE_SIZE}"
        if self.divergences > MOST_DIVERGENT * self.draws:
            return f"divergences in over {MOST_DIVERGENT:.0%} of draws"
        return ""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of a series' parameters and last states. The mode is a single draw."""

    draws: dict[str, Floats]
    """By name, with the draw as the first axis. They are in the units of the `Series`."""
    convergence: Convergence | None = None
    """None for the mode."""

    @property
    def fault(self) -> str:
        """Why its chains are taken not to have converged, or nothing."""
        return self.convergence.fault if self.convergence else ""

    def simulate(
        self, equations: Equations, series: Series, plan: Floats, count: int, seed: int
    ) -> tuple[Floats, Floats]:
        """Return the mean as (horizon,), and `count` paths as (horizon, path), in target units.

        `plan` holds the known covariates as (horizon, regressor).
        """
        draws = len(self.draws["level"])
        # Each draw also has a path with no errors. The mean is theirs, since with tails this heavy
        # an average of random paths would be unsteady.
        given = {name: one[np.arange(draws + count) % draws] for name, one in self.draws.items()}
        steps = len(series.values) + np.arange(series.silence + len(plan))
        shape = len(steps), draws + count
        errors = series.generator(seed, 1).standard_t(given["degrees_of_freedom"], shape)
        errors = errors.clip(-_LARGEST_ERROR, _LARGEST_ERROR)
        errors[:, :draws] = 0
        if self.convergence is None:
            # The mode fits its own data too well, as least squares does.
            errors *= np.sqrt(series.observed / (series.observed - series.unknowns))

        paths = np.zeros(shape) + equations.curve(given, steps[:, None] / (len(series.values) - 1))
        if "coefficients" in given:
            paths[series.silence :] += series.standardised(plan) @ given["coefficients"].T
        level, slope = given["level"], given["slope"]
        for path, error, phase in zip(paths, errors, steps % series.period, strict=True):
            season = given["season"][:, phase]
            value = equations.expected(given, level, slope) + season
            value += error * error_scale(given, path + value)
            level, slope, season[:] = smooth(equations, given, level, slope, season, value)
            path += value
        paths = series.mean + series.unit * paths[series.silence :]
        return paths[:, :draws].mean(axis=1), paths[:, draws:]
