"""Reading a spec from YAML, and validating the plugins that it chooses."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

from manycast.contract.errors import InputError
from manycast.contract.options import Options, configure
from manycast.contract.spec import Choice, Spec
from manycast.registry.locations import as_path
from manycast.registry.plugins import Kind, Registry

# Left free to choose, the library reads Windows-1252 as Czech, and UTF-8's € as Windows-1252.
_LIKELIEST_FIRST = ["utf_8", "utf_16", "cp1252"]
# Tables have more symbols than prose, which its default threshold takes for garbling.
_MOST_SYMBOLS = 0.5

SpecLike = Spec | Mapping[str, Any] | str | PathLike[str]

LARGEST_FILE, DEEPEST, MOST_VALUES = 256 * 1024, 24, 100_000


def read_spec(spec: SpecLike, registry: Registry) -> tuple[Spec, Path]:
    """The spec, and the folder that its paths are relative to."""
    if isinstance(spec, Spec):
        if ":/" not in repr(spec):
            return spec, Path()
        spec = spec.model_dump(exclude_unset=True)
    if isinstance(spec, Mapping):
        _refuse_vast(spec, "The spec")
        return parse_spec(spec, registry), Path()
    return parse_spec(read_yaml(path := as_path(spec)), registry), path.parent


def parse_spec(content: Mapping[str, Any], registry: Registry) -> Spec:
    """Validate a spec's keys. Those that neither core nor a plugin owns are refused."""
    keys = [*Spec.model_fields, *registry.names("section")]
    configure(Options, {key: one for key, one in content.items() if key not in keys}, "", keys)
    # One slash, since a `Path` drops the second.
    if ":/" in repr(content) and "fsspec" in registry.entries("url"):
        content = registry.get("url", "fsspec", "A URL").in_spec(content)
    return configure(Spec, content)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a spec's file as YAML 1.2, and refuse one that is past the limits on size."""
    try:
        with path.open("rb") as file:
            raw = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read the spec {path}: {error.strerror}.") from None
    if len(raw) > LARGEST_FILE:
        raise InputError(f"{path} is over {LARGEST_FILE // 1024} KiB, the limit for a spec.")
    try:
        text = raw.decode(encoding_of(raw) or "utf_8")
        _refuse_expanding(text, path)
        content = YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.{hint}") from None
    except InputError:
        raise
    except (YAMLError, ValueError) as error:
        raise InputError(f"{path} is not YAML text in UTF-8: {str(error)[:200]}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a spec: it should hold keys such as `data` and `horizon`.")
    _refuse_vast(content, str(path))
    return content


def _refuse_expanding(text: str, path: Path) -> None:
    """Count what aliases stand for before anything is built, since merging copies it."""
    sizes, open_nodes, count = dict[str, int](), list[tuple[str, int]](), 0
    for event in YAML(typ="safe", pure=True).parse(text):
        count += sizes.get(event.anchor, 1) if isinstance(event, AliasEvent) else 1
        if isinstance(event, CollectionStartEvent):
            open_nodes.append((event.anchor, count))
        elif isinstance(event, CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = count - start
        _within_limits(count, len(open_nodes), str(path))


def _refuse_vast(content: object, name: str) -> None:
    layer, count = [content], 0
    for depth in range(DEEPEST + 2):
        nested = [one for one in layer if isinstance(one, Mapping | list | tuple)]
        count += sum(map(len, nested))
        _within_limits(count, depth + 1 if nested else 0, name)
        layer = [
            part for one in nested for part in (one.values() if isinstance(one, Mapping) else one)
        ]


def _within_limits(count: int, depth: int, name: str) -> None:
    if depth > DEEPEST:
        raise InputError(f"{name} is nested over {DEEPEST} deep, which is the limit.")
    if count > MOST_VALUES:
        raise InputError(f"{name} holds over {MOST_VALUES:,} values, which is the limit.")


def encoding_of(content: bytes) -> str | None:
    """UTF-8, UTF-16 or Windows-1252; or None."""
    matches = from_bytes(content, threshold=_MOST_SYMBOLS, cp_isolation=_LIKELIEST_FIRST)
    return min((match.encoding for match in matches), key=_LIKELIEST_FIRST.index, default=None)


def configured(choice: Choice, registry: Registry, kind: Kind, place: str = "") -> Any:
    """Look up the plugin that a choice names, and validate its options.

    `place` is where the choice stands in the spec, if that is not under the key `kind`.
    """
    own = registry.get(kind, choice.use, place or kind)
    return configure(own, choice.options, place or kind, type(choice).model_fields)
