"""TimesFM 2.5 as a model, through its port in transformers."""

from typing import Any

from manycast import Capabilities, Floats, Future, Panel, Task
from manycast_chronos.inputs import targets
from manycast_chronos.pretrained import Pretrained


class TimesFM(Pretrained):
    """Pretrained TimesFM 2.5, with no training."""

    kinds = ("timesfm",)

    model: str = "google/timesfm-2.5-200m-transformers"
    """A name on the Hugging Face hub, or a folder relative to the spec."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            scope="global",
            slow=True,
            runtime="torch",
            quantiles=True,
            counts=True,
            shortest=8,
            any_horizon=True,
        )

    def _quantiles(self, network: Any, history: Panel, future: Future) -> Floats:
        import torch

        patch = network.config.patch_length
        width = -(-int(history.lengths.max()) // patch) * patch
        values = torch.tensor(Panel.of(targets(history)).last(width)).float().to(network.device)
        with torch.no_grad():
            grid = _decoded(network, values, future.horizon)
            if network.config.force_flip_invariance:
                grid = (grid - _decoded(network, -values, future.horizon).flip(-1)) / 2
        result: Floats = grid.cpu().double().numpy()
        return result


def _decoded(network: Any, values: Any, horizon: int) -> Any:
    """Predict (series, horizon, level) from (series, whole patches) with NaN on the left.

    The port's own `forward` stops at 128 steps. Here the median is fed back to go further, and the
    quantiles keep their distances from it as the first pass gave them, which reach 1,024 steps.
    """
    import torch

    config, medians = network.config, list[Any]()
    for _ in range(-(-horizon // config.horizon_length)):
        recent = torch.cat([values, *medians], 1)[:, -config.context_length :]
        state = network.model(recent.nan_to_num(), recent.isnan().long())
        if not medians:
            spread = _projected(network.output_projection_quantiles, state, config)
        point = _projected(network.output_projection_point, state, config)
        medians.append(point[..., config.decode_index])
    # The first column is a mean, and not a quantile.
    distances = spread[..., 1:] - spread[..., config.decode_index, None]
    steps = torch.arange(horizon).clamp(max=distances.shape[1] - 1)
    return torch.cat(medians, 1)[:, :horizon, None] + distances[:, steps]


def _projected(head: Any, state: Any, config: Any) -> Any:
    """Apply an output head to the last patch, giving (series, step, 1 + level)."""
    output = head(state.last_hidden_state[:, -1])
    output = output * state.context_sigma[:, -1:] + state.context_mu[:, -1:]
    return output.unflatten(1, (-1, 1 + len(config.quantiles)))
