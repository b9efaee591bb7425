"""What a plugin can announce. Each hook returns a mapping from a name to the thing so named.

A class may be given as it is, or as a `Deferred`, so that listing it imports nothing heavy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, Protocol

import pluggy

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from manycast.contract.datasets import Covariates, Dataset, Frames, Output, Writer
    from manycast.contract.evaluators import Evaluator
    from manycast.contract.executors import Cache, Executor
    from manycast.contract.models import Model, Preset
    from manycast.contract.parsers import Parser
    from manycast.contract.reconcilers import Reconciler
    from manycast.contract.search import Tuner
    from manycast.contract.sections import Section
    from manycast.contract.transforms import Transform

hookimpl = pluggy.HookimplMarker("manycast")
"""The decorator that marks a plugin's function as one of the hooks."""
hookspec = pluggy.HookspecMarker("manycast")


@dataclass(frozen=True)
class Deferred:
    """Something imported on first use: `target` is `module:name`, called with `args` if any."""

    target: str
    summary: str = ""
    args: tuple[Any, ...] = ()

    def load(self) -> Any:
        """Import the target, and return it."""
        found = resolve_name(self.target)
        return found(*self.args) if self.args else found


@dataclass(frozen=True)
class Command:
    """A command of `manycast`. Core reads its input, and calls `handler(bench, options)`."""

    summary: str
    handler: str
    """`module:name`, imported only when the command runs."""
    takes: Literal["spec", "run", "table", "nothing"]
    """`SPEC|TABLE` with the flags that name columns; `RUN --data TABLE|SPEC [--future TABLE]`;
    `TABLE` with those flags; or only its own arguments. For the last two, core reads nothing and
    calls `handler(options)`."""
    arguments: Callable[[ArgumentParser], object] = lambda parser: None
    """Adds its own."""
    needs_future: bool = False
    """Whether the known covariates must cover the horizon."""
    tables: tuple[str, ...] = ()
    """Its `Path` arguments that name tables to write, such as `out`. Core checks them first."""
    pages: tuple[str, ...] = ()
    """Likewise, those that name web pages to write."""


class Hooks(Protocol):
    """Every hook that a plugin may implement. The first four make up the engine."""

    # The engine

    @hookspec
    def manycast_datasets(self) -> Mapping[str, type[Dataset] | Deferred]:
        """Sources of tables, for `data.source`."""

    @hookspec
    def manycast_models(self) -> Mapping[str, type[Model] | Deferred]:
        """Models, for `use` in a model's entry."""

    @hookspec
    def manycast_evaluators(self) -> Mapping[str, Evaluator | Deferred]:
        """Scores. Each is a column of the leaderboard and, if a loss, a choice of `metric`."""

    @hookspec
    def manycast_reconcilers(self) -> Mapping[str, type[Reconciler] | Deferred]:
        """Ways to make forecasts add up, for `reconcile.use`."""

    # Modelling

    @hookspec
    def manycast_transforms(self) -> Mapping[str, type[Transform] | Deferred]:
        """Changes of the target, for `transforms` in a model's entry."""

    @hookspec
    def manycast_covariates(self) -> Mapping[str, Covariates | Deferred]:
        """Functions that add known covariates, by the key under `data` that asks for them."""

    @hookspec
    def manycast_presets(self) -> Mapping[str, Preset | Deferred]:
        """Functions that choose models from the data, for `preset`."""

    @hookspec
    def manycast_tuners(self) -> Mapping[str, Tuner | Deferred]:
        """Functions that search a space of a model's options."""

    @hookspec
    def manycast_wrappers(self) -> Mapping[str, type | Deferred]:
        """`Wrapper` classes, by the key of a model's entry that puts that model in one."""

    # Input and output

    @hookspec
    def manycast_frames(self) -> Mapping[str, Frames | Deferred]:
        """Ways between pandas and another library's tables, by the name of its top module."""

    @hookspec
    def manycast_parsers(self) -> Mapping[str, type[Parser] | Deferred]:
        """Ways to read untidy tables, dates and numbers. All are asked, in order of priority."""

    @hookspec
    def manycast_writers(self) -> Mapping[str, Writer | Deferred]:
        """Functions that write a table to a file, by the file's suffix (`.csv`)."""

    @hookspec
    def manycast_outputs(self) -> Mapping[str, type[Output] | Deferred]:
        """Places to write the forecast, for `output.use`."""

    @hookspec
    def manycast_stores(self) -> Mapping[str, type | Deferred]:
        """`Store` classes, which keep saved runs, by the scheme of their locations (`s3`)."""

    @hookspec
    def manycast_urls(self) -> Mapping[str, type | Deferred]:
        """The `Url` class that reads and writes files on other machines, named `fsspec`."""

    # Running

    @hookspec
    def manycast_executors(self) -> Mapping[str, type[Executor] | Deferred]:
        """Places to run work, for `executor`."""

    @hookspec
    def manycast_caches(self) -> Mapping[str, type[Cache] | Deferred]:
        """Places to keep finished work, for `cache.use`."""

    @hookspec
    def manycast_middleware(self) -> Mapping[str, type | Deferred]:
        """`Middleware` classes. All wrap the jobs of a run, and the first by name is outermost."""

    # Extensions

    @hookspec
    def manycast_commands(self) -> Mapping[str, Command]:
        """Commands of `manycast`."""

    @hookspec
    def manycast_consoles(self) -> Mapping[str, type | Deferred]:
        """The `Console` class that adds flags such as `--json` to every command. One is used."""

    @hookspec
    def manycast_extras(self) -> Mapping[str, Mapping[str, list[str]]]:
        """What optional plugins announce, as names by kind, under what `pip install` must be given.

        A spec that asks for one of those names while its plugin is absent is told what to install.
        """

    @hookspec
    def manycast_methods(self) -> Mapping[str, Callable[..., Any] | Deferred]:
        """Functions that become methods of a `Run`, which is their first argument."""

    @hookspec
    def manycast_run_files(self) -> Mapping[str, Callable[..., bytes] | Deferred]:
        """Functions that make a file for a run's folder, by the file's name."""

    @hookspec
    def manycast_sections(self) -> Mapping[str, type[Section[Any]] | Deferred]:
        """Keys of the spec that a plugin owns. Each adds a table to the run."""
