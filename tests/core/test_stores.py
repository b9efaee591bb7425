"""Stores and middleware from a third party, as the manual shows them; and core with neither."""

import json
import re
from importlib.metadata import EntryPoint
from pathlib import Path

import pandas as pd
import pytest

import manycast
from manycast import InputError, testing
from manycast.registry import plugins
from support import monthly, plugin, run, spec

PAGE = Path(__file__).parents[2] / "docs/how-to/stores.md"
PLACE = "bucket://runs/new.zip"


@pytest.fixture
def example():
    """The names that the page's program defines, once it has run."""
    names = {"__name__": "example"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)), names)
    return names


@pytest.fixture
def installed(example, monkeypatch, capsys, tmp_path):
    """Installs the page's plugins for the commands, and writes a spec with its table."""
    both = plugin(stores={"bucket": example["Bucket"]}, middleware={"tracing": example["Tracing"]})
    monkeypatch.setitem(globals(), "BOTH", both)
    points = [*plugins.installed_plugins(), EntryPoint("both", f"{__name__}:BOTH", "manycast")]
    monkeypatch.setattr(plugins, "installed_plugins", lambda: points)
    monthly(2).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "s.yaml").write_text(json.dumps(spec("drift", data={"path": "t.csv"})))
    example["TRACE"].clear()
    capsys.readouterr()


def test_a_plugins_store_gives_back_the_run_that_it_was_given(example):
    saved = run(monthly(2), "drift", plugins=example["plugins"])
    saved.save(PLACE)
    opened = manycast.load(PLACE, plugins=example["plugins"])
    assert PLACE in example["BUCKET"]
    pd.testing.assert_frame_equal(opened.predict(monthly(2)), saved.forecast)
    with pytest.raises(InputError, match=r"End bucket://new in \.zip"):
        saved.save("bucket://new")
    with pytest.raises(InputError, match="knows no URLs that start with other://"):
        saved.save("other://runs/new.zip")


def test_the_suites_pass_the_manuals_plugins_and_fail_a_store_that_keeps_its_first_run(example):
    class Stale(example["Bucket"]):
        def save(self, run):
            if self.location not in example["BUCKET"]:
                super().save(run)

    [store_check], [middleware_check] = testing.STORE_CHECKS, testing.MIDDLEWARE_CHECKS
    store_check(PLACE, example["plugins"])
    middleware_check(example["TracingPlugin"]())
    with pytest.raises(AssertionError, match="not whole"):
        store_check("bucket://other.zip", [plugin(stores={"bucket": Stale})])


def test_the_commands_use_a_plugins_store_and_middleware(example, installed, cli):
    assert cli("run", "s.yaml", "--out", "bucket://new").status == 2
    assert not example["TRACE"]
    done = cli("run", "s.yaml", "--out", PLACE)
    assert example["TRACE"]
    assert done.out.endswith(f"Traced {len(example['TRACE'])} jobs.\nThe run is in {PLACE}\n")
    assert cli("predict", PLACE, "--data", "t.csv", "--out", "f.parquet").status == 0
    pd.testing.assert_series_equal(
        pd.read_parquet("f.parquet")["mean"], manycast.load(PLACE).forecast["mean"]
    )
    with pytest.raises(InputError, match="cannot hold a forecast in parts"):
        manycast.run_in_parts("s.yaml", PLACE)


def test_middleware_sees_every_job_that_the_cache_does_not_answer(example, tmp_path):
    def traced(**keys):
        example["TRACE"].clear()
        run(monthly(3), {"line": "drift"}, folds=2, plugins=[example["TracingPlugin"]()], **keys)
        return sum(series for name, series, _ in example["TRACE"] if name == "line")

    cache = {"path": str(tmp_path / "cache")}
    assert [traced(cache=False), traced(cache=cache), traced(cache=cache)] == [9, 9, 0]


def test_core_alone_names_the_plugin_to_install(monkeypatch, tmp_path):
    class Nowhere(manycast.Cache):
        def get(self, label, key): ...
        def put(self, label, key, content): ...

    monkeypatch.setattr(plugins, "installed_plugins", list)
    for call in (run(monthly(), "naive").save, manycast.load):
        with pytest.raises(InputError, match=r"pip install \./adapters/files"):
            call(tmp_path / "run")
    with pytest.raises(InputError, match=r"pip install \./adapters/cache"):
        run(monthly(), "naive", cache="own", plugins=[plugin(caches={"own": Nowhere})])


def test_a_specs_output_uses_the_writer_of_an_installed_plugin(monkeypatch, tmp_path):
    writer = plugin(writers={".txt": lambda table, path: path.write_text(f"{len(table)} rows")})
    monkeypatch.setitem(globals(), "WRITER", writer)
    points = [*plugins.installed_plugins(), EntryPoint("writer", f"{__name__}:WRITER", "manycast")]
    monkeypatch.setattr(plugins, "installed_plugins", lambda: points)
    run(monthly(2), "drift", 3, output=str(tmp_path / "forecast.txt"))
    assert (tmp_path / "forecast.txt").read_text() == "6 rows"
