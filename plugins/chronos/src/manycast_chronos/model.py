"""Chronos-2 and Chronos-Bolt as a model."""

import sys
from pathlib import Path
from typing import Any, Literal

import numpy as np

from manycast import Capabilities, Fitted, Floats, Forecast, Future, InputError, Ints, Panel, Task
from manycast_chronos.checkpoint import read
from manycast_chronos.fine_tuning import FineTune, FineTuned
from manycast_chronos.groups import groups, has_own_plans, without_repeats
from manycast_chronos.inputs import targets, with_covariates
from manycast_chronos.network import load, running
from manycast_chronos.pretrained import Pretrained

_DEFAULT = "amazon/chronos-2"
# On 30 points it misses a flag that doubles sales.
_ENOUGH_FOR_KNOWN = 64
_CONTEXT_OF_OLDER_RUNS = 2048


class Chronos(Pretrained):
    """Pretrained Chronos-2 or Chronos-Bolt, with no training unless `fine_tune` asks for it."""

    kinds = ("chronos-2", "bolt")

    model: str = _DEFAULT
    """A name on the Hugging Face hub, or a folder relative to the spec."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` takes bfloat16, which is about three times as fast, if the device has it."""
    cross_learning: bool | Literal["auto"] = False
    """Chronos-2 reads series that end at the same time together, in groups of about 100. `auto`
    does so unless a known covariate differs between series."""
    fine_tune: FineTune | None = None
    """Train Chronos-2 further on the history: a number of steps, or `steps` and other keys."""

    def capabilities(self, task: Task) -> Capabilities:
        # Describing the default should not download it.
        is_chronos_2 = self.model == _DEFAULT or self._checkpoint().kind == "chronos-2"
        return Capabilities(
            scope="global",
            slow=True,
            runtime="torch",
            together=is_chronos_2 and bool(self.cross_learning),
            quantiles=True,
            counts=True,
            known=is_chronos_2,
            shortest_for_known=_ENOUGH_FOR_KNOWN
            if self.context >= _ENOUGH_FOR_KNOWN
            else sys.maxsize,
            past=is_chronos_2,
            categories=True,
            missing=True,
            shortest=8,
            any_horizon=True,
        )

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        for option in ("cross_learning", "fine_tune"):
            if (
                getattr(self, option) not in (None, False, "auto")
                and self._checkpoint().kind == "bolt"
            ):
                raise InputError(
                    f"`{option}` needs Chronos-2, but {self.model!r} is Chronos-Bolt. "
                    f"Remove it, or use {_DEFAULT}."
                )

    def fit(self, history: Panel, task: Task) -> Fitted:
        if self.fine_tune is None:
            return super().fit(history, task)
        # A window to train on is the horizon, and as much again to read.
        rows = np.flatnonzero(history.lengths >= 2 * task.horizon)
        if not len(rows):
            return FineTuned(self, None, task)
        # Windows are drawn by position, which should not depend on the table's order.
        history = history.take(rows[np.argsort(np.array(history.ids)[rows])])
        context = min(self.fine_tune.context, self._context())
        network = self.fine_tune.model_copy(update={"context": context}).train(
            self._checkpoint(), history, task, self._device(), self._in_bfloat16()
        )
        return FineTuned(self, network, task)

    def load(self, folder: Path, task: Task) -> Fitted:
        if self.fine_tune is None:
            return super().load(folder, task)
        if not any(folder.glob("*")):
            return FineTuned(self, None, task)
        with running(task.threads, self._device()):
            network = load(read(folder, "fine-tuned"), self._device(), self._in_bfloat16())
        return FineTuned(self, network, task)

    def forecast_with(self, network: Any, history: Panel, future: Future, task: Task) -> Forecast:
        if self.cross_learning != "auto":
            return super().forecast_with(network, history, future, task)
        together = self.capabilities(task).together and not has_own_plans(history)
        settled = self.model_copy(update={"cross_learning": together})
        return settled.forecast_with(network, history, future, task)

    def _context(self) -> int:
        most = _CONTEXT_OF_OLDER_RUNS if self._predates("context") else sys.maxsize
        return min(super()._context(), most)

    def _in_bfloat16(self) -> bool:
        return not self._predates("precision") and super()._in_bfloat16()

    def _predates(self, option: str) -> bool:
        """A run pins the option along with its checkpoint, unless it is from before that was so."""
        is_pinned = self.revision is not None or Path(self.model).is_absolute()
        return is_pinned and option not in self.model_fields_set

    def _batches(self, history: Panel) -> list[Ints]:
        return groups(history) if self.cross_learning else super()._batches(history)

    def _quantiles(self, network: Any, history: Panel, future: Future) -> Floats:
        import torch

        if self._checkpoint().kind == "bolt":
            output = network.predict(list(map(torch.from_numpy, targets(history))), future.horizon)
        else:
            inputs = with_covariates(history, future)
            if self.cross_learning:
                inputs = without_repeats(inputs, future.horizon)
            # The library must not split the batch again, since that would split a group.
            keys = {"batch_size": sys.maxsize, "cross_learning": self.cross_learning}
            output = torch.cat(network.predict(inputs, future.horizon, **keys))
        grid: Floats = output.double().numpy().transpose(0, 2, 1)
        return grid
