"""Transforms for any manycast model: logs, differences, seasonal adjustment and more."""

from manycast import Deferred, hookimpl

_TRANSFORMS = {
    "log": ("power:Log", "The logarithm, so that effects and errors are proportional."),
    "box_cox": ("power:BoxCox", "A power between the logarithm and no change."),
    "difference": ("differences:Difference", "The change from one step to the next."),
    "seasonal_difference": ("differences:SeasonalDifference", "The change over one season."),
    "detrend": ("trend:Detrend", "Takes out a straight line, and continues it, damped or not."),
    "stl": ("seasonal:Stl", "Takes out one season by STL, and repeats its last cycle."),
    "mstl": ("seasonal:Mstl", "Takes out several seasons, and repeats their last cycles."),
    "scale": ("scale:Scale", "Brings every series to a like size."),
    "despike": ("spikes:Despike", "Replaces isolated spikes that nothing explains."),
    "svd": ("svd:Svd", "Keeps what a group's series have in common."),
}


@hookimpl
def manycast_transforms() -> dict[str, Deferred]:
    """Announce this plugin's transforms."""
    return {
        name: Deferred(f"{__name__}.{target}", summary)
        for name, (target, summary) in _TRANSFORMS.items()
    }


@hookimpl
def manycast_wrappers() -> dict[str, Deferred]:
    """Announce the key `as_known` of a model's entry."""
    summary = "Forecasts past covariates, and uses them as known ones."
    return {"as_known": Deferred(f"{__name__}.as_known:AsKnownKey", summary)}
