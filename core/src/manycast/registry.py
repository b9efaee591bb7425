"""What the installed plugins announce, looked up by kind and name."""

import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

import pluggy

from manycast import builtin
from manycast.errors import InputError, ManycastError, suggest
from manycast.hooks import Deferred, Hooks

Kind = Literal[
    "dataset",
    "model",
    "evaluator",
    "reconciler",
    "preset",
    "executor",
    "cache",
    "writer",
    "transform",
    "covariate",
    "tuner",
    "output",
    "frame",
    "command",
    "method",
    "section",
    "run_file",
]

_TRANSFORMS = "box_cox despike detrend difference log mstl scale seasonal_difference stl svd"
# Only for messages: where the names that manycast's own packages announce come from.
_HOMES: dict[tuple[Kind, str], tuple[str, ...]] = {
    ("cache", "disk"): ("adapters/cache",),
    ("covariate", "holidays"): ("plugins/holidays",),
    ("dataset", "competitions"): ("adapters/competitions",),
    ("dataset", "files"): ("adapters/files",),
    ("dataset", "sql"): ("adapters/sql",),
    ("dataset", "tsf"): ("adapters/competitions",),
    ("executor", "dask"): ("adapters/files", "adapters/dask"),
    ("frame", "polars"): ("adapters/files",),
    ("frame", "pyarrow"): ("adapters/files",),
    ("method", "explain"): ("plugins/explain",),
    ("method", "log_to_mlflow"): ("adapters/mlflow",),
    ("method", "monitor"): ("plugins/monitor",),
    ("method", "plot"): ("adapters/report",),
    ("method", "what_if"): ("plugins/scenarios",),
    ("model", "bagged_ets"): ("plugins/bootstrap",),
    ("model", "bootstrap"): ("plugins/bootstrap",),
    ("model", "catboost"): ("plugins/tabular", "plugins/catboost"),
    ("model", "chronos"): ("plugins/chronos",),
    ("model", "darts"): ("plugins/darts",),
    ("model", "forest"): ("plugins/tabular", "plugins/lightgbm"),
    ("model", "glm"): ("plugins/tabular",),
    ("model", "network"): ("plugins/tabular",),
    ("model", "neuralforecast"): ("plugins/neuralforecast",),
    ("model", "lightgbm"): ("plugins/tabular", "plugins/lightgbm"),
    ("model", "linear"): ("plugins/tabular",),
    ("model", "quantile_regression"): ("plugins/tabular",),
    ("model", "smoothing"): ("plugins/smoothing",),
    ("model", "statsforecast"): ("plugins/statsforecast",),
    ("model", "xgboost"): ("plugins/tabular", "plugins/xgboost"),
    **{("preset", name): ("plugins/auto",) for name in ("fast", "default", "best")},
    **{("transform", name): ("plugins/transforms",) for name in _TRANSFORMS.split()},
    ("output", "file"): ("adapters/files",),
    ("output", "sql"): ("adapters/sql",),
    ("reconciler", "hierarchy"): ("plugins/hierarchy",),
    ("section", "scenarios"): ("plugins/scenarios",),
    ("tuner", "optuna"): ("plugins/auto",),
    ("writer", ".csv"): ("adapters/files",),
    ("writer", ".parquet"): ("adapters/files",),
    ("writer", ".xlsx"): ("adapters/files",),
}


