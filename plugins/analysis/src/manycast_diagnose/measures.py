"""The numbers that describe one series. A number that cannot be had is left out."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import signal, special, stats
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.stattools import acf, adfuller, kpss

from manycast import Bools, Floats, quiet
from manycast_diagnose.parts import Parts

# Syntetos, Boylan and Croston's limits, on steps per demand and on the squared variation of sizes.
RARE, VARIED = 1.32, 0.49


def demand_class(values: Floats) -> str | None:
    """Classify demand by how often it comes and how much it varies; None if it is not demand."""
    sizes = values[values > 0]
    if values.min() < 0 or not len(sizes):
        return None
    is_varied = sizes.var() / sizes.mean() ** 2 >= VARIED
    if len(values) / len(sizes) >= RARE:
        return "lumpy" if is_varied else "intermittent"
    return "erratic" if is_varied else "smooth"


def spectral_entropy(values: Floats) -> float:
    """Return the spectral entropy: near 1 for noise, and near 0 for a pure cycle or trend."""
    segment = min(len(values), max(32, len(values) // 4))
    # Without detrending each segment, so that a slow movement counts as structure.
    _, power = signal.welch(values - values.mean(), nperseg=segment, detrend=False)
    return float(stats.entropy(power) / np.log(len(power)))


def strength(part: Floats, remainder: Floats) -> float:
    """Return the strength of a trend or a season against the remainder, from 0 to 1."""
    return float(max(0, 1 - remainder.var() / (part + remainder).var()))


def season_p(values: Floats, period: int) -> float:
    """Test for a season by one-way analysis of variance, and return the p-value."""
    phases = np.arange(len(values)) % period
    means = (np.bincount(phases, values) / np.bincount(phases))[phases]
    between, within = period - 1, len(values) - period
    ratio = (means.var() / between) / ((values - means).var() / within)
    return float(special.fdtrc(between, within, ratio))


def measure(parts: Parts, seen: Bools) -> dict[str, Any]:
    """Return one series' measures by name.

    Tests of the level and remainder read only the steps `seen`, since a filled gap has no noise.
    """
    # Tests warn of p-values beyond their tables, and exact patterns divide by zero.
    with quiet(), np.errstate(all="ignore"):
        return _structure(parts) | _stationarity(parts, seen) | _remainder(parts, seen)


def _structure(parts: Parts) -> dict[str, Any]:
    values, floor = parts.values, 1e-12 * parts.values.var()
    found: dict[str, Any] = {"entropy": spectral_entropy(values)}
    for name, part in [("trend", parts.trend), *parts.seasonal.items()]:
        # In an exact pattern, a part that is absent would be rounding error over rounding error.
        is_there = part.var() > floor
        found[f"strength_{name}"] = strength(part, parts.remainder) if is_there else 0.0
        if isinstance(name, int):
            found[f"season_p_{name}"] = season_p(part + parts.remainder, name) if is_there else 1.0
    frequencies, power = signal.periodogram(values, detrend="linear")
    repeats = frequencies >= 2 / len(values)
    found["peak_period"] = float(1 / frequencies[repeats][power[repeats].argmax()])
    return found


def _stationarity(parts: Parts, seen: Bools) -> dict[str, float]:
    """Of the series less its seasons, which would otherwise use up the tests' lags."""
    adjusted, found = (parts.trend + parts.remainder)[seen], {}
    if adjusted.var() > 1e-12 * parts.values.var():
        scaled = (adjusted - adjusted.mean()) / adjusted.std()
        for name, test in {"adf_p": adfuller, "kpss_p": kpss}.items():
            with suppress(ValueError, OverflowError, np.linalg.LinAlgError):
                found[name] = float(test(scaled, result_object=False)[1])
        found["drift_p"] = float(
            stats.ttest_1samp(np.diff(scaled) / np.diff(np.flatnonzero(seen)), 0).pvalue
        )
    return found


def _remainder(parts: Parts, seen: Bools) -> dict[str, float]:
    remainder, third = parts.remainder[seen], int(seen.sum()) // 3
    if remainder.var() <= 1e-12 * parts.values.var():
        return {}
    lags = min(2 * min(parts.seasonal, default=5), len(remainder) // 5)
    early, late = remainder[:third], remainder[-third:]
    return {
        "remainder_acf1": float(acf(remainder, nlags=1)[1]),
        "ljung_box_p": float(acorr_ljungbox(remainder, lags=[lags])["lb_pvalue"].iloc[0]),
        "normality_p": float(stats.shapiro(remainder / remainder.std()).pvalue),
        "variance_p": float(stats.levene(early, late).pvalue),
        "spread_ratio": float(late.std() / early.std()),
    }
