"""Temporal regularised matrix factorisation: the model `trmf`, and `fill` for gaps."""

from typing import TYPE_CHECKING

import lazy_loader

from manycast import Deferred, hookimpl

if TYPE_CHECKING:
    from manycast_trmf.filling import fill as fill
else:
    __getattr__ = lazy_loader.attach(__name__, submod_attrs={"filling": ["fill"]})[0]


@hookimpl
def manycast_models() -> dict[str, Deferred]:
    """Announce this plugin's model."""
    summary = "TRMF: a few autoregressive factors that all series share. It takes gaps as they are."
    return {"trmf": Deferred(f"{__name__}.model:TRMF", summary)}
