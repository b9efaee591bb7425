"""manycast as a notebook uses it: keywords for a spec, other horizons, HTML and completion."""

import ast
import inspect
import logging
import re
from pathlib import Path
from xml.etree import ElementTree

import jedi
import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

import manycast
from manycast import InputError, Registry
from manycast.engine import progress
from support import QUANTILES, monthly, noted, run, seasonal, spec, table

LINE = {"models": {"m": "drift"}, "executor": {"workers": 0}}
NOTEBOOK = Path(__file__).parents[2] / "examples/notebook.ipynb"


def test_a_table_and_keywords_give_the_run_of_the_same_spec(tmp_path, monkeypatch):
    frame = monthly().assign(price=1.0)
    keys = {"quantiles": [0.2, 0.8], "lead_time": 2, "backtest": {"folds": 2}, "horizon": 3} | LINE
    data = {"target": "y", "seasons": 6}
    expected = manycast.run(keys | {"data": data}, frame)
    monkeypatch.chdir(tmp_path)
    frame.to_csv("sales.txt", sep=":", index=False)
    Path("specs").mkdir()
    Path("specs/spec.yaml").write_text("{horizon: 9, data: {path: no.csv, separator: ':'}}")
    for found in (
        manycast.run(frame, **keys, **data),
        manycast.run(data=frame, **keys, **data),
        manycast.run("sales.txt", separator=":", **keys, **data),
        manycast.run(data={"path": "sales.txt", "separator": ":"} | data, **keys),
        manycast.run(manycast.Spec(horizon=9, data={"target": "y"}), frame, seasons=6, **keys),
        manycast.run("specs/spec.yaml", "sales.txt", **keys, **data),
    ):
        pd.testing.assert_frame_equal(found.lead_time, expected.lead_time)
    board = manycast.backtest(frame, **keys, **data)
    assert board["sql"].tolist() == expected.leaderboard["sql"].tolist()
    assert "season 6; horizon 3" in manycast.check(frame, **keys, **data)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=26, freq="MS"),
        pd.date_range("2020", periods=26, freq="h", tz="Europe/Paris", name="at"),
        pd.period_range("2020", periods=26, freq="Q"),
        pd.RangeIndex(26),
        pd.MultiIndex.from_product([["a"], pd.date_range("2020", periods=26)], names=["id", "on"]),
    ],
)
@pytest.mark.parametrize("name", [None, "units", 0])
def test_a_series_is_a_table(index, name):
    series = pd.Series(np.arange(26.0), index, name=name)
    result = manycast.run(series[:-3], horizon=2, **LINE)
    assert list(result.forecast.iloc[:, -5]) == list(index.get_level_values(-1)[-3:-1])
    assert result.predict(series[:-2])["mean"].tolist() == [24, 25]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "horizon: this key is required"),
        ({"horizn": 3}, "horizn: unknown key. Did you mean 'horizon'"),
        ({"horizon": 3, "knwn": "x"}, "knwn: unknown key. Did you mean 'known'"),
        ({"horizon": 3, "data": monthly()}, "two tables"),
    ],
)
def test_keywords_that_cannot_be_meant_are_refused(keys, words):
    with pytest.raises(InputError, match=words):
        manycast.run(monthly(), **keys)


BLEND = {
    "ets": {"use": "smoothing", "robust": True},
    "line": {"use": "drift", "transforms": ["log"]},
    "blend": {
        "use": "ensemble",
        "members": ["ets", "line"],
        "weights_by": "step",
        "calibrate": "adaptive",
    },
}


@pytest.mark.parametrize("model", ["seasonal_naive", "smoothing", "statsforecast.AutoETS", BLEND])
@pytest.mark.parametrize("gap", [0, 2])
def test_a_longer_horizon_goes_on_from_the_shorter(model, gap, tmp_path):
    frame = monthly(3, 72)
    run(frame, model, 4, 3, backtest={"gap": gap}).save(tmp_path / "run")
    saved = manycast.load(tmp_path / "run")
    longer = saved.predict_in_full(frame, horizon=20)
    first, last = (
        longer.forecast.groupby("id").nth(steps) for steps in (slice(4), slice(-4, None))
    )
    np.testing.assert_allclose(first[QUANTILES], saved.forecast[QUANTILES], rtol=0.01)
    truth = np.concatenate(
        [seasonal(4, 0, level=100.0 + 20 * n, noise=0, start=88 + gap) for n in range(3)]
    )
    np.testing.assert_allclose(last["mean"], truth, atol=5)
    assert (last["q0.9"] > last["q0.1"]).all()
    assert noted(longer, "only the first 4 steps")


