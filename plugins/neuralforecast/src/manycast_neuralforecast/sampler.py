"""The wrapper for a network that derives from `Generative`."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self
from zlib import crc32

import numpy as np
from pydantic import Field, PositiveFloat

from manycast import Future, Panel, Task
from manycast_neuralforecast.generative import NUMBER_COLUMN, SEED_COLUMNS
from manycast_neuralforecast.inputs import Inputs, Layout
from manycast_neuralforecast.loss import Likelihood, Loss
from manycast_neuralforecast.training import on_threads
from manycast_neuralforecast.wrapper import Wrapper, _Trained


class Sampler(Wrapper):
    """A model whose network has its own likelihood, and forecasts by drawing sample paths."""

    paths: Annotated[int, Field(ge=20, le=10_000)] = 200
    """Sample paths per series. The quantiles are theirs, so levels beyond 0.02 and 0.98 need
    more."""
    learning_rate: PositiveFloat = 5e-3
    """Adam's learning rate."""

    loss: ClassVar[None] = None  # type: ignore[misc]
    withheld: ClassVar[dict[str, str]] = {"loss": "this model has a likelihood of its own"}

    def chosen_loss(self, counts: bool = False) -> Loss:
        return Likelihood()

    def dataset_inputs(self, layout: Layout, history: Panel, future: Future, task: Task) -> Inputs:
        inputs = super().dataset_inputs(layout, history, future, task)
        halves = np.divmod([float(crc32(name.encode())) for name in history.ids], 2**16)
        numbers = {name: number for number, name in enumerate(layout.ids, 1)}
        added = dict(zip(SEED_COLUMNS, halves, strict=True))
        added[NUMBER_COLUMN] = np.array([numbers.get(name, 0) for name in history.ids], np.float64)
        return replace(inputs, static=inputs.static | added)

    def constructor_arguments(self, layout: Layout) -> dict[str, Any]:
        return super().constructor_arguments(layout) | {"series": layout.series}

    def _trained(self, history: Panel, layout: Layout, task: Task) -> _Trained:
        named = layout.model_copy(update={"ids": layout.ids or tuple(history.ids)})
        return super()._trained(history, named, task)

    def _suited(self, history: Panel, task: Task) -> dict[str, Any]:
        """Options that this model settles from the data, before the wrapper settles the rest."""
        return {}

    def _settled(self, history: Panel, task: Task) -> Self:
        settled = Wrapper._settled(
            self.model_copy(update=self._suited(history, task)), history, task
        )
        # The wrapper also states a `loss`, which is no option here.
        return self.model_validate({key: getattr(settled, key) for key in type(self).model_fields})

    def _try_out(self, task: Task) -> None:
        with on_threads(1, self.device):
            self._network(Layout.of(Panel.of([[0.0]]), ()), task)