class Registry:
    """The built-ins, every installed plugin, and any `plugins` given as modules or objects."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self.problems: list[str] = []
        self._announced: dict[Kind, dict[str, Any]] = {}
        self._manager = pluggy.PluginManager("manycast")
        self._manager.add_hookspecs(Hooks)
        self._manager.register(builtin, "core")
        # pluggy's own loader stops at the first failed import and skips repeated names.
        for point in installed_plugins():
            try:
                self._register(point.load(), point.value)
            except Exception as error:
                self._report(point.value, error)
        self._installed = {name for name, _ in self._manager.list_name_plugin()}
        self._owners: dict[Kind, dict[str, str]] = {}
        self._given = tuple(plugins)
        for plugin in self._given:
            if not self._manager.is_registered(plugin):
                self._register(plugin, getattr(plugin, "__name__", None) or repr(plugin))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process finds the installed plugins for itself."""
        return Registry, (self._given,)

    def is_installed(self, kind: Kind, name: str) -> bool:
        """Whether it comes from core or an installed plugin, and not from `plugins`."""
        return name in self.entries(kind) and self._owners[kind][name] in self._installed

    def entries(self, kind: Kind) -> dict[str, Any]:
        """Everything of one kind by name, not yet imported."""
        if kind not in self._announced:
            self._announced[kind] = self._collect(kind)
        return self._announced[kind]

    def entry(self, kind: Kind, name: str, place: str) -> Any:
        """One entry, not yet imported. `place` is where the user named it."""
        entries = self.entries(kind)
        if name in entries:
            return entries[name]
        family = name.partition(".")[0] or name
        installed = any(other.partition(".")[0] == family for other in entries)
        if (kind, family) in _HOMES and not installed:
            folders = " ".join(f"./{folder}" for folder in _HOMES[kind, family])
            way_out = f"Install its plugin from manycast's checkout: pip install {folders}"
        elif not entries:
            way_out = f"No installed plugin provides any {kind}."
        else:
            absent = [home for home_kind, home in _HOMES if home_kind == kind and "." not in home]
            known = [home for home in absent if not any(e.startswith(home) for e in entries)]
            way_out = suggest(name, [*entries, *known])
        raise InputError("\n".join([f"{place}: no {kind} {name!r}. {way_out}", *self.problems]))

    def get(self, kind: Kind, name: str, place: str) -> Any:
        """One entry, imported."""
        entry = self.entry(kind, name, place)
        try:
            return resolve(entry)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        except (ImportError, OSError) as error:
            raise ManycastError(
                f"{place}: {name!r} is installed but cannot be imported: {error}"
            ) from error

    def _register(self, plugin: object, name: str) -> None:
        try:
            self._manager.register(plugin, name)
            self._manager.check_pending()
        except pluggy.PluginValidationError:
            self._manager.unregister(name=name)
            raise

    def _report(self, plugin: str, error: Exception) -> None:
        self.problems.append(
            f"The plugin {plugin} is broken and was skipped: {type(error).__name__}: {error}"
        )

    def _collect(self, kind: Kind) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        owners = self._owners[kind] = {}
        for hook in getattr(self._manager.hook, f"manycast_{kind}s").get_hookimpls():
            try:
                announced = dict(hook.function())
            except Exception as error:
                self._report(hook.plugin_name, error)
                continue
            if clash := sorted(announced.keys() & entries.keys()):
                raise ManycastError(
                    f"The plugins {owners[clash[0]]} and {hook.plugin_name} both announce the "
                    f"{kind} {clash[0]!r}. Uninstall one of them."
                )
            entries |= announced
            owners |= dict.fromkeys(announced, hook.plugin_name)
        return entries


def installed_plugins() -> list[EntryPoint]:
    folders = (folder or "." for folder in sys.path)
    return _plugins_in(
        tuple((one, os.stat(one).st_mtime_ns) for one in folders if os.path.exists(one))
    )


@lru_cache(maxsize=1)
def _plugins_in(folders: object) -> list[EntryPoint]:
    """Searching every package takes longer than a small run, so it waits for a folder to change."""
    return sorted(entry_points(group="manycast"), key=lambda point: point.value)


def resolve(entry: Any) -> Any:
    return entry.load() if isinstance(entry, Deferred) else entry


def summary(entry: Any) -> str:
    text = entry.summary if isinstance(entry, Deferred) else entry.__doc__ or ""
    return text.strip().partition("\n")[0]
