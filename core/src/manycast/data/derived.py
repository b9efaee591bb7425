"""Known covariates that plugins work out, such as holidays. Each has its own key under `data`."""

from typing import Any

from manycast.errors import InputError
from manycast.panel import Future, Panel
from manycast.registry import Registry
from manycast.spec import DataSpec


def source_options(data: DataSpec, registry: Registry) -> dict[str, Any]:
    """The keys under `data` that neither core nor such a plugin owns."""
    taken = registry.entries("covariate")
    return {key: value for key, value in (data.model_extra or {}).items() if key not in taken}


def with_derived(
    history: Panel, future: Future, data: DataSpec, registry: Registry
) -> tuple[Panel, Future]:
    taken = registry.entries("covariate")
    wanted = {key: value for key, value in (data.model_extra or {}).items() if key in taken}
    for key, value in (wanted | ({"holidays": data.holidays} if data.holidays else {})).items():
        derive = registry.get("covariate", key, f"data.{key}")
        try:
            history, future = derive(value, history, future)
        except InputError as error:
            raise InputError(f"data.{key}: {error}") from None
    return history, future
