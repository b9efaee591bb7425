"""From a model's entry in the spec to the model, inside its transforms and wrappers."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import pandas as pd

from manycast.contract.errors import InputError
from manycast.contract.forecast import Future
from manycast.contract.hooks import Deferred
from manycast.contract.host import contained, quiet
from manycast.contract.models import Model, Task
from manycast.contract.options import Options, configure
from manycast.contract.panel import Floats, Panel
from manycast.contract.spec import ModelSpec, Spec
from manycast.models.adapt.transformed import Transformed
from manycast.registry.plugins import Kind, Registry, resolve
from manycast.registry.spec_file import configured


class Wrapper(Options):
    """A key of a model's entry that wraps that model. Its one pydantic field bears the key's name.

    It is pickled for the workers. An empty value asks for no wrapping.
    """

    order: ClassVar[int] = 0
    """Wrappers with a higher order lie further out. Transforms lie inside them all."""

    def prepare(self, declared: DeclaredModel) -> None:
        """Raise `InputError` if the entry cannot work, and keep what `wrap` needs from it."""

    def model_names(self) -> Sequence[str]:
        """Name the other declared models that it runs, so that they stay in a saved spec."""
        return ()

    def plugins_used(self, spec: Spec) -> Sequence[tuple[Kind, str]]:
        """List what it looks up in the registry, by kind and name, for a cache's keys."""
        return ()

    def describe_series(
        self, history: Panel, future: Future, mean: Floats, task: Task
    ) -> tuple[pd.DataFrame, Sequence[str]]:
        """Return columns to add to the run's table of series, with a row for each; and notes.

        It is asked once if any model behind the delivered forecast has it. `mean` is that forecast.
        """
        return pd.DataFrame(index=range(len(history))), ()

    @abstractmethod
    def wrap(
        self, build: Callable[[Mapping[str, Any]], Model], options: Mapping[str, Any]
    ) -> Model:
        """Return the wrapped model. `build(options)` makes the one inside, as it was declared."""


@dataclass(frozen=True)
class ModelFactory:
    """A model's entry, in the form that travels to another process."""

    entry: Any
    options: Mapping[str, Any]
    transforms: tuple[tuple[Any, Mapping[str, Any]], ...] = ()
    wrappers: tuple[Wrapper, ...] = ()
    """Innermost first."""

    def build(self) -> Model:
        return self._wrapped(self.wrappers, self.options)

    def _wrapped(self, wrappers: tuple[Wrapper, ...], options: Mapping[str, Any]) -> Model:
        if wrappers:
            return wrappers[-1].wrap(partial(self._wrapped, wrappers[:-1]), options)
        model: Model = resolve(self.entry).model_validate(options)
        steps = tuple(resolve(entry).model_validate(own) for entry, own in self.transforms)
        return Transformed(inner=model, transforms=steps) if steps else model


@dataclass(frozen=True)
class DeclaredModel:
    """One of a spec's models, by its name, with the plugins that its entry may name."""

    name: str
    spec: Spec
    registry: Registry

    @property
    def entry(self) -> ModelSpec:
        return (self.spec.models or {})[self.name]

    @property
    def place(self) -> str:
        """Where it stands in the spec, for messages."""
        return f"models.{self.name}"

    @property
    def options(self) -> dict[str, Any]:
        """The model's own options, which are the keys that neither core nor a wrapper takes."""
        taken = self.registry.names("wrapper")
        return {key: value for key, value in self.entry.options.items() if key not in taken}

    def model(self) -> Model:
        """Validate the model alone, without its transforms and wrappers."""
        use, registry = self.entry.use, self.registry
        own = registry.entry("model", use, self.place)
        keys = [*ModelSpec.model_fields, *registry.names("wrapper")]
        # A backend's first import may draw random numbers and set variables of the environment.
        is_new = isinstance(own, Deferred) and own.target.partition(":")[0] not in sys.modules
        with contained() if is_new else quiet():
            kind: type[Model] = registry.get("model", use, self.place)
            return configure(kind, self.options, self.place, keys)

    def wrappers(self) -> dict[str, Wrapper]:
        """Validate the wrappers that the entry asks for, by key and innermost first."""
        found, installed = dict[str, Wrapper](), self.registry.entries("wrapper")
        for key in self.registry.names("wrapper") & self.entry.options.keys():
            # Older saved specs hold empty keys, whose plugins need not be installed.
            if (value := self.entry.options[key]) or (value is not None and key in installed):
                kind = self.registry.get("wrapper", key, f"{self.place}.{key}")
                wrapper = configure(kind, {key: value}, self.place)
                found |= {key: wrapper} if getattr(wrapper, key) else {}
        return dict(sorted(found.items(), key=lambda pair: (pair[1].order, pair[0])))

    def factory(self) -> ModelFactory:
        """Validate the whole entry. The result's `build()` makes the model, in any process."""
        entry, place, registry = self.entry, self.place, self.registry
        model, wrappers = self.model(), self.wrappers()
        for key in ("transforms", "by", *wrappers):
            if (key in wrappers or getattr(entry, key)) and model.member_names():
                raise InputError(
                    f"{place}.{key}: an ensemble blends its members' finished forecasts of all "
                    f"series, so it cannot take `{key}`. Give that to its members."
                )
        steps = []
        for index, choice in enumerate(entry.transforms):
            configured(choice, registry, "transform", f"{place}.transforms.{index}")
            steps.append((registry.entry("transform", choice.use, place), choice.options))
        for wrapper in wrappers.values():
            wrapper.prepare(self)
        own = registry.entry("model", entry.use, place)
        return ModelFactory(own, self.options, tuple(steps), tuple(wrappers.values()))
