"""The manual is current: generated pages, links, examples and specs."""

import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import manycast
from support import EVERY_BACKEND, needs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@needs("manycast_dask")
@pytest.mark.parametrize(
    "name", ["spec", "api", "hooks", pytest.param("model-table", marks=EVERY_BACKEND)]
)
def test_generated_pages_match_the_code(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    name = f"reference/{name}.md"
    page = runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"][name]
    assert (ROOT / "docs" / name).read_text() == page(), "run docs/generate.py"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_readme_shows_the_example_as_it_is():
    assert (ROOT / "examples/retail.yaml").read_text() in PAGES[0].read_text()


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path, id=path.name, marks=[EVERY_BACKEND] if "darts" in path.read_text() else []
        )
        for path in sorted((ROOT / "specs").glob("*.yaml"))
    ],
)
def test_example_specs_check(path, tmp_path):
    spec = YAML(typ="safe").load(path)
    if "path" in spec["data"]:
        write_table_for(spec, tmp_path / spec["data"]["path"])
        path = shutil.copy(path, tmp_path)
    assert "Delivered" in manycast.check(path)


def write_table_for(spec, path):
    """A generated table with the columns of a spec that is written for the user's own file."""
    data, dates = spec["data"], pd.date_range("2020-01-01", periods=200)
    table = pd.DataFrame({data["time"]: dates, data["target"]: np.arange(200.0) % 7})
    table[list({*data["id"], *data.get("static", ())})] = "a"
    table[data.get("known", [])] = 1.0
    table.loc[200 - spec["horizon"] :, data["target"]] = np.nan
    getattr(table, f"to_{path.suffix[1:]}")(path)


@pytest.mark.parametrize(
    "name", ["reference/python.md", "how-to/plugins.md", "how-to/notebooks.md"]
)
def test_python_examples_run(name, python):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(), re.S)
    assert blocks
    done = python("-c", "\n".join(blocks))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        ("Retail", r"\(\+2[1-9]\.\d%\) at the \d+ points"),
        ("Wind", r"Scenario calmer: -.*\n.*Scenario windier: \+"),
        ("Grid", r"Scenario cold_snap: \+"),
    ],
)
def test_the_walk_throughs_run_as_written(section, expected, cli, tmp_path):
    page = (ROOT / "docs/getting-started/walk-throughs.md").read_text()
    [text] = [part for part in page.split("\n## ") if part.startswith(section)]
    printed = followed(text, cli, tmp_path)
    assert re.search(expected, printed), printed
    assert next(tmp_path.glob("*/report.html"))


def followed(text, cli, folder):
    """Make the examples' tables in `folder`, run a page's commands, and return what they print."""
    for name in ("generate.py", *(path.name for path in (ROOT / "examples").glob("*.yaml"))):
        shutil.copy(ROOT / "examples" / name, folder)
    runpy.run_path(folder / "generate.py")
    for spec in folder.glob("*.yaml"):
        # The other cores are running tests too.
        spec.write_text(f"{spec.read_text()}executor: {{workers: 0}}\n")
    printed = ""
    for command in re.findall(r"^manycast (.*)", text, re.M):
        done = cli(*command.split())
        assert done.status == 0, done.err
        printed += done.out
    return printed


def test_the_planners_two_months_run_as_written(cli, tmp_path):
    page = (ROOT / "docs/getting-started/monthly-planning.md").read_text()
    assert (ROOT / "examples/planning.yaml").read_text() in page
    printed = followed(page, cli, tmp_path)
    assert (tmp_path / "overrides.csv").read_text() in page
    for words in (
        "The backtest forecast from 2024-01-01, 2024-04-01",
        "Weights of both: blend 0.[0-3]",
        "service level achieved was (9|100)",
        "'Harbour festival' helped",
        "'Sales expects a new customer' hurt",
        "from 2025-02-03 to 2025-03-31, which both forecast",
    ):
        assert re.search(words, printed), words
    january = manycast.load(tmp_path / "january")
    forecast = january.forecast.query("level == 'store/item'")
    means = forecast.groupby(["store", "item"])["model_mean"].mean()
    # The data was made with these levels, and a winter season of up to 15%.
    assert means["hill", "cocoa"] == pytest.approx(0.7 * 200 * 1.15, rel=0.15)
    assert means["hill", "green tea"] == pytest.approx(0.7 * 380 * 1.15, rel=0.15)
    assert "tea" not in set(forecast["item"])
    assert january.periods["actual"].max() > 0
    assert (pd.read_csv(tmp_path / "orders.csv")["safety_stock"] > 0).all()
    assert (tmp_path / "changes.html").exists()


def test_every_public_name_has_a_docstring():
    public = runpy.run_path(str(ROOT / "docs/python_pages.py"))["public_objects"]()
    assert sorted(one.name for one in public) == sorted(manycast.__all__)
    methods = [
        method
        for one in public
        if one.is_class
        for name, method in one.functions.items()
        if not name.startswith("_")
    ]
    assert [one.path for one in [*public, *methods] if not one.docstring] == []


def test_every_public_name_imports():
    assert all(getattr(manycast, name) for name in manycast.__all__)
