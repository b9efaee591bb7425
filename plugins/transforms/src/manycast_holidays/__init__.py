"""Public holidays as known covariates for manycast."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_covariates() -> dict[str, Deferred]:
    """Announce this plugin's covariates."""
    return {"holidays": Deferred(f"{__name__}.columns:with_holidays", "Public holidays.")}
