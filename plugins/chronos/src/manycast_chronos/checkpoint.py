"""Finding a checkpoint and loading it, from files that hold no code."""

import json
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from manycast import InputError

_CHRONOS_2, _BOLT = "Chronos2Pipeline", "ChronosBoltPipeline"
# With these, transformers would fetch or import whatever the checkpoint names.
_NAMES_CODE = (
    "auto_map",
    "quantization_config",
    "_implementation",
    "configuration_files",
    "transformers_weights",
)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    takes_covariates: bool
    longest_context: int
    levels: tuple[float, ...]
    """The quantiles that it was trained on."""


@cache
def find(model: str, revision: str | None) -> Checkpoint:
    """`model` is a folder's absolute path, or a name on the Hugging Face hub."""
    folder = Path(model)
    if not folder.is_absolute():
        try:
            patterns = ["config.json", "*.safetensors", "*.safetensors.index.json"]
            folder = Path(snapshot_download(model, revision=revision, allow_patterns=patterns))
        except (OSError, ValueError) as error:
            raise InputError(
                f"`model`: {model!r} is neither a folder nor a model that could be downloaded "
                f"({str(error).strip().splitlines()[0]}). Check the name; with no network, copy "
                "the model's files to a folder and give that."
            ) from None
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        raise InputError(f"`model`: {folder} has no readable config.json.") from None
    kind = config.get("chronos_pipeline_class")
    if kind not in (_CHRONOS_2, _BOLT):
        raise InputError(
            f"`model`: {model!r} is not a Chronos-2 or Chronos-Bolt model. "
            "Try amazon/chronos-2 or amazon/chronos-bolt-small."
        )
    names_code = any(part in key for key in config for part in _NAMES_CODE)
    if (
        names_code
        or (folder / "adapter_config.json").exists()
        or not any(folder.glob("*.safetensors"))
    ):
        raise InputError(
            f"`model`: loading {model!r} could run code from it. Give a plain checkpoint with "
            "safetensors weights, and no adapter, quantization or custom classes."
        )
    settings = config["chronos_config"]
    return Checkpoint(
        folder, kind == _CHRONOS_2, settings["context_length"], tuple(settings["quantiles"])
    )


@lru_cache(maxsize=1)
def pipeline(checkpoint: Checkpoint, device: str) -> Any:
    import chronos
    import torch

    kind = getattr(chronos, _CHRONOS_2 if checkpoint.takes_covariates else _BOLT)
    with torch.random.fork_rng(devices=[]):
        loaded = kind.from_pretrained(
            checkpoint.folder, use_safetensors=True, trust_remote_code=False
        )
    loaded.model.to(device)
    return loaded
