"""Showing how far the work has come: as a bar on a screen, and otherwise in the log."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

_FORMAT = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"
SECONDS_BETWEEN_LINES = 30


class _Log:
    """A stream for tqdm, which turns each drawing of the bar into a line of the log."""

    def write(self, text: str) -> None:
        if line := text.strip():
            logging.getLogger("manycast").info(line)


@contextmanager
def progress_of(title: str, total: int, is_shown: bool) -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each amount of work that has been done."""
    # A notebook's stream is no terminal, but it redraws a line as one does.
    is_screen = type(sys.stderr).__module__.startswith("ipykernel") or sys.stderr.isatty()
    keys: dict[str, Any] = {"bar_format": _FORMAT, "delay": 1}
    if not is_screen:
        keys = {"bar_format": _FORMAT.replace(" |{bar}|", " after"), "file": _Log()}
        keys |= dict.fromkeys(["delay", "mininterval", "maxinterval"], SECONDS_BETWEEN_LINES)
    is_off = not (is_shown and total)
    with tqdm(desc=title, total=total, leave=False, disable=is_off, smoothing=0.1, **keys) as bar:
        yield bar.update
