"""One series, put into the units that the priors are stated in."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from zlib import crc32

import numpy as np

from manycast import Floats, Future, Panel, Task, impute, sparse_counts

FEWEST_VALUES, FEWEST_FOR_REGRESSION = 7, 20
# Student-t errors let a fit pass exactly through two thirds of the values, and ignore the rest.
_MOST_UNKNOWNS = 2 / 3
# Smoothing forgets what lies further back.
_POINTS, _SEASONS = 1000, 6
# A series with no noise at all still needs a unit, which is this share of its spread.
_LEAST_UNIT = 1e-3


@dataclass(frozen=True, eq=False)
class Guess:
    """Least squares on a series' changes, from which its estimation starts."""

    coefficients: Floats
    """As (regressor,)."""
    season: Floats
    """As (period,), beginning at the first value."""
    noise: float
    """The standard deviation of what is left."""

    @classmethod
    def of(cls, values: Floats, regressors: Floats, period: int) -> "Guess":
        """Regress the changes of `values`, which have no gaps, on the season and regressors."""
        changes = np.diff(np.column_stack([values, regressors]), axis=0)
        phase = np.arange(1, len(values)) % period
        usual = np.zeros((period, changes.shape[1]))
        np.add.at(usual, phase, changes)
        usual /= np.maximum(np.bincount(phase, minlength=period), 1)[:, None]
        target, design = np.hsplit(changes - usual[phase], [1])
        ridge = design.T @ design + np.eye(design.shape[1])
        coefficients = np.asarray(np.linalg.solve(ridge, design.T @ target[:, 0]), np.float64)
        steps = usual[:, 0] - usual[:, 1:] @ coefficients
        season = np.cumsum(steps - steps.mean())
        spare = max(len(changes) - period - design.any(axis=0).sum(), 1)
        noise = np.sqrt(np.sum((target[:, 0] - design @ coefficients) ** 2) / spare)
        return cls(coefficients, season - season.mean(), float(noise))


@dataclass(frozen=True, eq=False)
class Series:
    """A series from its first observed value to its last, centred and scaled."""

    id: str
    values: Floats
    """The target less `mean`, over `unit`, as (time,). NaN is a gap."""
    regressors: Floats
    """The standardised known covariates in the order of their names, as (time, regressor)."""
    period: int
    """The length of its season, or 1."""
    mean: float
    unit: float
    """About the size of its noise, and 0 if it has never changed."""
    regressor_means: Floats
    regressor_scales: Floats
    """Infinite for a covariate that is not used, such as one that has never changed."""
    guess: Guess
    is_positive: bool
    is_sparse: bool
    silence: int
    """The steps from its last observed value to its origin."""

    @cached_property
    def observed(self) -> int:
        """The number of its values that are not NaN."""
        return int(np.isfinite(self.values).sum())

    @property
    def unknowns(self) -> int:
        """How many parameters its mean has, beside the smoothing weights."""
        return self.period + 1 + int(np.isfinite(self.regressor_scales).sum())

    @property
    def fault(self) -> str:
        """Why it cannot be estimated, or nothing."""
        if self.observed < FEWEST_VALUES:
            return "too short"
        has_regressors = np.isfinite(self.regressor_scales).any()
        is_overfitted = has_regressors and self.unknowns > _MOST_UNKNOWNS * self.observed
        return "too few values for its covariates" if is_overfitted else ""

    @cached_property
    def digest(self) -> str:
        """A name that changes with anything that its estimate depends on."""
        digest = blake2b(
            f"{self.id} {self.period} {self.mean} {self.unit}".encode(), digest_size=12
        )
        digest.update(self.values.tobytes() + self.regressors.tobytes())
        return digest.hexdigest()

    def generator(self, seed: int, stream: int) -> np.random.Generator:
        """Return random numbers of its own, so that the other series do not sway its forecast."""
        return np.random.default_rng([seed, crc32(self.id.encode()), stream])

    def standardised(self, plan: Floats) -> Floats:
        """Put covariates, as (step, regressor), in the units of `regressors`. NaN becomes 0."""
        return np.nan_to_num((plan - self.regressor_means) / self.regressor_scales)


def series_of(history: Panel, task: Task) -> list[Series]:
    """Prepare each series of a panel. Every one must have an observed value."""
    silence = history.silence().astype(np.int64)
    history = history.tail(max(_POINTS, _SEASONS * task.seasons[0]) + silence)
    filled, _ = impute(history, Future.none(history), task.season(history.lengths))
    sparse = sparse_counts(history)
    return [_one(history, filled, row, task, bool(sparse[row])) for row in range(len(history))]


def _one(history: Panel, filled: Panel, row: int, task: Task, is_sparse: bool) -> Series:
    seen = history.offsets[row] + np.flatnonzero(np.isfinite(history.series(row)))
    span, period = slice(seen[0], seen[-1] + 1), int(task.season(len(seen)))
    values, mean = history.values[span], float(history.values[seen].mean())

    known = np.empty((len(values), len(filled.known)))
    for column, name in enumerate(sorted(filled.known)):
        known[:, column] = filled.known[name][span]
    # For a shorter series, core has already taken the covariates' effect out.
    is_used = (np.ptp(known[seen - seen[0]], axis=0) > 0) & (len(seen) >= FEWEST_FOR_REGRESSION)
    means, scales = known.mean(axis=0), np.where(is_used, known.std(axis=0), np.inf)
    regressors = (known - means) / scales

    guess = Guess.of(filled.values[span] - mean, regressors, period)
    divisor = max(guess.noise, _LEAST_UNIT * float(np.nanstd(values))) or 1.0
    is_flat = np.nanmin(values) == np.nanmax(values)
    return Series(
        id=history.ids[row],
        values=(values - mean) / divisor,
        regressors=regressors,
        period=period,
        mean=float(values[0]) if is_flat else mean,
        unit=0.0 if is_flat else divisor,
        regressor_means=means,
        regressor_scales=scales,
        guess=Guess(guess.coefficients / divisor, guess.season / divisor, guess.noise / divisor),
        is_positive=bool(np.nanmin(values) > 0),
        is_sparse=is_sparse,
        silence=int(history.offsets[row + 1] - span.stop),
    )
