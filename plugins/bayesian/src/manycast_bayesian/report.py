"""What a fit tells its user: the parameters in the target's units, and whether MCMC converged."""

import json
from collections.abc import Sequence

import numpy as np
from pydantic import JsonValue

from manycast import Floats
from manycast_bayesian.posterior import Convergence, Posterior
from manycast_bayesian.series import Series

# The details are saved as JSON with the run, and read whenever it is loaded.
_MOST_LISTED = 1000
_UNITLESS = ("level_smoothing", "slope_smoothing", "local_weight", "degrees_of_freedom")


def details_of(
    estimates: Sequence[tuple[Series, Posterior]], covariates: Sequence[str]
) -> dict[str, JsonValue]:
    """Describe a fit. Series whose chains did not converge are listed first."""
    checks = [posterior.convergence for _, posterior in estimates if posterior.convergence]
    details: dict[str, JsonValue] = {"convergence": _diagnostics(checks)} if checks else {}
    ordered = sorted(estimates, key=lambda pair: not pair[1].fault)
    details["series"] = {
        ", ".join(json.loads(series.id)): _of_series(series, posterior, covariates)
        for series, posterior in ordered[:_MOST_LISTED]
    }
    return details


def _diagnostics(checks: Sequence[Convergence]) -> dict[str, JsonValue]:
    """The worst of some series' diagnostics, and their total of divergences."""
    r_hat = max(one.r_hat for one in checks)
    return {
        "converged": not any(one.fault for one in checks),
        # Chains that never moved have no R-hat.
        "r_hat": round(r_hat, 4) if np.isfinite(r_hat) else None,
        "effective_size": round(min(one.effective_size for one in checks)),
        "divergences": sum(one.divergences for one in checks),
    }


def _of_series(series: Series, posterior: Posterior, covariates: Sequence[str]) -> JsonValue:
    def medians(draws: dict[str, Floats]) -> JsonValue:
        return {name: float(f"{np.median(one):.5g}") for name, one in draws.items()}

    def intervals(draws: dict[str, Floats]) -> JsonValue:
        ends = {name: np.quantile(one, (0.05, 0.95)) for name, one in draws.items()}
        return {name: [float(f"{end:.5g}") for end in pair] for name, pair in ends.items()}

    parameters = _parameters(series, posterior.draws, covariates)
    if posterior.convergence is None:
        return {"parameters": medians(parameters)}
    found = {"parameters": medians(parameters), "intervals": intervals(parameters)}
    return found | _diagnostics([posterior.convergence])


def _parameters(
    series: Series, draws: dict[str, Floats], covariates: Sequence[str]
) -> dict[str, Floats]:
    """The draws that a user would read, in the units of the target and in steps."""
    found = {name: draws[name] for name in _UNITLESS if name in draws}
    found["scale"], span = draws["scale"] * series.unit, len(series.values) - 1
    if series.period > 1:
        found["season_smoothing"] = draws["season_smoothing"]
    if series.is_positive:
        found |= {name: draws[name] for name in ("trend_power", "error_power") if name in draws}
    if "global_slope" in draws:
        found["global_slope"] = draws["global_slope"] * series.unit
    if "width" in draws:
        found |= {"height": draws["rise"] * series.unit}
        found |= {"midpoint": draws["midpoint"] * span, "width": draws["width"] * span}
    elif "rise" in draws:
        found["global_slope"] = draws["rise"] * series.unit / span
    for column in np.flatnonzero(np.isfinite(series.regressor_scales)).tolist():
        unit = series.unit / series.regressor_scales[column]
        found[f"coefficient of {covariates[column]}"] = draws["coefficients"][:, column] * unit
    return found
