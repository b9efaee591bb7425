"""Lists the deprecation warnings that manycast's own lines cause, in every process.

`test_versions.py` copies this into an environment, whose Python then imports it on starting.
`-W error` would not do: the engine silences warnings around a model, turns an exception into a
fallback, and runs models in other processes.
"""

import re
import sys
import warnings
from pathlib import Path

LOG = Path(sys.prefix) / "deprecations.log"
KINDS = DeprecationWarning, PendingDeprecationWarning, FutureWarning
OURS = re.compile(r"manycast(_\w+)?(\.|$)")
OUR_FILE = re.compile(r"site-packages[/\\](manycast.*)")
FIRST = [("always", None, kind, OURS, 0) for kind in KINDS]


class Filters(list):
    """The warning filters, with ours ahead of any that are added later."""

    def insert(self, index, item):
        super().insert(max(index, len(FIRST)), item)

    def __getitem__(self, index):
        # `catch_warnings` carries on with a copy.
        found = super().__getitem__(index)
        return Filters(found) if isinstance(index, slice) else found


def record(warning, show=warnings._showwarnmsg):
    if issubclass(warning.category, KINDS) and (ours := OUR_FILE.search(warning.filename)):
        with LOG.open("a") as log:
            print(f"{ours[1]}:{warning.lineno}: {str(warning.message).splitlines()[0]}", file=log)
    else:
        show(warning)


warnings.filters = Filters([*FIRST, *warnings.filters])
# pytest replaces the public `showwarning` during each test.
warnings._showwarnmsg = record
