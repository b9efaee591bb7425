"""Probabilistic, relative and weighted scores for manycast."""

from manycast import Deferred, hookimpl

_HOMES = {
    "quantiles": "crps msis",
    "density": "log_score",
    "pit": "pit_ks",
    "paths": "energy variogram",
    "relative": "skill value_wape value_wql",
}


@hookimpl
def manycast_evaluators() -> dict[str, Deferred]:
    """Announce this plugin's evaluators."""
    return {
        name: Deferred(f"{__name__}.{module}:{name.upper()}")
        for module, names in _HOMES.items()
        for name in names.split()
    }
