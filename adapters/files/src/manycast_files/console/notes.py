"""The stable code of a note, which is found from its wording.

Notes are kept as plain sentences, so those of a run that was saved long ago get codes too.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

OTHER = "other"
"""The code of a note that the catalogue does not know, such as another plugin's."""
PATTERNS: Mapping[str, Sequence[str]] = {
    code: entry["patterns"]
    for code, entry in tomllib.loads(Path(__file__).with_name("notes.toml").read_text()).items()
}
CODES = (*PATTERNS, OTHER)


@cache
def _expression(pattern: str) -> re.Pattern[str]:
    # A note may first say what it is about, as in `Totals: ` or `Part 3: `.
    return re.compile("(?:.*?: )??" + ".*?".join(map(re.escape, pattern.split("{}"))), re.S)


def fits(note: str, pattern: str) -> bool:
    """Whether a note starts as a pattern says."""
    # Most patterns fail this, which spares their expressions' backtracking.
    has_words = all(words in note for words in pattern.split("{}"))
    return has_words and _expression(pattern).match(note) is not None


def code_of(note: str) -> str:
    """Return a note's code.

    >>> code_of("Totals: ets: 2 of 9 series used seasonal_naive (2 too short), such as 'a'.")
    'fallback'
    """
    found = (code for code, own in PATTERNS.items() if any(fits(note, one) for one in own))
    return next(found, OTHER)
