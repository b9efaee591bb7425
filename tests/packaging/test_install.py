"""The ways to install manycast, each into a new environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from packaging.version import Version

from support import monthly

pytestmark = pytest.mark.packaging
ROOT = Path(__file__).parents[2]
TO_MEMORY = "memory://shop/forecast.csv"
# On one worker, so that they are built once.
SHARES_WHEELS = pytest.mark.xdist_group("wheels")


def call(*command, folder, status=0):
    clean = {
        key: value for key, value in os.environ.items() if key not in ("VIRTUAL_ENV", "UV_NO_SYNC")
    }
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, env=clean, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def home(tmp_path):
    call(sys.executable, "-m", "venv", "env", folder=tmp_path)
    return tmp_path


def install(home, *arguments):
    call("uv", "pip", "install", "--python", "env", "--no-compile", *arguments, folder=home)


def installed(home):
    """The version of each package, by name."""
    lines = call("uv", "pip", "list", "--python", "env", "--format=freeze", folder=home)
    return dict(line.split("==") for line in lines.splitlines() if "==" in line)


def assert_runs_the_main_job(home):
    """The default forecast of a table, which is given by its URL."""
    monthly().to_csv(home / "sales.csv", index=False)
    table = (home / "sales.csv").as_uri()
    call("env/bin/manycast", "run", table, "--horizon", 6, "--out", "run", folder=home)
    assert len(pd.read_csv(home / "run/forecast.csv")) == 4 * 6
    assert "plotly" in (home / "run/report.html").read_text(encoding="utf-8")
    call("env/bin/manycast", "predict", "run", "--data", table, "--out", TO_MEMORY, folder=home)
    versions = installed(home)
    assert not {"statsforecast", "torch"} & versions.keys()
    assert Version(versions["pandas"]).major >= 3


@SHARES_WHEELS
def test_the_bundles_wheels_run_the_main_job_and_name_the_extra_for_statsforecast(wheels, home):
    bundle = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    install(home, "--find-links", wheels, *(f"{line.split()[0]}==0.1.0+src" for line in bundle))
    assert_runs_the_main_job(home)

    example = (ROOT / "specs/tourism.yaml").read_text()
    (home / "example.yaml").write_text(example.replace("_quarterly", "_quarterly, limit: 20"))
    spec = "{data: {path: sales.csv}, horizon: 3, models: {m: bagged_ets}, backtest: {folds: 0}}"
    (home / "bagged.yaml").write_text(spec)
    saved = ROOT / "tests/core/saved_runs/format1/run"
    commands = [
        ["run", "example.yaml", "--out", "example"],
        ["run", "bagged.yaml", "--out", "bagged"],
        ["predict", saved, "--data", saved.parent / "newer.parquet", "--out", "again.csv"],
    ]
    for command in commands:
        refusal = call("env/bin/manycast", *command, folder=home, status=2)
        assert 'pip install ".[statsforecast]"' in refusal
    install(home, "--find-links", wheels, "manycast-statsforecast==0.1.0+src")
    for command in commands:
        call("env/bin/manycast", *command, folder=home)
    assert len(pd.read_csv(home / "example/forecast.csv")) == 20 * 8


def test_pip_installs_the_bundle_from_a_git_url(home):
    files = call("git", "ls-files", "--cached", "--others", "--exclude-standard", folder=ROOT)
    for name in files.splitlines():
        if (ROOT / name).exists():
            (home / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, home / "repo" / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Snapshot"]):
        call("git", *command, folder=home / "repo")
    call("env/bin/pip", "install", "--no-compile", f"git+{(home / 'repo').as_uri()}", folder=home)
    assert_runs_the_main_job(home)


@SHARES_WHEELS
def test_core_alone_and_then_with_files_and_statsforecast(wheels, home):
    monthly().to_csv(home / "sales.csv", index=False)
    install(home, "--find-links", wheels, "manycast-core==0.1.0+src")
    script = """
import manycast, pandas
models = {"a": "naive", "b": {"use": "ensemble", "members": ["a", "seasonal_naive"]}}
print(manycast.run({"horizon": 3, "models": models}, pandas.read_csv("sales.csv")).forecast.shape)
"""
    assert call("env/bin/python", "-c", script, folder=home) == "(12, 6)\n"

    def run(model, status):
        (home / "s.yaml").write_text(
            f"data: {{path: sales.csv}}\nhorizon: 3\nmodels: {{m: {model}}}"
        )
        return call("env/bin/manycast", "run", "s.yaml", "--out", "run", folder=home, status=status)

    assert "pip install ./adapters/files" in run("naive", 2)
    plugins = ["manycast-files==0.1.0+src", "manycast-statsforecast==0.1.0+src"]
    install(home, "--find-links", wheels, *plugins)
    assert "* m " in run("statsforecast.AutoETS", 0)
    assert "lightgbm" not in installed(home)
    assert "pip install ./plugins/lightgbm" in run("lightgbm", 2)


@SHARES_WHEELS
def test_the_sktime_adapter_works_both_ways_with_only_what_it_declares(wheels, home):
    install(home, "--find-links", wheels, "manycast-sktime==0.1.0+src")
    script = """
from sktime.datasets import load_airline
from manycast_sktime import ManycastForecaster
forecaster = ManycastForecaster({"models": {"m": "sktime.NaiveForecaster"}})
print(forecaster.fit(load_airline(), fh=[1, 2]).predict().tolist())
"""
    # These are January and February 1960.
    assert call("env/bin/python", "-c", script, folder=home) == "[417.0, 391.0]\n"


@SHARES_WHEELS
def test_the_tutorial_works_as_written(wheels, home):
    names = ["manycast-files==0.1.0+src", "pytest"]
    install(home, "--find-links", wheels, *names)
    page, package = (ROOT / "docs/getting-started/tutorial.md").read_text(), home / "smoother"
    package.mkdir()
    for name, content in re.findall(
        r"^`(\w+\.\w+)` [^\n]*:\n\n```\w+\n(.*?)```", page, re.S | re.M
    ):
        (package / name).write_text(content)
    assert len(os.listdir(package)) == 6
    commands = re.search(r"```sh\n(.*?)```", page, re.S)[1].splitlines()
    for program, *arguments in map(str.split, commands):
        call(home / "env/bin" / program, *arguments, folder=package)
    board = pd.read_csv(package / "run/leaderboard.csv")
    assert set(board["model"]) == {"mine", "trend", "blend", "seasonal_naive"}
    assert board["model"][0] == "blend"
