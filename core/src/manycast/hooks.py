"""What a plugin can announce. Each hook returns a mapping from a name to the thing so named.

A class may be given as it is, or as a `Deferred`, so that listing it imports nothing heavy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

import pluggy

if TYPE_CHECKING:
    from argparse import ArgumentParser

    import pandas as pd

    from manycast.contracts import (
        Cache,
        Covariates,
        Dataset,
        Evaluator,
        Executor,
        Model,
        Output,
        Preset,
        Transform,
    )
    from manycast.frames import Frames
    from manycast.reconciler import Reconciler
    from manycast.results import Run
    from manycast.search import Tuner
    from manycast.sections import Section

hookimpl = pluggy.HookimplMarker("manycast")
hookspec = pluggy.HookspecMarker("manycast")


@dataclass(frozen=True)
class Deferred:
    """Something imported on first use: `target` is `module:name`, called with `args` if any."""

    target: str
    summary: str = ""
    args: tuple[Any, ...] = ()

    def load(self) -> Any:
        found = resolve_name(self.target)
        return found(*self.args) if self.args else found


@dataclass(frozen=True)
class Command:
    """A command of `manycast`. Core reads its input, and calls `handler(bench, options)`."""

    summary: str
    handler: str
    """`module:name`, imported only when the command runs."""
    takes: Literal["spec", "run", "nothing"]
    """`SPEC|TABLE` with the flags that name columns; `RUN --data TABLE|SPEC [--future TABLE]`; or
    only its own arguments, and then it is `handler(options)`."""
    arguments: Callable[[ArgumentParser], object] = lambda parser: None
    """Adds its own."""
    needs_future: bool = False
    """Whether the known covariates must cover the horizon."""


class Hooks:
    @hookspec
    def manycast_datasets(self) -> Mapping[str, type[Dataset] | Deferred]:
        """Sources of tables, for `data.source`."""
        raise NotImplementedError

    @hookspec
    def manycast_models(self) -> Mapping[str, type[Model] | Deferred]:
        """Models, for `use` in a model's entry."""
        raise NotImplementedError

    @hookspec
    def manycast_transforms(self) -> Mapping[str, type[Transform] | Deferred]:
        """Changes of the target, for `transforms` in a model's entry."""
        raise NotImplementedError

    @hookspec
    def manycast_covariates(self) -> Mapping[str, Covariates | Deferred]:
        """Functions that add known covariates, by the key under `data` that asks for them."""
        raise NotImplementedError

    @hookspec
    def manycast_evaluators(self) -> Mapping[str, Evaluator | Deferred]:
        """Scores. Each is a column of the leaderboard and, if a loss, a choice of `metric`."""
        raise NotImplementedError

    @hookspec
    def manycast_reconcilers(self) -> Mapping[str, type[Reconciler] | Deferred]:
        """Ways to make forecasts add up, for `reconcile.use`."""
        raise NotImplementedError

    @hookspec
    def manycast_presets(self) -> Mapping[str, Preset | Deferred]:
        """Functions that choose models from the data, for `preset`."""
        raise NotImplementedError

    @hookspec
    def manycast_tuners(self) -> Mapping[str, Tuner | Deferred]:
        """Functions that search a model's options, for `tune.use`."""
        raise NotImplementedError

    @hookspec
    def manycast_executors(self) -> Mapping[str, type[Executor] | Deferred]:
        """Places to run work, for `executor`."""
        raise NotImplementedError

    @hookspec
    def manycast_caches(self) -> Mapping[str, type[Cache] | Deferred]:
        """Places to keep finished work, for `cache.use`."""
        raise NotImplementedError

    @hookspec
    def manycast_outputs(self) -> Mapping[str, type[Output] | Deferred]:
        """Places to write the forecast, for `output.use`."""
        raise NotImplementedError

    @hookspec
    def manycast_frames(self) -> Mapping[str, Frames | Deferred]:
        """Ways between pandas and another library's tables, by the name of its top module."""
        raise NotImplementedError

    @hookspec
    def manycast_commands(self) -> Mapping[str, Command]:
        """Commands of `manycast`."""
        raise NotImplementedError

    @hookspec
    def manycast_methods(self) -> Mapping[str, Callable[..., Any] | Deferred]:
        """Functions that become methods of a `Run`, which is their first argument."""
        raise NotImplementedError

    @hookspec
    def manycast_sections(self) -> Mapping[str, type[Section] | Deferred]:
        """What reads a key of the spec, such as `scenarios`."""
        raise NotImplementedError

    @hookspec
    def manycast_run_files(self) -> Mapping[str, Callable[[Run], bytes] | Deferred]:
        """Functions that make a file for a run's folder, by the file's name."""
        raise NotImplementedError

    @hookspec
    def manycast_writers(self) -> Mapping[str, Callable[[pd.DataFrame, Path], None] | Deferred]:
        """Functions that write a table to a file, by the file's suffix (`.csv`)."""
        raise NotImplementedError
