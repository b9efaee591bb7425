"""The one wrapper, and what fitting it returns."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from neuralforecast.losses.pytorch import MAE
from pydantic import JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from manycast import (
    Bools,
    Capabilities,
    Fitted,
    Floats,
    Forecast,
    Future,
    InputError,
    Model,
    Panel,
    Task,
)
from manycast_neuralforecast import sizing
from manycast_neuralforecast.criteria import criterion
from manycast_neuralforecast.inputs import Inputs, Layout, extended, target_units
from manycast_neuralforecast.loss import Loss
from manycast_neuralforecast.network import Network, new_network
from manycast_neuralforecast.training import accelerator, on_threads, train, trainer_arguments
from manycast_neuralforecast.widening import can_memorise, widening

_PATIENCE, _CHECKS = 4, 15
_OURS = {"device", "loss", "seasonal_inputs", "early_stop_patience_steps"}


class Wrapper(Model):
    """A model that NeuralForecast trains. Each concrete class bears the name of its network."""

    loss: Loss | None = None
    """`quantile`, `normal`, `student_t`, `negative_binomial`, `poisson`, `tweedie`, `mse`, `mae`
    or `huber`; or `{use: NAME, ...}`. By default it is chosen from the model and the data."""
    input_size: PositiveInt | None = None
    """Steps in the input window. By default three horizons or a few seasons, if they fit."""
    max_steps: PositiveInt | None = None
    """The most training steps. By default they grow with the data."""
    early_stop_patience_steps: PositiveInt | Literal[-1] | None = None
    """Checks without improvement that end the steady stage; -1 for no early stopping. By default
    4, where there is enough data to judge by."""
    val_check_steps: PositiveInt | None = None
    """Training steps between checks. By default a fifteenth of `max_steps`."""
    num_lr_decays: NonNegativeInt = 0
    """Halve the learning rate so many times. With 0 it is steady, then falls to zero."""
    batch_size: PositiveInt = 32
    """Series that a training step draws its windows from."""
    windows_batch_size: PositiveInt | None = None
    """Windows in a training step. By default it depends on the model and the data."""
    scaler_type: Literal["standard", "robust", "minmax", "identity"] = "standard"
    """How the target is scaled in each window. With `identity` it is standardised by series."""
    gradient_clip_val: PositiveFloat | None = 1.0
    """The largest norm of a gradient."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is CUDA where torch finds it, and otherwise the CPU."""

    network_class: ClassVar[Any]
    """A subclass of the library's `BaseModel`. It is given the options as arguments."""
    most_steps: ClassVar[int]
    most_windows: ClassVar[int]
    options_to_report: ClassVar[tuple[str, ...]] = ()
    """Further options that a fit's details show, as they were settled from the data."""

    @model_validator(mode="after")
    def _refuse_unfit_loss(self) -> Self:
        if self.loss and self._name == "DeepNPTS" and not self.loss.is_point:
            raise ValueError("DeepNPTS gives points alone: use the loss `mse`, `mae` or `huber`.")
        if self.loss and self._recurrent and self.loss.use == "quantile":
            raise ValueError(
                "a model that feeds on its own forecasts gives one value for every level of the "
                "loss `quantile`. Use a distribution, such as `student_t`."
            )
        return self

    @property
    def _name(self) -> str:
        return type(self).__name__

    @property
    def _recurrent(self) -> bool:
        return bool(getattr(self, "recurrent", self.network_class.RECURRENT))

    def chosen_loss(self, counts: bool = False) -> Loss:
        if self.loss:
            return self.loss
        if self._name == "DeepNPTS":
            return Loss(use="mse")
        if counts:
            return Loss(use="negative_binomial")
        return Loss(use="student_t" if self._recurrent else "quantile")

    def capabilities(self, task: Task) -> Capabilities:
        library, loss = self.network_class, self.chosen_loss()
        return Capabilities(
            scope="joint" if library.MULTIVARIATE else "global",
            slow=True,
            runtime="torch",
            quantiles=loss.has_quantiles,
            counts=loss.is_for_counts,
            known=library.EXOGENOUS_FUTR,
            past=library.EXOGENOUS_HIST,
            static=library.EXOGENOUS_STAT,
            categories=library.EXOGENOUS_CAT,
            missing=True,
            shortest=sizing.SHORTEST,
        )

    def check(self, history: Panel, task: Task) -> None:
        accelerator(self.device)
        if self.loss and self.loss.is_non_negative:
            if len(negative := np.flatnonzero(_negative(history))):
                raise InputError(
                    f"the loss `{self.loss.use}` cannot take negative values, and "
                    f"{history.name(negative[0])} has some. Use `quantile` or `student_t`."
                )
            if history.known and not self.network_class.EXOGENOUS_FUTR:
                raise InputError(
                    f"{self._name} forecasts what a regression on the known covariates leaves, "
                    f"which the loss `{self.loss.use}` cannot take. Use `quantile`, or a model "
                    "that takes covariates, such as NHITS."
                )
        if self.input_size and self.input_size >= (longest := history.lengths.max()):
            raise InputError(
                f"`input_size` is {self.input_size}, but the longest series has {longest} points. "
                "Lower it, or leave it out."
            )
        self._settled(history, task)._refuse_unlearnable_steps(history, task)
        # The library meets clashing options with an exception of any type, some only when run.
        try:
            self._settled(history, task)._try_out(task)
        except MemoryError:
            raise
        except Exception as error:
            reason = str(error).partition("\n")[0] or type(error).__name__
            raise InputError(f"{self._name} cannot work with these options: {reason}") from None

    def fit(self, history: Panel, task: Task) -> Fitted:
        settled = self._settled(history, task)
        settled._refuse_unlearnable_steps(history, task)
        history = sizing.recent(history, task, settled._window)
        if settled.chosen_loss().is_non_negative and not self.network_class.MULTIVARIATE:
            history = history.take(np.flatnonzero(~_negative(history)))
        layout = Layout.of(history, settled._lags(task))
        trained, loss = settled._trained(history, layout, task), settled.chosen_loss()
        joint = self.network_class.MULTIVARIATE
        drawn = trained.steps * trained.network.windows_batch_size
        # A joint network has only as many windows as steps, however many points there are.
        if not loss.has_quantiles or not (joint or can_memorise(history, drawn)):
            return trained
        factor = widening(
            history,
            task.horizon,
            loss,
            joint,
            lambda part: settled._trained(part, layout, task).outputs,
        )
        return replace(trained, widening=factor)

    def _trained(self, history: Panel, layout: Layout, task: Task) -> _Trained:
        no_steps = Future(0, dict.fromkeys(history.known, np.empty((len(history), 0))))
        inputs = self.dataset_inputs(layout, history, no_steps, task)
        with on_threads(task.threads, self.device):
            network = self._network(layout, task)
            patience, held_out = self.early_stop_patience_steps, 0
            if patience != -1:
                held_out = sizing.held_out(history, task, network.input_size, bool(patience))
            dataset = inputs.for_training(network.input_size, task.horizon)
            steps = train(network, dataset, held_out, patience or _PATIENCE)
        return _Trained(self, layout, network, task, steps)

    def _refuse_unlearnable_steps(self, history: Panel, task: Task) -> None:
        """Each step has outputs of its own, which stay random if no window reaches it."""
        lengths = extended(
            history.lengths, task.season(history.lengths), self._window, task.horizon
        )
        reach = int(lengths.max()) - self._window
        if reach < task.horizon and not self._recurrent:
            raise InputError(
                f"the longest series has {history.lengths.max()} points, which can teach "
                f"{self._name} only {reach} of the horizon's {task.horizon} steps. Shorten the "
                "horizon, or choose a statistical model."
            )

    def load(self, folder: Path, task: Task) -> Fitted:
        saved = json.loads((folder / "network.json").read_bytes())
        # Saved options pass the same validation as a spec's, so they can name nothing more.
        settled = self.model_validate(saved["options"] | {"device": self.device})
        layout = Layout.model_validate(saved["layout"])
        with (
            on_threads(task.threads, self.device),
            np.load(folder / "weights.npz", allow_pickle=False) as weights,
        ):
            network = settled._network(layout, task)
            network.load_state_dict({name: torch.from_numpy(weights[name]) for name in weights})
        return _Trained(settled, layout, network, task, saved["steps"], saved.get("widening", 1.0))

    def units(self, history: Panel) -> tuple[Floats, Floats]:
        """What to subtract from each series, and divide it by, before the library sees it."""
        loss = self.chosen_loss()
        centre, unit = target_units(history, self.scaler_type != "identity")
        return (
            np.zeros_like(centre) if loss.is_non_negative else centre,
            np.ones_like(unit) if loss.is_for_counts else unit,
        )

    def dataset_inputs(self, layout: Layout, history: Panel, future: Future, task: Task) -> Inputs:
        """The columns that the network's windows are cut from. A subclass may add some."""
        return Inputs.of(layout, history, future, task, self.units(history))

    def constructor_arguments(self, layout: Layout) -> dict[str, Any]:
        """The options that the network's constructor is given. A subclass may change them."""
        return self.model_dump(exclude=_OURS)

    @property
    def _window(self) -> int:
        return self.input_size or 1

    def _lags(self, task: Task) -> tuple[tuple[int, int], ...]:
        wanted = getattr(self, "seasonal_inputs", False)
        return sizing.seasonal_lags(task, self._window) if wanted else ()

    def _settled(self, history: Panel, task: Task) -> Self:
        """A copy in which every default that depends on the data is stated."""
        counts = sizing.mostly_counts(history)
        window = self.input_size or sizing.input_size(history, task, counts)
        if self._name == "TimeMixer" and not self.input_size:
            # It halves the window, and miscounts an odd one.
            window += window % 2
        # A joint model's window holds every series.
        joint = self.network_class.MULTIVARIATE
        windows = sizing.windows(history, window, self.most_windows)
        windows = self.windows_batch_size or max(windows // (len(history) if joint else 1), 8)
        steps = sizing.joint_steps(history, windows) if joint else sizing.steps(history)
        steps = self.max_steps or min(steps, self.most_steps)
        chosen: dict[str, Any] = {
            "loss": self.chosen_loss(counts),
            "input_size": window,
            "max_steps": steps,
            "val_check_steps": self.val_check_steps or max(steps // _CHECKS, 1),
            "windows_batch_size": windows,
        }
        if getattr(self, "h_train", 1) is None:
            chosen["h_train"] = task.horizon
        suited = _to_suit(self._name, window, task.horizon)
        chosen |= {key: suited[key] for key in suited.keys() - self.model_fields_set}
        return self.model_copy(update=chosen)

    def _network(self, layout: Layout, task: Task) -> Network:
        loss = self.chosen_loss()
        arguments = self.constructor_arguments(layout) | trainer_arguments(self.device)
        arguments |= {
            "h": task.horizon,
            "loss": criterion(loss),
            # A step's likelihood means little once forecasts have been fed back.
            "valid_loss": MAE() if self._recurrent or self._name == "DeepNPTS" else None,
            "random_seed": task.seed % 2**32,
            "valid_batch_size": 512,
            "inference_windows_batch_size": 128,
        }
        if self.network_class.MULTIVARIATE:
            arguments["n_series"] = layout.series
        return new_network(self.network_class, layout, arguments)

    def _try_out(self, task: Task) -> None:
        """Build the network, and pass two windows through it."""
        if self._name == "TimeXer" and self._window % self.model_dump()["patch_len"]:
            raise ValueError(f"`patch_len` must divide `input_size`, which is {self._window}")
        layout = Layout.of(Panel.of([[0.0], [0.0]]), self._lags(task))
        with on_threads(1, self.device), torch.no_grad():
            network = self._network(layout, task).eval()
            target = torch.randn(2, network.input_size, network.n_series)
            steps = network.input_size + (0 if self._recurrent else task.horizon)
            known = torch.zeros(2, steps, len(layout.seasonal))
            window = {"insample_y": target, "insample_mask": torch.ones_like(target)}
            network(window | {"futr_exog": known, "hist_exog": None, "stat_exog": None})


@dataclass(frozen=True)
class _Trained(Fitted):
    model: Wrapper
    layout: Layout
    network: Network
    task: Task
    steps: int
    widening: float = 1.0

    def outputs(self, history: Panel, future: Future) -> tuple[Floats, Floats, Floats]:
        """The network's own, as (series, horizon, output); then each series' centre and unit."""
        network, horizon = self.network, self.task.horizon
        units = self.model.units(history)
        inputs = self.model.dataset_inputs(self.layout, history, future, self.task)
        network.set_test_size(horizon)
        if type(self.model).__name__ == "TimesNet":
            # It picks periods for a whole batch, which would tie each series to the others.
            network.inference_windows_batch_size = 1
        with on_threads(self.task.threads, self.model.device):
            outputs = network.predict(inputs.for_forecast(network.input_size, horizon))
        return outputs.astype(np.float64).reshape(len(history), horizon, -1), *units

    def predict(self, history: Panel, future: Future) -> Forecast:
        loss, levels = self.model.chosen_loss(), self.task.quantiles
        forecast = loss.forecast(*self.outputs(history, future), levels, history, self.widening)
        if not loss.is_non_negative:
            return forecast
        negative = _negative(history)
        reason = f"negative values, which the loss `{loss.use}` cannot take"
        return replace(
            forecast,
            mean=np.where(negative[:, None], np.nan, forecast.mean),
            failures=dict.fromkeys(np.flatnonzero(negative).tolist(), reason),
        )

    def save(self, folder: Path) -> None:
        saved = {
            "options": self.model.model_dump(mode="json"),
            "layout": self.layout.model_dump(mode="json"),
            "steps": self.steps,
            "widening": self.widening,
        }
        (folder / "network.json").write_text(json.dumps(saved))
        weights = {name: part.cpu().numpy() for name, part in self.network.state_dict().items()}
        np.savez(folder / "weights.npz", **weights)

    def details(self) -> dict[str, JsonValue]:
        loss = self.model.chosen_loss().use
        settled = self.model.model_dump(mode="json", include={*self.model.options_to_report})
        return {"loss": loss, "input_size": self.model.input_size, "steps": self.steps, **settled}


def _negative(history: Panel) -> Bools:
    return history.reduce(np.fmin, history.values) < 0


def _to_suit(name: str, window: int, horizon: int) -> dict[str, Any]:
    """Options whose usual value would not fit this window or horizon."""
    if name in ("NBEATS", "NBEATSx") and horizon == 1:
        return {"stack_types": ["identity"] * 3}
    if name == "Autoformer" and window < 12:
        return {"factor": 1}
    if name == "TimesNet":
        return {"top_k": min(3, (window + horizon) // 2)}
    if name == "TimeXer":
        # It drops the newest points that do not fill a patch.
        return {"patch_len": max(size for size in range(1, 17) if window % size == 0)}
    return {}
