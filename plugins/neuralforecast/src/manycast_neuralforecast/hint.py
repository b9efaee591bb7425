"""A hierarchical mixture network, trained on the likelihood of the leaves and of their totals.

The library's `HINT` is no network: it trains another on every node apart, and reconciles the
samples afterwards. This one follows the coherent mixture networks of Olivares and others. Given the
mixture's component, which all leaves share, the leaves are independent and normal. A total is then
a normal mixture too, with the summed means and variances, so its likelihood is exact.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from neuralforecast.models import NHITS
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from manycast import Floats, Future, InputError, Panel, Task, labels_of, suggest
from manycast_neuralforecast.generative import Batch, Draws, Generative
from manycast_neuralforecast.inputs import Inputs, Layout
from manycast_neuralforecast.sampler import Sampler

Columns = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]

_NARROWEST = 0.02
_UNIT = "unit"
# At a learning rate that suits NHITS, the embeddings would hardly move.
_EMBEDDING_GAIN = 5.0
# The weight of earlier training steps in the errors' running moments.
_MEMORY = 0.98


class MixtureNetwork(Generative, NHITS):  # type: ignore[misc]
    """NHITS gives each leaf's mean and spread, and its embedding places its components."""

    def __init__(self, levels: list[Columns], components: int, **arguments: Any) -> None:
        arguments["loss"].outputsize_multiplier = 3
        super().__init__(embedding_size=2 + components, **arguments)
        nn.init.zeros_(self.embedding.weight)
        self.levels, self.aligned = len(levels), bool(levels)
        scores = torch.special.ndtri((torch.arange(components) + 0.5) / components)
        self.places = nn.Parameter(scores)
        self.widths = nn.Parameter(torch.zeros(components))
        self.register_buffer("moments", torch.zeros(3, self.h - 1))

    def mixture(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The components' means and deviations, each as (window, horizon, component)."""
        inputs = batch.target[:, : self.input_size, None]
        window = {"insample_y": inputs, "insample_mask": torch.ones_like(inputs)}
        window |= {"futr_exog": batch.known, "hist_exog": batch.past, "stat_exog": batch.static}
        outputs = self(window)
        # NHITS adds the last value to every output, and only the mean should have it.
        spreads = softplus(outputs[..., 1:] - inputs[:, -1:] - 1)
        # With no totals, nothing could tell a series what it shares with the others.
        embedded = self.embedded(batch)[:, None] * _EMBEDDING_GAIN * self.aligned
        shared, own = (spreads * embedded[..., :2].exp()).split(1, dim=-1)
        places = self.places + embedded[..., 2:]
        means = outputs[..., :1] + shared * (places - places.mean(-1, keepdim=True))
        return means, own * self.widths.exp() + _NARROWEST

    def objective(self, batch: Batch) -> Tensor:
        """A total is that of its leaves in the batch that have a value.

        A level's weight is the root of its number of nodes. With equal weights, the network would
        mostly learn the noise of the few largest totals.
        """
        means, deviations = self.mixture(batch)
        errors = batch.target[:, self.input_size :, None] - means
        seen = batch.observed[:, self.input_size :, None]
        if self.training:
            self._track((errors * seen).detach().mean(-1) / deviations.detach().mean(-1))
        losses, weights = [_mixture_loss(errors, deviations**2, seen)], [batch.together**0.5]
        size = (batch.scale * batch.columns[_UNIT][:, None])[..., None].double() * seen
        parts = [batch.by_time(one) for one in (errors * size, (deviations * size) ** 2, size)]
        for level in range(self.levels):
            parents = batch.columns[f"level {level}"][: batch.together]
            summing = (parents.unique()[:, None] == parents).double()
            totals = (torch.einsum("ns,tshk->tnhk", summing, part) for part in parts)
            losses.append(_mixture_loss(*totals).float())
            weights.append(len(summing) ** 0.5)
        return torch.stack(losses) @ errors.new_tensor(weights) / sum(weights)

    def sample(self, batch: Batch, draws: Draws) -> Tensor:
        means, deviations = self.mixture(batch)
        scores = self._persistent(draws.shared(self.h)[None] if self.aligned else draws.own(self.h))
        # By rank, so that every component has its share of the paths.
        chosen = scores.argsort(-1).argsort(-1) * means.shape[-1] // self.paths
        chosen = chosen.expand(len(means), -1, -1)
        noise = deviations.gather(-1, chosen) * self._persistent(draws.own(self.h))
        paths = means.gather(-1, chosen) + noise
        return paths - paths.mean(-1, keepdim=True) + means.mean(-1, keepdim=True)

    def _track(self, errors: Tensor) -> None:
        """Keep the moments of the errors at neighbouring steps, given as (window, horizon)."""
        errors = errors.clamp(-5, 5)
        before, after = errors[:, :-1], errors[:, 1:]
        both = (before != 0) & (after != 0)
        moments = torch.stack([before * after, before**2, after**2]) * both
        self.moments.mul_(_MEMORY).add_(moments.sum(1))

    def _persistent(self, scores: Tensor) -> Tensor:
        """Give (window, horizon, path) draws the correlation that errors had between steps."""
        product, before, after = self.moments
        correlations = (product / (before * after).sqrt().clamp(min=1e-6)).clamp(-1, 1)
        steps = [scores[:, 0]]
        for step, correlation in enumerate(correlations, 1):
            steps.append(correlation * steps[-1] + (1 - correlation**2).sqrt() * scores[:, step])
        return torch.stack(steps, dim=1)


def _mixture_loss(errors: Tensor, variances: Tensor, seen: Tensor) -> Tensor:
    """The mean negative log likelihood where `seen` is positive. Components are the last axis."""
    variances = torch.where(seen > 0, variances, 1)
    logs = (-(errors**2 / variances + variances.log()) / 2).logsumexp(-1, keepdim=True)
    return -(logs * (seen > 0)).sum() / (seen > 0).sum().clamp(min=1)


class HINT(Sampler):
    """A mixture network trained on series and their totals, whose sample paths add up."""

    levels: Annotated[tuple[Columns, ...], Field(max_length=50)] | None = None
    """The totals to train on, as in `reconcile.levels`. By default the grand total, each id and
    categorical static column, and each leading run of id columns."""
    components: Annotated[int, Field(ge=1, le=200)] = 20
    """Components of the mixture, which have equal weights."""
    mlp_units: Annotated[list[tuple[PositiveInt, PositiveInt]], Field(min_length=1)] = Field(
        default=[(256, 256)] * 2
    )
    """The sizes of the layers in each block of NHITS."""
    batch_size: PositiveInt = 256
    """Series in a training step. With more in the data, a total is that of the ones drawn."""
    learning_rate: PositiveFloat = 1e-3
    """Adam's learning rate."""

    network_class = MixtureNetwork
    most_steps = 1000
    most_windows = 256
    options_to_report = ("levels",)

    def check(self, history: Panel, task: Task) -> None:
        columns = {*map(str, history.keys), *history.static}
        if stray := [name for level in self.levels or () for name in level if name not in columns]:
            raise InputError(
                f"`levels` names {stray[0]!r}, which is not an id or static column. List it under "
                f"`data.static`, or name another. {suggest(stray[0], columns)}"
            )
        if self.levels and not history.shared:
            raise InputError(
                "`levels` adds series up, which needs them on one calendar. Use `origin: shared`."
            )
        super().check(history, task)

    def dataset_inputs(self, layout: Layout, history: Panel, future: Future, task: Task) -> Inputs:
        inputs = super().dataset_inputs(layout, history, future, task)
        _, unit = self.units(history)
        added = {f"level {n}": _parents(history, one) for n, one in enumerate(self.levels or ())}
        return replace(inputs, static=inputs.static | added | {_UNIT: unit / unit.max()})

    def _suited(self, history: Panel, task: Task) -> dict[str, Any]:
        return {"levels": _usual_levels(history) if self.levels is None else self.levels}


def _parents(history: Panel, columns: Columns) -> Floats:
    """Number the totals of one level, and return each series' total, as (series,)."""
    labels = [[""] * len(history), *(labels_of(history, name) for name in columns)]
    return np.asarray(pd.MultiIndex.from_arrays(labels).factorize()[0], np.float64)


def _usual_levels(history: Panel) -> tuple[Columns, ...]:
    """The groupings that the columns suggest, less those that repeat another or sum nothing."""
    if not history.shared:
        return ()
    ids = tuple(map(str, history.keys))
    labelled = [*ids, *sorted(history.static.keys() & history.categories.keys())]
    distinct: dict[bytes, Columns] = {}
    for columns in [*(ids[:count] for count in range(len(ids) + 1)), *zip(labelled)]:
        parents = _parents(history, columns)
        if parents.max() + 1 < len(history):
            distinct.setdefault(parents.tobytes(), columns)
    return tuple(distinct.values())
