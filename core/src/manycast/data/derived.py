"""Known covariates that plugins work out, such as holidays. Each has its own key under `data`."""

from typing import Any

from manycast.contract.errors import InputError
from manycast.contract.future import Future
from manycast.contract.panel import Panel
from manycast.contract.spec import DataSpec
from manycast.registry import Registry


def source_options(data: DataSpec, registry: Registry) -> dict[str, Any]:
    """The keys under `data` that neither core nor such a plugin owns."""
    taken = registry.entries("covariate")
    return {key: value for key, value in (data.model_extra or {}).items() if key not in taken}


def with_derived(
    history: Panel, future: Future, data: DataSpec, registry: Registry
) -> tuple[Panel, Future]:
    """Add the known covariates that plugins derive, such as holidays."""
    taken = registry.entries("covariate")
    wanted = {key: value for key, value in (data.model_extra or {}).items() if key in taken}
    for key, value in (wanted | ({"holidays": data.holidays} if data.holidays else {})).items():
        derive = registry.get("covariate", key, f"data.{key}")
        try:
            history, future = derive(value, history, future)
        except InputError as error:
            raise InputError(f"data.{key}: {error}") from None
    return history, future
