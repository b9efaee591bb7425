"""Keeping what is slow to start, such as workers or a cluster, from one use to the next."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Thing = TypeVar("Thing")

_scope: ContextVar[tuple[ExitStack, dict[Hashable, Any]] | None] = ContextVar("scope", default=None)


@contextmanager
def keeping() -> Iterator[None]:
    """Whatever is `kept` inside stays open until the outermost such block ends."""
    with ExitStack() as stack:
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
