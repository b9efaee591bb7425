"""Fine-tuning Chronos-2 on the user's series, and keeping the weights that result."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import JsonValue, PositiveFloat, PositiveInt, model_validator

from manycast import Fitted, Forecast, Future, Options, Panel, Task
from manycast_chronos.checkpoint import Checkpoint, read
from manycast_chronos.inputs import with_covariates
from manycast_chronos.network import load, load_once, running
from manycast_chronos.pretrained import Pretrained


class FineTune(Options):
    """How to train all of Chronos-2's weights further. A plain number is `steps`."""

    steps: PositiveInt = 1000
    """How many batches of random windows it trains on."""
    learning_rate: PositiveFloat = 1e-6
    """The rate at the first step. It falls in a straight line to zero."""
    batch_size: PositiveInt = 32
    """How many series and covariates make one step."""
    context: PositiveInt = 2048
    """The longest window's history, up to the model's `context`. Memory grows with it."""

    @model_validator(mode="before")
    @classmethod
    def _from_steps(cls, value: Any) -> Any:
        return {"steps": value} if type(value) is int else value

    def train(
        self, checkpoint: Checkpoint, history: Panel, task: Task, device: str, bfloat16: bool
    ) -> Any:
        """Return a new pipeline, trained on series of at least twice the horizon's length."""
        with running(task.threads, device), TemporaryDirectory() as folder:
            load_once(checkpoint, device, bfloat16).fit(
                with_covariates(history, None),
                task.horizon,
                context_length=self.context,
                learning_rate=self.learning_rate,
                num_steps=self.steps,
                batch_size=self.batch_size,
                output_dir=folder,
                finetuned_ckpt_name="tuned",
                remove_printer_callback=True,
                disable_tqdm=True,
                seed=task.seed % 2**32,
                bf16=bfloat16,
                tf32=False,
            )
            # The pipeline that `fit` returns still has dropout on, and the trainer's autocast.
            return load(read(Path(folder, "tuned"), "fine-tuned"), device, bfloat16)


@dataclass(frozen=True)
class FineTuned(Fitted):
    """A model with weights of its own."""

    model: Pretrained
    network: Any
    """None if no series was long enough to train on. The pretrained weights are then used."""
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        if self.network is None:
            return self.model.forecast(history, future, self.task)
        return self.model.forecast_with(self.network, history, future, self.task)

    def save(self, folder: Path) -> None:
        if self.network is not None:
            with running(self.task.threads, "cpu"):
                self.network.save_pretrained(folder)

    def details(self) -> dict[str, JsonValue]:
        return {"fine_tuned": self.network is not None}
