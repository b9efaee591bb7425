import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress

import pandas as pd
import pytest

from support import monthly

SPEC = "data: {path: sales.csv, id: id, time: date, target: y}\nhorizon: 3\n"


@pytest.fixture(autouse=True)
def sales(tmp_path):
    monthly().to_csv(tmp_path / "sales.csv", index=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPEC.replace("horizon", "horizn"), "horizn: unknown key. Did you mean 'horizon'?"),
        (SPEC.replace("3", "0"), "horizon: must be greater than or equal to 1; got 0."),
        (SPEC.replace("3", "true"), "horizon: must be a number"),
        (SPEC.replace("horizon: 3", ""), "horizon: this key is required"),
        (SPEC.replace("target", "traget"), "data.traget: unknown key. Did you mean 'target'?"),
        (SPEC.replace("sales", "sale"), "no file sale.csv. Did you mean 'sales.csv'?"),
        (SPEC.replace("time: date", "time: dat"), "no column 'dat'. Did you mean 'date'?"),
        (SPEC.replace("y}", "y, known: y}"), "column 'y' is named twice"),
        (SPEC.replace("y}", "y, gaps: zeros}"), "data.gaps: must be 'missing' or 'zero'"),
        (SPEC.replace("y}", "y, frequency: often}"), "data.frequency: cannot read 'often'"),
        (SPEC + "quantiles: [10, 90]", "quantiles.0: a level must lie between 0 and 1"),
        (SPEC + "backtest: {fold: 2}", "backtest.fold: unknown key. Did you mean 'folds'?"),
        (SPEC + "backtest: {window: 9}", "`window` needs `mode: sliding`"),
        (SPEC + "metric: bias", "metric: 'bias' is not a loss."),
        (SPEC + "preset: defualt", "Did you mean 'default'?"),
        (SPEC + "reconcile: {use: mint}", "reconcile: no reconciler 'mint'"),
        (SPEC + "executor: {use: local, worker: 1}", "Did you mean 'workers'?"),
        (SPEC + "models: {a: AutoETS}", "Did you mean 'statsforecast.AutoETS'?"),
        (
            SPEC + "models: {a: lightgmb}",
            "manycast: models.a: no model 'lightgmb'. Did you mean 'lightgbm'?",
        ),
        (SPEC + "models: {a: os.system}", "no model 'os.system'"),
        (SPEC + "models: {a: {season: 3}}", "models.a.use: this key is required"),
        (SPEC + "models: {a: {use: naive, calibate: true}}", "Did you mean 'calibrate'?"),
        (SPEC + "models: {a: {use: lightgbm, learnig_rate: 5}}", "learning_rate"),
        (SPEC + "models: {a: {use: statsforecast.AutoETS, dampd: true}}", "Did you mean 'damped'?"),
        (SPEC + "models: {a: naive}\nforecast: b", "forecast: no model is declared as 'b'"),
        (SPEC + "models: {seasonal_naive: naive}", "this name is kept"),
        (SPEC + "models: {pfn: naive}\npreset: default", "the preset has a model of that name"),
        (
            SPEC + "models: {ets: naive, e: {use: ensemble, members: [est]}}",
            "models.e.members: no model is declared as 'est'",
        ),
        (SPEC + "models: {e: {use: ensemble, members: [e]}}", "e -> e"),
        (
            SPEC + "models: {a: naive, e: {use: ensemble, members: [a], weights: [1, 2]}}",
            "one weight for each",
        ),
        (
            SPEC + "models: {a: naive, e: {use: ensemble, members: [a], weights: [-1]}}",
            "greater than or equal to 0",
        ),
        (
            SPEC + "models:\n  a: naive\n  a: drift",
            'line 5: not valid YAML: found duplicate key "a"',
        ),
        (SPEC + "models:\n\ta: naive", "Indent with spaces"),
        (SPEC + "seed: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        ("", "is not a spec"),
    ],
)
def test_bad_input_exits_2_with_the_place_and_the_way_out(cli, tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    done = cli("run", "spec.yaml", "--out", "run")
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert sorted(os.listdir()) == ["sales.csv", "spec.yaml"]


def test_a_table_and_a_horizon_are_enough_and_backends_leave_nothing_behind(python, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    arguments = ["run", "sales.csv", "--horizon", 3, "--out", "run"]
    done = python("-m", "manycast", *arguments, env=os.environ | {"TMPDIR": str(scratch)})
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("4 series, monthly (month starts), 2020-01-01 to 2024-12-01")
    assert "* blend" in done.stdout
    assert sorted(os.listdir(tmp_path)) == ["run", "sales.csv", "scratch"]
    assert os.listdir(scratch) == []
    forecast = pd.read_csv(tmp_path / "run/forecast.csv")
    assert list(forecast) == ["id", "date", "mean", "q0.1", "q0.5", "q0.9"]
    assert list(forecast["date"][:3]) == ["2025-01-01", "2025-02-01", "2025-03-01"]
    board = pd.read_csv(tmp_path / "run/leaderboard.csv")
    assert set(board["model"]) == {"ets", "theta", "pfn", "blend", "seasonal_naive"}


def test_paths_are_relative_to_the_spec_and_flags_override_it(cli, tmp_path):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/a.yaml").write_text(SPEC.replace("sales", "../sales") + "models: {m: drift}")
    assert "horizon 5" in cli("check", "specs/a.yaml", "--horizon", 5).out
    done = cli("backtest", "specs/a.yaml")
    assert done.status == 0
    assert "* m " in done.out
    assert sorted(os.listdir()) == ["sales.csv", "specs"]


def test_init_writes_a_spec_that_checks_and_never_replaces_one(cli, tmp_path):
    monthly().rename(columns={"id": "no: 1", "y": "null"}).to_csv("odd.csv", index=False)
    assert cli("init", "odd.csv", "--out", "odd.yaml").status == 0
    assert "4 series, monthly" in cli("check", "odd.yaml").out
    assert cli("init", "sales.csv", "--out", "odd.yaml").status == 2
    assert "odd.csv" in (tmp_path / "odd.yaml").read_text()


def test_init_puts_an_open_question_in_the_spec(cli):
    monthly().sample(frac=0.7, random_state=0).to_csv("sparse.csv", index=False)
    assert "# To settle: data.gaps" in cli("init", "sparse.csv").out


def test_predict_never_writes_over_its_input_or_the_run(cli, tmp_path):
    (tmp_path / "spec.yaml").write_text(SPEC + "models: {m: naive}")
    cli("run", "spec.yaml", "--out", "run")
    before = (tmp_path / "sales.csv").read_bytes()
    for out in ("sales.csv", "run/forecast.csv", "f.txt"):
        assert cli("predict", "run", "--data", "sales.csv", "--out", out).status == 2
    assert (tmp_path / "sales.csv").read_bytes() == before
    assert (
        cli("predict", "run", "--data", "sales.csv", "--out", "f.csv", "--series", "s.csv").status
        == 0
    )
    assert (tmp_path / "f.csv").read_text() == (tmp_path / "run/forecast.csv").read_text()
    assert (tmp_path / "s.csv").read_text() == (tmp_path / "run/series.csv").read_text()


def test_one_models_options_and_capabilities_are_shown(cli):
    out = cli("models", "statsforecast.AutoARIMA").out
    assert "max_p: 5" in out
    assert "known covariates: yes" in out
    assert "members: (required)" in cli("models", "ensemble").out


@pytest.mark.parametrize("command", ["--help", "models"])
def test_help_and_the_list_of_models_import_no_backend(python, command):
    done = python("-X", "importtime", "-m", "manycast", command)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "manycast.cli" in imported
    assert not imported & {
        "chronos",
        "darts",
        "lightgbm",
        "neuralforecast",
        "statsforecast",
        "numpy",
        "pyarrow",
    }


def test_long_work_shows_a_progress_bar_on_a_terminal(tmp_path):
    script = (
        "import time, support\n"
        "slow = support.direct(lambda h, f, t: time.sleep(0.4) or h.last(f.horizon))\n"
        "support.run(support.monthly(), 'custom', plugins=[slow])"
    )
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    tests = os.path.dirname(os.path.dirname(__file__))
    subprocess.run([sys.executable, "-c", script], stderr=terminal, cwd=tests, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        shown = os.read(reader, 10_000)
    os.close(reader)
    assert b"Fitting 100%" in shown
