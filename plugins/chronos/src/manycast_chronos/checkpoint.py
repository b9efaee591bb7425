"""Finding a checkpoint, and refusing one whose files could run code."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from manycast import InputError

Kind = Literal["chronos-2", "bolt", "timesfm"]
_KINDS: dict[str, Kind] = {
    "Chronos2Pipeline": "chronos-2",
    "ChronosBoltPipeline": "bolt",
    "timesfm2_5": "timesfm",
}
_FILES = ["config.json", "*.safetensors", "*.safetensors.index.json"]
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
    """A folder of pretrained weights, and what its model can do."""

    folder: Path
    kind: Kind
    longest_context: int
    levels: tuple[float, ...]
    """The quantiles that it was trained on."""


@cache
def find(model: str, revision: str | None) -> Checkpoint:
    """Locate a checkpoint. `model` is a folder's absolute path, or a name on Hugging Face."""
    return read(Path(model) if Path(model).is_absolute() else _downloaded(model, revision), model)


def read(folder: Path, model: str) -> Checkpoint:
    """Describe the checkpoint in `folder`. `model` is its name, for messages."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        raise InputError(f"`model`: {folder} has no readable config.json.") from None
    kind = _KINDS.get(str(config.get("chronos_pipeline_class") or config.get("model_type")))
    if kind is None:
        raise InputError(
            f"`model`: {model!r} is not a Chronos-2 or Chronos-Bolt model, nor TimesFM 2.5 in the "
            "format of transformers. Try amazon/chronos-2, amazon/chronos-bolt-small or "
            "google/timesfm-2.5-200m-transformers."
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
    settings = config if kind == "timesfm" else config["chronos_config"]
    return Checkpoint(folder, kind, settings["context_length"], tuple(settings["quantiles"]))


class _NoBar(tqdm):  # type: ignore[misc]
    def __init__(self, *args: Any, **keys: Any) -> None:
        super().__init__(*args, **keys | {"disable": True})


def _downloaded(model: str, revision: str | None) -> Path:
    """The hub's files for a model, or the cached ones if the hub cannot be reached."""
    fetch = partial(
        snapshot_download, model, revision=revision, allow_patterns=_FILES, tqdm_class=_NoBar
    )
    try:
        return Path(fetch())
    # The library turns to its cache for most failures, but passes on its HTTP client's for a proxy.
    except Exception as error:
        with suppress(OSError, ValueError):
            return Path(fetch(local_files_only=True))
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
    raise InputError(
        f"`model`: {model!r} is neither a folder nor a model that is cached or could be downloaded "
        f"({reason}). Check the name, and any proxy in HTTPS_PROXY; with no network, copy the "
        "model's files to a folder and give that."
    )
