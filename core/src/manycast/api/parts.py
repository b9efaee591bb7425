"""Telling whether a table is too large for one process, and so is forecast in parts."""

from contextlib import AbstractContextManager

from manycast.contract.errors import InputError, pluralize
from manycast.contract.executors import Parts, Spreading, Tables
from manycast.contract.panel import Panel
from manycast.contract.spec import Spec
from manycast.data.sources import LoadedSpec
from manycast.engine.plan import make_plan
from manycast.engine.problem import check_spec
from manycast.registry.spec_file import configured

Unopened = AbstractContextManager[Parts]
_NEED_ALL_SERIES = "reconcile", "time_limit", "output"


def parts_of(loaded: LoadedSpec, fitted: Spec | None = None) -> Unopened | None:
    """Return the table's parts, or None if it is read whole. `fitted` names a run's columns."""
    spec, folder, registry = loaded
    where = spec.data.model_dump(include={"source", "path", "future"})
    executor = configured(spec.executor, registry, "executor")
    data = (fitted or spec).data.model_copy(update=where)
    return executor.parts(data, folder) if isinstance(executor, Spreading) else None


def refuse_parts(loaded: LoadedSpec | None) -> None:
    """Raise `InputError` if the spec's table is too large to read into one process."""
    if loaded and parts_of(loaded):
        raise InputError(
            f"data: {loaded.spec.data.path} is too large to read into one process. The commands "
            "run, predict, backtest and check take it in parts, as does `manycast.run_in_parts`. "
            "For anything else, give a smaller table."
        )


def checked_parts(
    parts: Unopened | None, loaded: LoadedSpec, fitted: Spec | None = None
) -> Unopened:
    """Return `parts`, after refusing anything in the spec or a run's that needs all series."""
    spec, fitted = loaded.spec, fitted or check_spec(loaded).spec
    needs = [f"`{key}`" for key in (*_NEED_ALL_SERIES, *spec.sections) if getattr(spec, key)]
    needs += ["`reconcile`"] if fitted.reconcile and not spec.reconcile else []
    if fitted.models and not fitted.preset:
        nodes = make_plan(fitted, loaded.registry, only_delivered=True).nodes.values()
        needs += [f"the model {node.name}" for node in nodes if not node.capabilities.is_apart]
    if needs:
        raise InputError(
            f"{spec.data.path} is too large for one process, so it is forecast in parts; but "
            f"{needs[0]} needs all series in one. Remove that, or allow the workers more memory."
        )
    if parts is None:
        raise InputError(f"{spec.data.path} fits in one process, so use `manycast.run`.")
    return parts


def sample_note(sample: Panel) -> str:
    """Tell the user that scores and fits come from a sample."""
    return (
        "The table is too large for one process, so scores, weights and global models come from a "
        f"sample of {pluralize(len(sample), 'series')}."
    )


def sample_of(loaded: LoadedSpec) -> Tables | None:
    """Return a sample of the spec's table if that is too large to read whole."""
    if (parts := parts_of(loaded)) is None:
        return None
    with checked_parts(parts, loaded) as table:
        return table.sample()
