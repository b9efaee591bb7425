"""manycast inside another program: its threads, its streams and its settings stay its own."""

import logging
import os
import random
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from manycast import contained, thread_limit
from support import direct, monthly, needs, run

FRAME = monthly(1, 30)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_program_is_heard_while_a_model_works_and_the_models_warnings_are_not(capsys, caplog):
    meeting = threading.Barrier(2, timeout=20)

    def forecast(history, future, task):
        warnings.warn("the model's", stacklevel=1)
        meeting.wait()
        meeting.wait()
        return history.last(future.horizon)

    run(FRAME)  # some of core's libraries add filters when they are first imported
    with warnings.catch_warnings(record=True) as warned, ThreadPoolExecutor(1) as pool:
        warnings.simplefilter("always")
        filters = list(warnings.filters)
        running = pool.submit(run, FRAME, "custom", plugins=[direct(forecast)])
        meeting.wait()
        print("out")
        print("err", file=sys.stderr)
        logging.getLogger("host").error("logged")
        warnings.warn("the program's", stacklevel=1)
        drawn = random.random()
        meeting.wait()
        running.result()
        assert warnings.filters == filters
    assert capsys.readouterr() == ("out\n", "err\n")
    assert "logged" in caplog.messages
    assert [str(one.message) for one in warned] == ["the program's"]
    assert random.random() != drawn


def test_limits_that_overlap_leave_the_programs_own():
    before, first, second = blas_threads(), thread_limit(1), thread_limit(1)
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before
        with threadpool_limits(1):
            assert blas_threads() == {1}


def test_a_contained_library_leaves_no_trace_and_only_its_own_thread_is_hushed(caplog):
    log = logging.getLogger("library.part")
    before = dict(os.environ), random.getstate(), list(warnings.filters)
    with contained("library"), ThreadPoolExecutor(1) as other:
        os.environ["LIBRARY_SEED"] = "1"
        random.seed(1)
        warnings.filterwarnings("ignore", "library")
        log.error("inside")
        other.submit(log.error, "beside").result()
    log.error("after")
    assert (dict(os.environ), random.getstate(), warnings.filters) == before
    assert caplog.messages == ["beside", "after"]


@pytest.mark.parametrize(
    "model",
    [
        "smoothing",
        {"use": "network", "rows": 200},
        # These two seed a global generator, and then draw from it.
        "statsforecast.Theta",
        pytest.param(
            {"use": "neuralforecast.MLP", "max_steps": 3, "hidden_size": 8},
            marks=needs("manycast_neuralforecast"),
        ),
    ],
    ids=str,
)
def test_threads_get_the_forecasts_of_one_and_leave_everything_as_it_was(model, capfd):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            sys.stdout,
            logging.root.manager.disable,
            dict(os.environ),
            generators,
            blas_threads(),
        )

    alone = run(FRAME, model)
    before, interval = state(), sys.getswitchinterval()
    calls = [lambda: run(FRAME, model).forecast, lambda: alone.predict(FRAME)] * 3
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            forecasts = list(pool.map(lambda call: call(), calls))
    finally:
        sys.setswitchinterval(interval)
    for forecast in forecasts:
        pd.testing.assert_frame_equal(forecast, alone.forecast, check_exact=True)
    assert state() == before
    assert capfd.readouterr() == ("", "")
