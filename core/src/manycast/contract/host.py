"""Running backends inside another program, whose other threads go on printing, logging and warning.

Only a process that manycast owns, which is a worker or the command, has its streams swapped.
"""

import logging
import os
import random
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from manycast.contract.keeping import owns_process

_is_quiet = ContextVar("is_quiet", default=False)
_turn, _limiting = threading.RLock(), threading.Lock()
_callers: set[object] = set()
# By its path: each BLAS library, and the program's own limit for it.
_before: dict[str, tuple[Any, int]] = {}


class _WhileQuiet(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_quiet.get()


class _QuietWarning(Warning, metaclass=_WhileQuiet):
    """As a filter's category, it matches every warning of a quiet thread and none of another's."""


_IGNORE = "ignore", None, _QuietWarning, None, 0


@contextmanager
def quiet(c_level: bool = False) -> Iterator[None]:
    """Ignore this thread's warnings. Where manycast owns the process, also its output and logs.

    `c_level` includes what compiled code prints there. Nothing is lost by it: a model's failures
    are recorded by series.
    """
    with ExitStack() as stack:
        stack.callback(_is_quiet.reset, _is_quiet.set(True))
        stack.enter_context(_warnings_ignored())
        if threading.current_thread() is threading.main_thread():
            stack.callback(_restore_ctrl_c, signal.getsignal(signal.SIGINT))
        if owns_process.get():
            nowhere = stack.enter_context(open(os.devnull, "w", errors="ignore"))
            stack.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.CRITICAL)
            stack.enter_context(redirect_stdout(nowhere))
            stack.enter_context(redirect_stderr(nowhere))
            if c_level:
                stack.callback(os.close, stderr := os.dup(2))
                stack.callback(os.dup2, stderr, 2)
                os.dup2(nowhere.fileno(), 2)
        yield


@contextmanager
def _warnings_ignored() -> Iterator[None]:
    """`warnings.catch_warnings` would ignore every thread's, and two at once never restore them."""
    filters = cast(list[Any], warnings.filters)
    before, modules = filters[:], len(sys.modules)
    filters.insert(0, _IGNORE)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(_IGNORE)
        # Libraries add filters as they are imported.
        if len(sys.modules) > modules:
            _drop_filters_since(before)


def _drop_filters_since(before: list[Any]) -> None:
    filters = cast(list[Any], warnings.filters)
    for added in [one for one in filters if one not in (*before, _IGNORE)]:
        with suppress(ValueError):
            filters.remove(added)


def _restore_ctrl_c(handler: Any) -> None:
    """Lightning answers one Ctrl-C by ignoring all later ones."""
    if signal.getsignal(signal.SIGINT) != handler:
        signal.signal(signal.SIGINT, handler)


@contextmanager
def contained(*loggers: str) -> Iterator[None]:
    """Run a library that seeds the global generators, or sets variables of the environment.

    Threads take turns, so that each gets the numbers that it would alone, and all is then put back.
    It is `quiet`, and this thread's lines to `loggers` and their children are dropped.
    """
    with _turn, quiet():
        environment, filters = dict(os.environ), list(warnings.filters)
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        _hush(loggers)
        try:
            yield
        finally:
            _hush(loggers)
            _drop_filters_since(filters)
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update({k: v for k, v in environment.items() if os.environ.get(k) != v})


def _hush(loggers: tuple[str, ...]) -> None:
    """A logger's filter does not see its children's lines, so each gets its own."""
    parents = tuple(f"{name}." for name in loggers)
    children = [name for name in list(logging.root.manager.loggerDict) if name.startswith(parents)]
    for name in (*loggers, *children):
        logging.getLogger(name).addFilter(_unless_quiet)


def _unless_quiet(record: logging.LogRecord) -> bool:
    return not _is_quiet.get()


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """As `threadpool_limits`, but safe in several threads at once.

    Most BLAS libraries have one limit for the process. It stays down until the last caller leaves.
    """
    pools, caller = _pools(len(sys.modules)), object()
    with _limiting:
        _callers.add(caller)
        blas = pools.select(user_api="blas").lib_controllers
        new = {one.filepath: (one, one.num_threads) for one in blas if one.filepath not in _before}
        _before.update(new)
        _set_limits([(pool, 1) for pool, _ in new.values()])
    try:
        with pools.limit(limits=threads):
            yield
    finally:
        with _limiting:
            _callers.remove(caller)
            if not _callers:
                _set_limits(list(_before.values()))
                _before.clear()


def _set_limits(limits: list[tuple[Any, int]]) -> None:
    """In a thread that then ends, since threadpoolctl ignores all others while the setter lives."""
    if changes := [(pool, count) for pool, count in limits if pool.num_threads != count]:
        with ThreadPoolExecutor(1) as setter:
            for pool, count in changes:
                setter.submit(pool.set_num_threads, count).result()


@lru_cache(maxsize=1)
def _pools(modules: int) -> ThreadpoolController:
    """Finding them is slow, and only an import brings a new one."""
    return ThreadpoolController()
