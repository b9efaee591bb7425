"""Keeping a backend's side effects from the user."""

import io
import logging
import random
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import numpy as np


@contextmanager
def quiet() -> Iterator[None]:
    """No output, warnings or log lines, and Ctrl-C and the random generators left as they were.

    Nothing is lost by it: a model's failures are recorded by series.
    """
    silenced, on_ctrl_c = logging.root.manager.disable, signal.getsignal(signal.SIGINT)
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(silenced)
        # Lightning answers one Ctrl-C by ignoring all later ones.
        if signal.getsignal(signal.SIGINT) != on_ctrl_c:
            signal.signal(signal.SIGINT, on_ctrl_c)
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
