"""The errors that manycast explains, and the wording they share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches

_MOST_SHOWN = 30


class ManycastError(Exception):
    """A failure with a message written for the user."""

    def __init__(self, message: str) -> None:
        # A URL that is put under the wrong key would be quoted with its password or signature.
        message = re.sub(r"(\w:/+[^/\s:@]*:)\S*@", r"\1***@", message)
        message = re.sub(r"(https?:/+)(?!\*\*\*)[^/\s:@]+@", r"\1***@", message)
        super().__init__(re.sub(r"(\w:/+[^\s?]+\?)[^\s'\"]+", r"\1***", message))


class InputError(ManycastError, ValueError):
    """The spec, the data or an argument is wrong. The command line exits with 2."""


class ModelError(ManycastError):
    """A model, other than a blend's member, failed on every series. The command exits with 1."""


def reason_of(error: Exception) -> str:
    """Why a series failed, as it is recorded."""
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {error}".splitlines()[0][:300]


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence offering the closest of `choices`, or listing them when none is close."""
    options = sorted(choices)
    # A name may be given without its family, as `AutoETS` for `statsforecast.AutoETS`.
    spellings = {option.lower().rpartition(".")[2]: option for option in options}
    spellings |= {option.lower(): option for option in options}
    if close := get_close_matches(str(word).strip().lower(), spellings, n=1, cutoff=0.7):
        return f"Did you mean {spellings[close[0]]!r}?"
    return f"Choose from: {listing(options, 20)}." if options else "There are none to choose from."


def listing(items: Sequence[object], most: int = 3) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def pluralize(count: int, noun: str) -> str:
    """`3 folds`, `1 fold`, `1,200 series`."""
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def label(value: object) -> str:
    """A value as text, with 7.0 and 7 alike: one empty cell makes a column of 7s into floats."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


@dataclass
class ValidationReport:
    """The notes and the problems that reading a table has found so far."""

    notes: list[str] = field(default_factory=list)
    """What was assumed, as sentences for the user."""
    problems: list[str] = field(default_factory=list)
    """What stops the run. They are gathered, so that the user can mend all at once."""

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record an `InputError` as a problem, and go on after the block."""
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))

    def refuse(self) -> None:
        """Raise one `InputError` that lists the problems, if there are any."""
        problems = list(dict.fromkeys(self.problems))
        if len(problems) == 1:
            raise InputError(problems[0])
        if problems:
            more = len(problems) - _MOST_SHOWN
            lines = problems[:_MOST_SHOWN] + ([f"And {more:,} more."] if more > 0 else [])
            raise InputError("\n- ".join([f"There are {len(problems):,} problems:", *lines]))
