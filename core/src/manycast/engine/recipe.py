"""A model's entry in the form that travels to another process, and the model built from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from manycast.adapt.as_known import AsKnown
from manycast.adapt.transformed import Transformed
from manycast.contracts import Model
from manycast.engine.space import with_trial
from manycast.engine.tuning import Search, Tuned
from manycast.registry import resolve
from manycast.search import Trial


@dataclass(frozen=True)
class Recipe:
    entry: Any
    options: Mapping[str, Any]
    transforms: tuple[tuple[Any, Mapping[str, Any]], ...] = ()
    as_known: Mapping[str, Recipe] = field(default_factory=dict)
    search: Search | None = None

    def build(self) -> Model:
        # Tuning is outermost, so that its trials are judged on forecast covariates too.
        return (
            Tuned(variant=self._variant, search=self.search) if self.search else self._variant({})
        )

    def _variant(self, trial: Trial) -> Model:
        model: Model = resolve(self.entry).model_validate(with_trial(self.options, trial))
        if steps := [resolve(entry).model_validate(options) for entry, options in self.transforms]:
            model = Transformed(inner=model, transforms=tuple(steps))
        if sources := {name: recipe.build() for name, recipe in self.as_known.items()}:
            model = AsKnown(inner=model, sources=sources)
        return model
