"""What a command has reported, and the object that `--json` makes of it."""

import dataclasses
import datetime as dt
import json
import logging
import math
import re
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import manycast
from manycast import InputError, ManycastError, ModelError
from manycast_files.console.notes import code_of

_STATUSES = "ok", "fallback", "new", "stopped"
_KINDS = {
    InputError: "input",
    ModelError: "model",
    OSError: "system",
    MemoryError: "memory",
    KeyboardInterrupt: "interrupted",
}
_KEY = re.compile(r"(\w+)(?:\.(\w+))?[^\s:]*:\s")
_OF_CORE = "options", "error", "store", "result", "stage", "notes", "files"

log = logging.getLogger("manycast")


class Facts:
    """Gathers reports. Nothing is worked out from them unless it is asked for."""

    def __init__(self) -> None:
        self._said: dict[str, Any] = {}
        self._notes: list[str] = []
        self._files: list[object] = []
        self._error: dict[str, Any] | None = None
        self._stages = [("total", time.monotonic())]

    def add(self, facts: Mapping[str, Any]) -> None:
        self._said |= facts
        self._notes += facts.get("notes", ())
        self._files += facts.get("files", ())
        if "stage" in facts:
            self._stages.append((facts["stage"], time.monotonic()))
            log.debug("Stage: %s", facts["stage"])

    def fail(self, code: str, message: str) -> None:
        """Record a failure that core did not report."""
        self._error = {"code": code, "message": message, "problems": []}

    def notes(self) -> list[dict[str, str]]:
        """Return each note once, with its code."""
        notes = dict.fromkeys([*getattr(self._result(), "notes", ()), *self._notes])
        return [{"code": code_of(note), "message": note} for note in notes]

    def summary(self, status: int, printed: str) -> dict[str, Any]:
        """Return plain data, which holds no NaN."""
        if "error" in self._said:
            self._error = _described(*self._said["error"])
        # After a failure, a run at a URL may be out of reach.
        with suppress(ManycastError, OSError):
            self._result()
        found: dict[str, Any] = {"ok": status == 0, "status": status, "error": self._error}
        found |= {"notes": self.notes(), "files": self._written(), **self._of_result()}
        found["timings"] = self._timings()
        found |= {key: one for key, one in self._said.items() if key not in (*_OF_CORE, *found)}
        if "series" in self._said:
            # A forecast in parts counts all of its series, where its run is only the sample's.
            found["series"] = dict.fromkeys(_STATUSES, 0) | self._said["series"]
        # A command that prints JSON by itself, as `schema` does, needs nothing more.
        with suppress(ValueError):
            if printed.startswith(("{", "[")):
                return dict(_plain(found | {"result": json.loads(printed), "text": ""}))
        return dict(_plain(found | {"text": printed}))

    def _result(self) -> Any:
        """The run or prediction. One from the cache is reported as a function that opens it."""
        if callable(self._said.get("result")):
            self._said["result"] = self._said.pop("result")()
        return self._said.get("result")

    def _of_result(self) -> dict[str, Any]:
        result, found = self._result(), {}
        if result is not None and isinstance(result, manycast.Run):
            found = {"leaderboard": result.leaderboard, "delivered": result.spec.delivered_name}
            if result.forecast is not None:
                from manycast_files.stamps import run_id

                found["run"] = run_id(result)
        if (series := getattr(result, "series", None)) is not None:
            # Ours gains underscores where an id column has its name.
            name = [one for one in series if str(one).lstrip("_") == "status"][-1]
            found["series"] = dict.fromkeys(_STATUSES, 0) | Counter(series[name])
        return found

    def _written(self) -> list[str]:
        store = self._said.get("store")
        of_run = (store.files() or [store.location]) if store else []
        return list(dict.fromkeys(map(str, [*of_run, *self._files])))

    def _timings(self) -> dict[str, float]:
        (_, start), *stages = self._stages
        ends = [*(at for _, at in stages[1:]), now := time.monotonic()]
        spans = {name: end - at for (name, at), end in zip(stages, ends, strict=False)}
        return {name: round(span, 3) for name, span in (spans | {"total": now - start}).items()}


def _described(error: BaseException, message: str) -> dict[str, Any]:
    """An error's code and message, and those of each problem that it lists."""
    kinds = (name for kind, name in _KINDS.items() if isinstance(error, kind))
    own = getattr(error, "code", None)
    kind = next(kinds, own if isinstance(own, str) else "failed")
    head, *listed = message.split("\n- ")
    problems = listed if re.match(r"There are [\d,]+ problems:$", head) else [message]
    coded = [{"code": _error_code(kind, one), "message": one} for one in problems]
    return {"code": coded[0]["code"], "message": message, "problems": coded}


def _error_code(kind: str, message: str) -> str:
    """The kind, then the spec's key if the message starts with one. Users' names are left out."""
    if not (found := _KEY.match(message)):
        return kind
    if found[1] not in {*manycast.Spec.model_fields, *manycast.Registry().names("section")}:
        return kind
    is_of_data = found[1] == "data" and found[2] in manycast.DataSpec.model_fields
    return ".".join([kind, *found.groups()[: 1 + is_of_data]])


def _plain(value: Any) -> Any:
    """A value as JSON can hold it. A table is a list of its rows, and a missing value is null."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if dataclasses.is_dataclass(value):
        return _plain(vars(value))
    if hasattr(value, "columns"):
        return _plain(value.astype(object).where(value.notna(), None).to_dict("records"))
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return value.isoformat() if isinstance(value, dt.date) else str(value)
