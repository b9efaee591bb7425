"""The console: where a command's words, log and facts go, and with what status it ends."""

import io
import json
import logging
import os
import re
import sys
import threading
import time
import traceback
from argparse import ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from typing import Any, TextIO

from manycast import Console, InputError, ManycastError, suggest
from manycast_files.console.facts import Facts
from manycast_files.console.notes import CODES

FAILED_ON_NOTE = 3
SECONDS_BETWEEN_SIGNS = 60.0
_FLAGS = {
    "json": "print one JSON object, and nothing else",
    "quiet": "print only warnings and errors",
    "verbose": "also log each stage and transfer, with its time",
}

log = logging.getLogger("manycast")


class JobConsole(Console):
    """Adds the flags, and acts on them."""

    def __init__(self) -> None:
        self.facts = Facts()
        self.name: str | None = None
        self.wants_json = False
        self.fail_on: Sequence[str] = ()
        self._printed, self._usage = io.StringIO(), io.StringIO()
        self._parsing, self._working = ExitStack(), ExitStack()

    def arguments(self, name: str, parser: ArgumentParser) -> None:
        group = parser.add_argument_group("in a scheduled job")
        # A plugin's command keeps any flag of its own that has one of these names.
        for flag, meaning in _FLAGS.items():
            with suppress(ArgumentError):
                group.add_argument(
                    f"--{flag}", dest=f"console_{flag}", action="store_true", help=meaning
                )
        with suppress(ArgumentError):
            group.add_argument(
                "--fail-on",
                dest="console_fail_on",
                metavar="CODE",
                type=_note_code,
                action="append",
                help=f"exit with {FAILED_ON_NOTE} if there is a note with this code",
            )

    def hear(self, facts: dict[str, Any]) -> None:
        if "options" in facts:
            self._begin(facts["options"])
        elif "error" in facts:
            self._stop_parsing()
        self.facts.add(facts)

    def call(self, words: Sequence[str], command: Callable[[], int]) -> int:
        # Until the words are understood, which they may never be.
        self.wants_json = "--json" in words
        self.name = words[0] if words and re.fullmatch(r"\w[\w-]*", words[0]) else None
        self._parsing.enter_context(redirect_stderr(self._usage))
        if self.wants_json:
            self._parsing.enter_context(redirect_stdout(self._printed))
        with self._working:
            try:
                status = super().call(words, command) or self._status_of_notes()
            except (Exception, SystemExit) as error:
                self._stop_parsing()
                if not self.wants_json:
                    raise
                status = self._status_of(error)
            answer = self.facts.summary(status, self._printed.getvalue()) if self.wants_json else {}
        if self.wants_json:
            print(json.dumps({"command": self.name} | answer, allow_nan=False))
        return status

    def _begin(self, options: Namespace) -> None:
        """Arrange the streams and the log, now that the flags are known."""
        self._stop_parsing()
        given = {flag: getattr(options, f"console_{flag}", False) for flag in _FLAGS}
        self.wants_json = given["json"]
        self.fail_on = getattr(options, "console_fail_on", None) or ()
        level = logging.WARNING if given["quiet"] else logging.INFO
        self._working.enter_context(_logging(logging.DEBUG if given["verbose"] else level))
        if not (given["quiet"] or sys.stderr.isatty()):
            self._working.enter_context(_signs_of_life(sys.stderr))
        if given["json"] or given["quiet"]:
            self._working.enter_context(_captured(self._printed))
        if given["quiet"] and sys.stderr.isatty():
            self._working.enter_context(redirect_stderr(_NoTerminal(sys.stderr)))

    def _stop_parsing(self) -> None:
        """Pass on what argparse said, which may quote a URL with its credentials."""
        self._parsing.close()
        if said := self._usage.getvalue():
            self._usage = io.StringIO()
            print(said := str(ManycastError(said)), end="", file=sys.stderr)
            if ": error: " in said:
                self.facts.fail("usage", said.partition(": error: ")[2].strip())

    def _status_of_notes(self) -> int:
        notes = self.facts.notes() if self.fail_on or self.wants_json else []
        if found := [note for note in notes if note["code"] in self.fail_on]:
            message = f"--fail-on {found[0]['code']}: {found[0]['message']}"
            print(f"manycast: {message}", file=sys.stderr)
            self.facts.fail(f"note.{found[0]['code']}", message)
        return FAILED_ON_NOTE if found else 0

    def _status_of(self, error: BaseException) -> int:
        """The status with which Python would have ended."""
        if isinstance(error, ManycastError):
            print(f"manycast: {error}", file=sys.stderr)
            self.facts.add({"error": (error, str(error))})
            return 2 if isinstance(error, InputError) else 1
        if not isinstance(error, SystemExit):
            print(ManycastError(traceback.format_exc()), end="", file=sys.stderr)
            self.facts.fail("internal", str(ManycastError(f"{type(error).__name__}: {error}")))
            return 1
        if isinstance(error.code, int | None):
            return error.code or 0
        print(error.code, file=sys.stderr)
        self.facts.fail("failed", str(error.code))
        return 1


def _note_code(code: str) -> str:
    if code not in CODES:
        raise ArgumentTypeError(f"no note has the code {code!r}. {suggest(code, CODES)}")
    return code


@contextmanager
def _logging(level: int) -> Iterator[None]:
    """Show manycast's own log on standard error. A backend's may hold credentials, so is not."""
    handler, before = logging.StreamHandler(sys.stderr), log.level
    if level == logging.DEBUG:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(level)
    try:
        yield
    finally:
        log.setLevel(before)
        log.removeHandler(handler)


@contextmanager
def _signs_of_life(stream: TextIO) -> Iterator[None]:
    """Write a line now and then, since one long fit or download has no progress to log."""
    start, has_ended = time.monotonic(), threading.Event()

    def beat() -> None:
        # Not through the log, which is switched off while a backend works in this process.
        while not has_ended.wait(SECONDS_BETWEEN_SIGNS):
            passed = timedelta(seconds=round(time.monotonic() - start))
            print(f"Still working after {passed}.", file=stream, flush=True)

    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


@contextmanager
def _captured(printed: io.StringIO) -> Iterator[None]:
    """Keep what Python prints. What compiled code and child processes print goes to the log."""
    with ExitStack() as stack:
        if (real := sys.__stdout__) and real is sys.stdout:
            real.flush()
            stack.callback(os.close, saved := os.dup(1))
            stack.callback(os.dup2, saved, 1)
            stack.callback(real.flush)
            os.dup2(2, 1)
        stack.enter_context(redirect_stdout(printed))
        yield


class _NoTerminal(io.StringIO):
    """A stream on which no progress bar is drawn."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(text)

    def fileno(self) -> int:
        return self._stream.fileno()
