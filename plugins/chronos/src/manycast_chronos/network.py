"""Loading a checkpoint's network, and running it without disturbing the process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from manycast import contained
from manycast_chronos.checkpoint import Checkpoint


@contextmanager
def running(threads: int, device: str) -> Iterator[None]:
    """Run torch quietly on `threads`, and put back its random state afterwards."""
    import torch
    from transformers.utils.logging import set_tqdm_hook

    devices = [torch.cuda.current_device()] if device == "cuda" else []
    with contained("accelerate", "chronos", "transformers"), torch.random.fork_rng(devices):
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        hook = set_tqdm_hook(lambda bar, args, keys: bar(*args, **keys | {"disable": True}))
        try:
            yield
        except RuntimeError as error:
            # As any other error, it would be met with the fallback's forecast.
            if "DefaultCPUAllocator" in str(error) or "out of memory" in str(error):
                raise MemoryError from error
            raise
        finally:
            set_tqdm_hook(hook)
            torch.set_num_threads(before)


def load(checkpoint: Checkpoint, device: str, bfloat16: bool) -> Any:
    """Load a Chronos pipeline or a TimesFM model onto a device. Call it within `running`.

    With `bfloat16`, only the transformer's layers compute in that type. Values pass in and out in
    float32, since bfloat16's 8 bits would round the quantiles by more than a steady series moves.
    """
    import torch

    safely = {"use_safetensors": True, "trust_remote_code": False}
    if checkpoint.kind == "timesfm":
        from transformers import TimesFm2_5ModelForPrediction

        network = TimesFm2_5ModelForPrediction.from_pretrained(checkpoint.folder, **safely)
        layers = network.to(device).model.layers
    else:
        from chronos import Chronos2Pipeline, ChronosBoltPipeline

        kind = ChronosBoltPipeline if checkpoint.kind == "bolt" else Chronos2Pipeline
        network = kind.from_pretrained(checkpoint.folder, **safely)
        layers = [network.model.to(device).encoder]
    for layer in layers if bfloat16 else ():
        layer.forward = torch.autocast(device, torch.bfloat16)(layer.forward)
    return network


# One for each entry, so that a blend of `chronos` and `timesfm` does not load both at every fold.
load_once = lru_cache(maxsize=2)(load)


def has_bfloat16(device: str) -> bool:
    """Whether the device has instructions for bfloat16. Without them it is slower than float32."""
    import torch

    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