@pytest.mark.parametrize(
    ("model", "keys", "words"),
    [
        (
            {"a": "naive", "b": "linear", "c": {"use": "ensemble", "members": ["a", "b"]}},
            {},
            "the model 'b'",
        ),
        ("naive", {"reconcile": {"levels": [[]]}}, "the reconciler"),
    ],
)
def test_a_longer_horizon_names_what_cannot_reach_it(model, keys, words):
    with pytest.raises(InputError, match=f"{words} was fitted for 3 steps"):
        run(monthly(), model, 3, 2, **keys).predict(monthly(), horizon=4)


def test_the_html_has_the_headline_the_leaderboard_and_a_chart_of_the_forecast():
    frame = table({"<b>x": np.arange(40.0), "small": np.ones(40)})
    html = run(frame, {"<i>m": "drift"}, 3, 2)._repr_html_()
    assert "2 series, 3 months ahead" in html
    assert "<td>&lt;i&gt;m (used)</td>" in html
    assert not re.search("<b>x|<i>|<script", html)
    chart = ElementTree.fromstring(re.search("<svg.*</svg>", html)[0])
    history, forecast = (
        [float(y) for y in re.findall(r" ([\d.]+)", one.get("d"))]
        for one in chart.findall("path")[-2:]
    )
    assert len(forecast) == 3
    assert np.ptp(np.diff([*history, *forecast])) < 0.3


@pytest.mark.parametrize("keys", [{}, {"quantiles": [0.5]}, {"reconcile": {"levels": [[]]}}])
def test_the_html_of_a_flat_run_with_no_backtest(keys):
    html = run(table({"a": np.zeros(9), "b": np.zeros(9)}), "naive", 1, **keys)._repr_html_()
    assert "<svg" in html
    assert "nan" not in html


def test_editors_complete_what_plugins_add_with_its_true_arguments():
    registry, result = Registry(), run(monthly())
    names = [*registry.entries("method"), *registry.entries("section")]
    assert set(registry.entries("method")) <= set(dir(result))
    completions = jedi.Script("from manycast.api.results import Run\nrun: Run\nrun.").complete()
    assert set(names) <= {one.name for one in completions}
    stub = ast.parse(Path(manycast.__file__).with_name("api").joinpath("methods.pyi").read_text())
    for node in stub.body[-1].body:
        if node.name in registry.entries("method"):
            real = list(inspect.signature(registry.get("method", node.name, "")).parameters)
            assert [one.arg for one in node.args.args[1:] + node.args.kwonlyargs] == real[1:]


def test_with_no_screen_progress_goes_to_the_log(monkeypatch, caplog, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 1e-9)
    with caplog.at_level(logging.INFO, "manycast"):
        manycast.run(spec("linear", 3, 1), monthly())
    assert re.fullmatch(r"Fitting +\d+% after 00:\d\d, .* left", caplog.messages[-1])
    assert not capsys.readouterr().err


SLOW = """
import time
from manycast.engine.progress import progress_of
with progress_of("Fitting", 2, True) as advance:
    time.sleep(1.1)
    advance(1)
"""


def test_the_example_notebook_runs_and_a_kernel_shows_progress(tmp_path):
    book = nbformat.read(NOTEBOOK, 4)
    book.cells.append(nbformat.v4.new_code_cell(SLOW))
    NotebookClient(book, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [one for cell in book.cells for one in cell.get("outputs", [])]
    pages = "".join(one["data"].get("text/html", "") for one in outputs if "data" in one)
    assert "<svg" in pages
    assert "blend (used)" in pages
    assert "Fitting  50% |" in "".join(one.text for one in book.cells[-1].outputs)
