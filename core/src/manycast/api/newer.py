"""Newer tables for a saved run: as frames, as files, or through a spec that says where they are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype

from manycast.contract.errors import InputError, pluralize, suggest
from manycast.contract.options import Options, configure
from manycast.contract.spec import DataSpec, Spec
from manycast.data.sources import LoadedSpec, open_source, read_file, table_of
from manycast.data.table import retyped
from manycast.engine.fitting import TrainedState
from manycast.engine.plan import make_plan
from manycast.registry.locations import as_path
from manycast.registry.plugins import Registry
from manycast.registry.spec_file import read_spec, read_yaml

# Of the keys under `data`: those that only say how a table is read, and those that a fit fixes.
_OF_ROWS = {"where", "exclude", "duplicates", "gaps"}
_OF_SERIES = {"id_match", "origin", "stopped_after", "successors"}
_OF_CELLS = {"dates", "date_format", "timezone", "decimal", "missing", "fill", "extrapolate"}
_READING = _OF_ROWS | _OF_SERIES | _OF_CELLS
_FITTED = "target", "known", "past", "static", "holidays", "bounds"


@dataclass(frozen=True)
class Sources:
    """Newer tables for `Run.on`, with the spec that says how to read them and where to work.

    A saved run may be a stranger's, so only the user's own spec names a source or an output.
    """

    table: object
    future: object
    loaded: LoadedSpec | None = None

    @classmethod
    def of(cls, table: object, future: object, registry: Registry) -> Sources:
        """Take tables, files, or a spec that says where they are."""
        if isinstance(table, Sources):
            return table
        table, future = (
            as_path(one) if isinstance(one, str | PathLike) else one for one in (table, future)
        )
        if not (isinstance(table, Path) and is_spec(table)):
            return cls(table, future)
        spec, folder = read_spec(table, registry)
        if future is None and spec.data.future:
            future = as_path(spec.data.future, folder)
        return cls(table, future, LoadedSpec(spec, folder, registry))

    def files(self) -> list[Path]:
        """List the files that are read, which nothing may replace."""
        own = self.loaded.inputs if self.loaded else []
        return [one for one in (self.table, self.future, *own) if isinstance(one, Path)]

    def read(self, data: DataSpec, like: pd.DataFrame, registry: Registry) -> tuple[object, object]:
        """Fetch both tables. `data` is the run's, and `like` its forecast."""
        table, future = self.table, self.future
        if (own := self.loaded) and isinstance(table, Path):
            table = table_of(open_source(own.spec.data, registry), data, own.folder)
            table = _with_ids_like(table, like, data)
            data = data.model_copy(update=own.spec.data.model_extra)
        elif isinstance(table, Path):
            table = _with_ids_like(read_file(table, data, registry, Path()), like, data)
        if isinstance(future, Path):
            future = _with_ids_like(read_file(future, data, registry, Path(), True), like, data)
        return table, future


def is_spec(path: Path) -> bool:
    """Whether a file is a spec, by its suffix. JSON may hold a spec or a table."""
    if path.suffix.lower() == ".json":
        with suppress(InputError):
            return isinstance(read_yaml(path).get("data"), dict)
    return path.suffix.lower() in (".yaml", ".yml")


def spec_for_newer(
    trained: TrainedState, own: LoadedSpec | None, keys: Mapping[str, Any], forecasts: bool
) -> Spec:
    """A run's spec, with the horizon and the ways of reading that a user now asks for.

    They come from their `own` spec and from `keys`. What only a new fit could give is refused.
    """
    spec, keys = trained.fitted_spec, dict(keys)
    given, derived = (own.spec, own.registry.entries("covariate")) if own else (None, {})
    horizon, as_of = keys.pop("horizon", None), keys.pop("as_of", None)
    if stray := sorted(keys.keys() - _READING):
        raise InputError(f"predict has no key {stray[0]!r}. {suggest(stray[0], _READING)}")
    if given:
        keys = given.data.model_dump(include=_READING, exclude_unset=True) | keys
        horizon = given.horizon if horizon is None and forecasts else horizon
    if given and forecasts:
        as_of = given.data.as_of if as_of is None else as_of
        _refuse_other(given, trained.spec, "", ("quantiles",))
        _refuse_other(given.backtest, trained.spec.backtest, "backtest.", ("gap",))
        _refuse_other(given.data, spec.data, "data.", (*_FITTED, *derived))
    asked = configure(DataSpec, spec.data.model_dump() | keys | {"as_of": as_of}, "data")
    data = asked.model_copy(update={"fill": spec.data.fill | asked.fill})
    horizon = spec.horizon if horizon is None else configure(Spec, {"horizon": horizon}).horizon
    return spec.model_copy(update={"data": data, "horizon": horizon})


def lengthened(trained: TrainedState, horizon: int, registry: Registry) -> TrainedState:
    """Return fits that reach a longer horizon, or raise `InputError` to say why they cannot."""
    nodes = make_plan(trained.fitted_spec, registry, only_delivered=True).nodes.values()
    fixed = [f"the model {one.name!r}" for one in nodes if one.capabilities.has_fixed_horizon]
    if fixed := ["the reconciler"] * bool(trained.spec.reconcile) + fixed:
        raise InputError(
            f"horizon: {fixed[0]} was fitted for {pluralize(trained.spec.horizon, 'step')}, so it "
            f"cannot forecast {horizon:,}. Ask for fewer, or run the spec again."
        )
    models, added = dict(trained.models), ((0, horizon - trained.spec.horizon), (0, 0))
    for name, saved in models.items():
        if (scale := saved.conformal_scale) is not None:
            models[name] = replace(saved, conformal_scale=np.pad(scale, added, "edge"))
    return replace(
        trained, spec=trained.spec.model_copy(update={"horizon": horizon}), models=models
    )


def _refuse_other(given: Options, own: Options, place: str, keys: Iterable[str]) -> None:
    for key in given.model_fields_set.intersection(keys):
        new, old = getattr(given, key), getattr(own, key, None)
        if isinstance(new, tuple) and isinstance(old, tuple) and key != "bounds":
            new, old = sorted(new), sorted(old)
        if new != old:
            raise InputError(
                f"{place}{key}: the run was fitted with {old!r}, not {new!r}. Write it as it was, "
                "or run the spec again."
            )


def _with_ids_like(table: pd.DataFrame, like: pd.DataFrame, data: DataSpec) -> pd.DataFrame:
    """A text file's ids as whole numbers, where the run's were."""
    for name in data.id or ():
        if name in table and is_integer_dtype(like[name]) and table[name].dtype != like[name].dtype:
            table[name] = retyped(pd.Index(table[name].astype(object)), like[name].dtype)
    return table
