"""The family of torch models: their shared options. Torch is imported only to fit or forecast."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from manycast import Capabilities, InputError, Panel, Task
from manycast_darts.windowed import SHORTEST, Windowed
from manycast_darts.windows import Layout
from manycast_darts.wrapper import library_contained

_FEWEST_STEPS, _MOST_STEPS = 200, 2000


class Neural(Windowed):
    """The options and capabilities that all of Darts' torch models share."""

    input_chunk_length: PositiveInt | None = None
    """The window. By default about four seasons or two horizons, and at most half of what a usual
    series has before its horizon."""
    likelihood: Literal["quantile", "gaussian", "laplace", "none"] = "quantile"
    """What it is trained to give. `none` is the mean alone, by squared error."""
    max_steps: PositiveInt | None = None
    """The most batches to train on. By default from 200 to 2,000, by the amount of data."""
    patience: NonNegativeInt = 5
    """Stop after so many checks without a gain on the latest windows, which are held out. There
    are 20 checks in `max_steps`. With 0, nothing is held out and every step is taken."""
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 0.001
    """Adam's, at the start. It falls to zero by `max_steps`."""
    weight_decay: NonNegativeFloat = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is one CUDA device if there is any, and otherwise the CPU."""

    extra: ClassVar[str] = "torch"
    packages: ClassVar[tuple[str, ...]] = ("torch", "pytorch_lightning")
    lags_option: ClassVar[str] = "input_chunk_length"
    covariates: ClassVar[tuple[str, ...]] = ("known", "past", "static")
    training: ClassVar[Literal["direct", "shifted", "stepwise"]] = "direct"
    """What it learns from a window: the horizon, the window a horizon later, or each next step."""
    effort: ClassVar[float] = float("inf")
    """For a network whose cost grows with its window: the default bound on steps times window."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            scope="global",
            slow=True,
            runtime="torch",
            quantiles=self.likelihood != "none",
            known="known" in self.covariates,
            past="past" in self.covariates,
            static="static" in self.covariates,
            missing=True,
            shortest=SHORTEST,
        )

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        if self.device == "cuda":
            with library_contained():
                self.accelerator()

    def accelerator(self) -> str:
        import torch

        if self.device != "cpu" and torch.cuda.is_available():
            return "cuda"
        if self.device == "cuda":
            raise InputError(
                "`device` is cuda, but torch finds no CUDA device. Use `auto` or `cpu`."
            )
        return "cpu"

    def arguments(self, layout: Layout) -> dict[str, Any]:
        """The library's arguments that shape the network."""
        shape = {"input_chunk_length": layout.lags, "output_chunk_length": layout.horizon}
        return self.beyond(Neural) | shape

    def samples(self) -> int:
        """How many paths to draw. With 1, the distribution is read from the network instead."""
        return 1

    def steps(self, windows: int, layout: Layout) -> int:
        most = min(_MOST_STEPS, windows // 2, self.effort / (layout.lags + layout.horizon))
        return self.max_steps or max(_FEWEST_STEPS, int(most))
