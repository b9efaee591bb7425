"""The text of a `.tsf` file: `@` headers, then a line of `attribute:...:values` per series."""

import codecs
import datetime as dt
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from manycast import Floats, InputError

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 7 * 86_400}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_NAMED = {f"{unit}ly": f"1_{unit}" for unit in (*_SECONDS, *_MONTHS) if unit != "day"}
_NAMED |= {"daily": "1_day", "half_hourly": "30_minutes"}


@dataclass(frozen=True)
class Step:
    """The time between two values: so many seconds, or so many months."""

    seconds: int = 0
    months: int = 0


@dataclass(frozen=True)
class Series:
    """One series of a .tsf file, with the number of its line."""

    line: int
    attributes: dict[str, Any]
    values: Floats


@dataclass
class Content:
    """The attributes, frequency and series of a .tsf file."""

    attributes: dict[str, str] = field(default_factory=dict)
    """Each one's type: string, numeric or date."""
    step: Step | None = None
    series: list[Series] = field(default_factory=list)


def parse(path: Path) -> Content:
    """Parse a .tsf file, naming the line of any mistake."""
    content, in_data = Content(), False
    for number, line in _lines(path):
        try:
            if in_data:
                content.series.append(_series(number, line, content.attributes))
            elif not (in_data := line.lower() == "@data"):
                _header(line, content)
        except ValueError as error:
            raise InputError(f"{path.name}, line {number}: {error}") from None
    if not content.series:
        raise InputError(f"{path.name} has no series. They follow a line that says @data.")
    return content


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open("rb") as file:
        for number, raw in enumerate(file, 1):
            try:
                line = raw.removeprefix(codecs.BOM_UTF8).decode().strip()
            except UnicodeDecodeError:
                line = raw.decode("cp1252", errors="replace").strip()
            if line and not line.startswith("#"):
                yield number, line


def _header(line: str, content: Content) -> None:
    """The other headers, such as @horizon and @missing, do not change how values are read."""
    key, *words = line.split()
    if not key.startswith("@"):
        raise ValueError(f"expected a header or @data before the series; got {line[:40]!r}.")
    if key.lower() == "@attribute":
        if len(words) != 2 or words[1].lower() not in ("string", "numeric", "date"):
            raise ValueError("write @attribute, a name, and string, numeric or date.")
        if words[0] in content.attributes:
            raise ValueError(f"there is already an attribute {words[0]!r}. Rename one.")
        content.attributes[words[0]] = words[1].lower()
    elif key.lower() == "@frequency":
        content.step = _step("_".join(words).lower())


def _step(name: str) -> Step:
    match = re.fullmatch(r"([1-9]\d{0,3})_([a-z]+?)s?", _NAMED.get(name, name))
    if not match or match[2] not in _SECONDS | _MONTHS:
        raise ValueError(
            f"unknown frequency {name!r}. Write {', '.join(_NAMED)} or a length such as 10_minutes."
        )
    count, unit = int(match[1]), match[2]
    return Step(count * _SECONDS.get(unit, 0), count * _MONTHS.get(unit, 0))


def _series(number: int, line: str, attributes: dict[str, str]) -> Series:
    *fields, values = line.split(":")
    if len(fields) != len(attributes):
        raise ValueError(
            f"expected {':'.join([*attributes, 'values'])}, but found {len(fields) + 1} parts. "
            "No part may hold a colon: write times as 14-30-00."
        )
    pairs = zip(attributes.items(), fields, strict=True)
    read = {name: _attribute(name, kind, text.strip()) for (name, kind), text in pairs}
    return Series(number, read, _values(values))


def _attribute(name: str, kind: str, text: str) -> Any:
    if kind == "string":
        return text
    try:
        if kind == "numeric":
            return _number(text)
        return dt.datetime.strptime(text, "%Y-%m-%d %H-%M-%S" if " " in text else "%Y-%m-%d")
    except ValueError:
        wanted = "a number" if kind == "numeric" else "a time such as 2024-03-31 14-30-00"
        raise ValueError(f"{name} is {text!r}. Write {wanted}.") from None


def _number(text: str) -> float:
    return math.nan if text.strip() == "?" else float(text)


def _values(text: str) -> Floats:
    values: list[float] = []
    try:
        for cell in text.split(","):
            values.append(_number(cell))
    except ValueError:
        raise ValueError(
            f"value {len(values) + 1} is {cell[:40]!r}. Write a number, or ? for a missing one."
        ) from None
    return np.array(values)
