"""Builds each model's class: its family's behaviour, with options from the library's signature."""

import inspect
import re
from functools import cache
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, create_model
from statsforecast import models

from manycast_statsforecast.catalogue import MODELS
from manycast_statsforecast.wrapper import Wrapper

_Weight = Annotated[float, Field(gt=0, le=1)]
# A negative Box-Cox power has no finite mean.
_Power = Annotated[float, Field(ge=0, le=2)]

_BROAD_TYPES: dict[Any, Any] = {int: NonNegativeInt, int | None: NonNegativeInt | None}
# The library checks these only inside a fit, if at all. Keys are `option` or `Class.option`.
_TYPES: dict[str, Any] = {
    "alpha": _Weight,
    "alpha_d": _Weight,
    "alpha_p": _Weight,
    "bc_lower_bound": _Power,
    "bc_upper_bound": _Power,
    "calib_frac": _Weight,
    "decomposition_type": Literal["multiplicative", "additive"],
    # With "skew-normal" the library mirrors one tail and reports the location as the mean.
    "distribution": Literal["normal", "laplace", "t", "ged"],
    "error_type": Literal["A", "M"],
    "fit_method": Literal["lbfgs", "bfgs", "nm", "powell", "cg", "ncg", "newton"],
    "fourier_order": PositiveInt | None,
    "ic": Literal["aicc", "aic", "bic"],
    "ma": PositiveInt | None,
    "max_alpha": _Weight,
    "max_rounds": PositiveInt,
    "metric": Literal["smape", "mape", "mae", "mse"],
    "min_alpha": _Weight,
    "n_changepoints": Annotated[float, Field(gt=0, lt=1)] | NonNegativeInt,
    "n_samples": PositiveInt,
    "n_windows": PositiveInt,
    "nmodels": Annotated[int, Field(ge=5)],
    "p": PositiveInt,
    "phi": Annotated[float, Field(ge=0.8, le=0.98)] | None,
    "step_size": PositiveInt | None,
    "variant": Literal["adaptive", "fixed"],
    "AutoCES.model": Literal["Z", "N", "S", "P", "F"],
    "AutoTheta.model": Literal["STM", "OTM", "DSTM", "DOTM"] | None,
    "ConformalSeasonalPool.decay": NonNegativeFloat,
    "MFLES.alpha": NonNegativeFloat,
    "UCM.cycle_period_bounds": tuple[NonNegativeFloat, NonNegativeFloat] | None,
}
# The library requires these, and the task says nothing about them.
_DEFAULTS = {"alpha": 0.2, "alpha_d": 0.1, "alpha_p": 0.1}


@cache
def model_class(name: str) -> type[Wrapper]:
    """The model for one of the library's classes, under that class's name."""
    home, summary = MODELS[name]
    family: type[Wrapper] = resolve_name(f"{__package__}.{home}")
    library = getattr(models, name)
    described = _descriptions(library)
    fields: dict[str, Any] = {}
    for option, parameter in inspect.signature(library).parameters.items():
        if option in family.model_fields or option in family.withheld:
            continue
        kind = _BROAD_TYPES.get(parameter.annotation, parameter.annotation)
        kind = _TYPES.get(f"{name}.{option}", _TYPES.get(option, kind))
        required = parameter.default is parameter.empty
        default = _DEFAULTS.get(option, ...) if required else parameter.default
        fields[option] = (kind, Field(default, description=described.get(option)))
    return create_model(name, __base__=family, __doc__=summary, __module__=__name__, **fields)


def _descriptions(library: type) -> dict[str, str]:
    """The first line that the library's docstrings give each argument."""
    constructor = inspect.getattr_static(library, "__init__")
    text = f"{library.__doc__}\n{constructor.__doc__}"
    found = re.findall(r"^\s+(\w+) \(.*?\):\s+(.*\S)", text, re.MULTILINE)
    return dict(found) | {"distribution": "The distribution of the errors."}
