"""sktime's forecasters as `sktime.<ClassName>`, and manycast as `ManycastForecaster`.

Importing this package and listing its models do not import sktime.
"""

from typing import TYPE_CHECKING, Any

from manycast import Deferred, hookimpl
from manycast_sktime.catalogue import MODELS

if TYPE_CHECKING:
    from manycast_sktime.forecaster import ManycastForecaster

__all__ = ["ManycastForecaster", "manycast_models"]


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's models."""
    return {
        f"sktime.{name}": Deferred(f"{__name__}.model:model_class", summary, (name,))
        for name, summary in MODELS.items()
    }


def __getattr__(name: str) -> Any:
    if name != "ManycastForecaster":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return Deferred(f"{__name__}.forecaster:{name}").load()
