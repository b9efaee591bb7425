"""`use: pfn` and `use: quantile_network`."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from manycast import Capabilities, Fitted, Future, Model, Panel, Task, thread_limit
from manycast_neural.encoding import Encoding
from manycast_neural.fitted import FittedNetwork, Reader, State, latest
from manycast_neural.inputs import Inputs
from manycast_neural.network import ORIGIN_ARRAYS, Network
from manycast_neural.tracks import Rows, periods_of
from manycast_neural.training import BATCH, train
from manycast_tabular.counts import mostly_counts, rate_before_first_sale

_PRETRAINED = Path(__file__).with_name("weights.npz")
# The most points to train on, and the fewest and most that are read of one series.
_POINTS, _SHORTEST_READ, _LONGEST_READ = 400_000, 1_000, 60_000
# Fine-tuning is gentle, and gentler still for the origin's layers, which could learn each date by
# heart. The weights of covariates start from zero, and so have further to go.
_TUNING_RATE, _ORIGIN_PACE, _NEW_PACE = 3e-4, 0.1, 20
_RATE, _DECAY, _ORIGIN_DECAY = 4.5e-3, 2, 1
# Among more series than this, a network does not learn the units of any one.
_MOST_KEPT = 1_000
_USUAL_POINTS, _GROWTH = 30_000, 0.22
# Known covariates are learned from nothing, which takes more steps. In sparse counts they are
# lost in the noise.
_TIMES_FOR_COVARIATES, _STEPS_FOR_COVARIATES = 1.7, 100


class _NetworkModel(Model):
    """What the two models share. They differ in where the weights start, and how far they move."""

    pretrained: ClassVar[bool]
    schedule: ClassVar[tuple[int, int, int]]
    """By default: the fewest steps, the most passes over the history, and the steps for
    `_USUAL_POINTS`. They grow slowly with the points, which teach less and less."""

    steps: int | None = Field(None, ge=0, le=1_000_000)
    """How many batches of 128 origins to train on. The default grows with the history."""

    @abstractmethod
    def _trained(
        self, inputs: Inputs, reader: Reader, steps: int, rng: np.random.Generator
    ) -> Network:
        """Return the trained network. `inputs` are an example of those that `reader` gives."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            scope="global",
            quantiles=True,
            counts=True,
            known=True,
            past=True,
            static=True,
            categories=True,
            missing=True,
            any_scale=True,
            shortest=4,
            safe=True,
            reusable=True,
            most_points=5_000_000,
        )

    def fit(self, history: Panel, task: Task) -> Fitted:
        rng = np.random.default_rng(task.seed)
        wanted = max(_POINTS // len(history), _SHORTEST_READ, 10 * task.horizon)
        length = min(max(wanted, 5 * max(periods_of(task.seasons))), _LONGEST_READ)
        # The sample must not depend on the order of the series.
        rows = rng.permutation(np.argsort(history.ids, kind="stable"))
        count = _POINTS // min(length, int(history.lengths.max()))
        history = latest(history.take(rows[:count]), length)
        steps = self._usual_steps(history) if self.steps is None else self.steps
        state = State(
            pretrained=self.pretrained,
            length=length,
            encoding=Encoding.of(history, task),
            steps=steps,
            unsold_rate=rate_before_first_sale(history, task.horizon),
        )
        # Products this small gain nothing from threads, whose sums would come in another order.
        with thread_limit(1), np.errstate(all="ignore"):
            reader = Reader(state, history, Future.none(history), task)
            first = np.zeros(1, np.int64)
            network = self._trained(reader(Rows(first, first, first[None] + 1)), reader, steps, rng)
        if len(history) <= _MOST_KEPT:
            state = state.model_copy(update={"statistics": reader.covariates.statistics})
        return FittedNetwork(state, network, task)

    def _usual_steps(self, history: Panel) -> int:
        (fewest, passes, usual), points = self.schedule, history.observed.sum()
        most = usual * (points / _USUAL_POINTS) ** _GROWTH
        steps = int(max(min(passes * points / BATCH, most), fewest))
        if history.known and not mostly_counts(history):
            return max(int(_TIMES_FOR_COVARIATES * steps), _STEPS_FOR_COVARIATES)
        return steps

    def load(self, folder: Path, task: Task) -> Fitted:
        return FittedNetwork.load(folder, task)


class PriorFitted(_NetworkModel):
    """A network pretrained on generated series, and fine-tuned on yours. It needs no torch."""

    pretrained = True
    schedule = 10, 1, 250

    def _trained(
        self, inputs: Inputs, reader: Reader, steps: int, rng: np.random.Generator
    ) -> Network:
        prior = Network.load(_PRETRAINED)
        network = prior.widened(inputs)
        rates = Network(network.shapes)
        for index, (old, rate) in enumerate(zip(prior.arrays, rates.arrays, strict=True)):
            pace = _ORIGIN_PACE if index < ORIGIN_ARRAYS else 1
            rate[:] = _NEW_PACE * _TUNING_RATE * pace**0.5
            rate[tuple(map(slice, old.shape))] = _TUNING_RATE * pace
        train(network, reader, steps, rates.values, 0, rng)
        return network


class QuantileNetwork(_NetworkModel):
    """A network that learns quantiles from your series alone. It needs no torch."""

    pretrained = False
    schedule = 100, 5, 600

    def _trained(
        self, inputs: Inputs, reader: Reader, steps: int, rng: np.random.Generator
    ) -> Network:
        # Known covariates act through the steps' layers, which need more room to learn their shape.
        network = Network.new(inputs, (96, 48), (96, 64) if reader.is_driven else (48, 48), rng)
        decays = Network(network.shapes)
        for index, decay in enumerate(decays.arrays):
            decay[:] = _ORIGIN_DECAY if index < ORIGIN_ARRAYS and reader.is_driven else _DECAY
        train(network, reader, steps, _RATE, decays.values, rng, noisy=reader.is_driven)
        return network
