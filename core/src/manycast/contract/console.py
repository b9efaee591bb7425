"""How a command talks to whoever started it, and the facts that it reports on its way."""

from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any

_listener = ContextVar[Callable[[dict[str, Any]], None]]("listener", default=lambda facts: None)


def report(**facts: Any) -> None:
    """Give the running command some results, which become keys of its `--json`.

    A value may be a table or plain data. `notes` and `files` add to those reported so far, and
    `stage` names the part of the work that now begins. Outside a command, this does nothing.
    """
    _listener.get()(facts)


class Console:
    """Stands between a command and its caller. Each call of `manycast` makes its own instance."""

    def arguments(self, name: str, parser: ArgumentParser) -> None:
        """Add flags to the parser of the command `name`, after that command has added its own."""

    def hear(self, facts: dict[str, Any]) -> None:
        """Take what is given to `report`. Core also reports `options`, `error`, `store` and
        `result`: the parsed arguments, a failure, where a run is saved, and the run or prediction.
        """

    def call(self, words: Sequence[str], command: Callable[[], int]) -> int:
        """Run `command`, whose arguments are `words`, and return the exit status."""
        context = copy_context()
        context.run(_listener.set, self.hear)
        return context.run(command)
