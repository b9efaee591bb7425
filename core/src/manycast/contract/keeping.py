"""Keeping what is slow to start, such as workers or a cluster, from one use to the next."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Thing = TypeVar("Thing")

_scope: ContextVar[tuple[ExitStack, dict[Hashable, Any]] | None] = ContextVar("scope", default=None)
IMPORTED_AT = time.monotonic()
"""When this process first imported manycast. The command's `time_limit` counts from here."""

owns_process = ContextVar("owns_process", default=False)


@contextmanager
def keeping(as_owner: bool = False) -> Iterator[None]:
    """Whatever is `kept` inside stays open until the outermost such block ends.

    `as_owner` says that the process is manycast's own, with no other program in it.
    """
    with ExitStack() as stack:
        stack.callback(owns_process.reset, owns_process.set(as_owner or owns_process.get()))
        if _scope.get() is None:
            stack.callback(_scope.reset, _scope.set((stack, {})))
        yield


@contextmanager
def kept(key: Hashable, start: Callable[[], AbstractContextManager[Thing]]) -> Iterator[Thing]:
    """`with start()`, but only once for each key in a run, whose end closes it."""
    with ExitStack() as own:
        stack, things = _scope.get() or (own, {})
        if key not in things:
            things[key] = stack.enter_context(start())
        yield things[key]
