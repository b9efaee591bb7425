"""`manycast cache`."""

import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pydantic import ByteSize

from manycast import InputError, report, suggest
from manycast_cache.disk import SETTING, Disk, Entry


def main(options: Namespace) -> None:
    """Show the cache's size by model, or clear it."""
    cache = Disk(path=options.path and str(options.path)).opened(Path())
    if cache is None:
        print(f"The cache is turned off by {SETTING}. Name a folder with --path.")
        return
    entries = cache.entries()
    labels = sorted({entry.label for entry in entries})
    report(folder=cache.folder, entries=len(entries), bytes=sum(one.size for one in entries))
    if options.clear is None:
        print(f"{cache.folder}: {_amount(entries)}.")
        for label in labels:
            own = [entry for entry in entries if entry.label == label]
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(own[-1].used))
            print(f"  {label:{max(map(len, labels))}}  {_amount(own)}, last used {used}")
        return
    if unknown := [name for name in options.clear if name not in labels]:
        raise InputError(f"--clear: the cache has no {unknown[0]!r}. {suggest(unknown[0], labels)}")
    removed = [entry for entry in entries if entry.label in (options.clear or labels)]
    for entry in removed:
        entry.path.unlink(missing_ok=True)
    print(f"Removed {_amount(removed)}, from {cache.folder}.")


def _amount(entries: Sequence[Entry]) -> str:
    size = ByteSize(sum(entry.size for entry in entries)).human_readable(True, " ")
    return f"{len(entries):,} {'entry' if len(entries) == 1 else 'entries'}, {size}"
