"""Ranges of time, such as `06:00-07:00` or `2024-01-01/2024-01-07`, and footnoted periods."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

_TO = r"\s+(?:-|to|bis)\s+|\s*[\u2013\u2014]\s*"
_CLOCK = r"\d\d?[:.][0-5]\d(?:[:.][0-5]\d)?(?:\s*[AaPp][Mm])?"
_NOTE = r"(?:\s*\([A-Z/]{2,9}\))?"
_SLOT = re.compile(rf"((?:.*?[\sT])?)({_CLOCK})({_TO}|-)({_CLOCK}){_NOTE}")
_HOURS = re.compile(rf"((?:\d+\W\w+\W\d+\s)?)(\d\d?)(?:{_TO}|-)(\d\d?)")
_DATES = re.compile(rf"(\S.{{5,}}?)(?:{_TO}|(?<=-\d\d)/)(\S.{{5,}}?){_NOTE}")
_REMARK = r"[a-z]{1,2}|(?:prov|prel|est|rev)[a-z]*|YR\d{4}|note \d+"
_FOOTNOTE = re.compile(rf"(?<=\w)\s*[\[(](?:{_REMARK})[\])]$", re.I)
_SAMPLED, _LONGEST, _MOSTLY = 60, 80, 0.8
_FURTHEST_WEST = 12 * 60  # minutes


def starts_of(texts: Sequence[str]) -> list[str]:
    """Cut each range down to its start, if the texts are ranges. Others stay as they are."""
    sample = [text for text in texts[:: len(texts) // _SAMPLED + 1] if len(text) <= _LONGEST]
    for pattern, are_ranges, start in (
        (_SLOT, _are_slots, r"\1\2"),
        (_HOURS, _are_hours, r"\1\2:00"),
        (_DATES, _are_dates, r"\1"),
    ):
        if 2 * sum(bool(pattern.fullmatch(text)) for text in sample) > len(sample):
            found = [pattern.fullmatch(text[: _LONGEST + 1]) for text in texts]
            if are_ranges([one for one in found if one]):
                return [
                    one.expand(start) if one else text
                    for one, text in zip(found, texts, strict=True)
                ]
    return list(texts)


def without_footnote(text: str) -> str:
    """Drop a note after a period, as in `2023 [r]`. A star stays: it may mark part of a year."""
    return text if ":" in text else _FOOTNOTE.sub("", text)


def _are_slots(found: Sequence[re.Match[str]]) -> bool:
    """`06:00-07:00` could also be six o'clock in a zone that is seven hours behind UTC."""
    pairs = {(one[2], one[4]) for one in found}
    if any(one[3] != "-" or not one[1] for one in found):
        return True
    if any(
        not re.fullmatch(r"\d\d:\d\d", end) or _minutes(end) > _FURTHEST_WEST for _, end in pairs
    ):
        return True
    starts, ends = np.array(sorted((_minutes(start), _minutes(end)) for start, end in pairs)).T
    # Slots follow each other, whereas an offset stays the same all day.
    follows = (starts[:-1] < ends[:-1]) & (ends[:-1] <= starts[1:])
    return len(set(ends)) > 1 and bool(follows.mean() >= _MOSTLY)


def _minutes(clock: str) -> int:
    hours, minutes = re.findall(r"\d+", clock)[:2]
    return 60 * int(hours) + int(minutes)


def _are_hours(found: Sequence[re.Match[str]]) -> bool:
    """Such as `08 - 09`, or `0-3` and so on if they fill the day. Others may be bands of age."""
    hours = pd.DataFrame([one.groups()[1:] for one in found]).astype(int).drop_duplicates()
    lengths = ((hours[1] - hours[0]) % 24).where(hours[0] < 24)
    is_padded = any(one[1] or re.fullmatch(r"0\d", one[2]) for one in found)
    fills_day = lengths.sum() == 24 and set(hours[0]) == set(hours[1] % 24)
    return len(hours) > 3 and bool(fills_day or (is_padded and (lengths == 1).mean() >= _MOSTLY))


def _are_dates(found: Sequence[re.Match[str]]) -> bool:
    def form(text: str) -> str:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", text))

    return all(form(one[1]) == form(one[2]) and "9" in form(one[1]) for one in found[:_SAMPLED])
