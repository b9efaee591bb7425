"""The flags for scheduled jobs: --json, --quiet, --verbose and --fail-on."""

import json
import os
import sys
from pathlib import Path

import pandas as pd
import pytest

import manycast
from manycast import Command, Registry
from manycast.engine import progress
from manycast_files.console import jobs
from support import monthly, plugin, spec, table

# The series `short` falls back, and `gone` has stopped.
TABLE = pd.concat([monthly(2, 30), table({"short": [1.0]}), table({"gone": [1, 2]}, end="2022-06")])


def strict(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    assert text.count("\n") == 1
    return json.loads(text, parse_constant=refuse)


@pytest.fixture
def ask(cli):
    """Run a command with --json, in a folder with a spec and its table."""
    TABLE.to_csv("t.csv", index=False)
    keys = {"output": "f.csv", "cache": {"path": "cache"}}
    Path("s.yaml").write_text(json.dumps(spec("smoothing", 3, 1, {"path": "t.csv"}, **keys)))

    def call(*words):
        done = cli(*words, "--json")
        said = strict(done.out)
        assert (said["status"], said["ok"]) == (done.status, done.status == 0)
        return said

    return call


def test_run_says_the_same_when_it_comes_from_the_cache(ask):
    first, second = (ask("run", "s.yaml", "--out", "r") for _ in range(2))
    saved = manycast.load("r")
    assert first["series"] == {"ok": 2, "fallback": 1, "new": 0, "stopped": 1}
    assert [one["message"] for one in first["notes"]] == list(saved.notes)
    assert {"fallback", "stopped_series"} <= {one["code"] for one in first["notes"]}
    assert [row["mae"] for row in first["leaderboard"]] == saved.leaderboard["mae"].tolist()
    assert any(None in row.values() for row in first["leaderboard"])
    on_disk = {str(one) for one in Path("r").rglob("*") if one.is_file()}
    assert set(first["files"]) == {*on_disk, "f.csv"}
    assert list(first["timings"]) == ["reading", "fitting", "saving", "output", "total"]
    assert (first["from_cache"], second["from_cache"]) == (False, True)
    for key in ("leaderboard", "notes", "series", "files", "run", "delivered"):
        assert first[key] == second[key], key


def test_every_command_prints_one_object(ask):
    use, newer = (
        ("r", "--data", "t.csv"),
        monthly(2, 30).assign(date=lambda t: t["date"] + pd.DateOffset(months=3)),
    )
    newer.to_csv("newer.csv", index=False)
    calls = {
        ("run", "s.yaml", "--out", "r"): "leaderboard",
        ("backtest", "s.yaml"): "leaderboard",
        ("check", "t.csv"): "notes",
        ("predict", *use, "--out", "p.csv"): "series",
        ("monitor", "r", "--data", "newer.csv"): "advice",
        ("explain", *use, "--total", "--out", "e.csv"): "files",
        ("compare", "r", "r"): "levels",
        ("diagnose", "s.yaml", "--chart", "d.html"): "files",
        ("init", "t.csv", "--out", "new.yaml"): "files",
        ("impact", "newer.csv", "--start", "2024-12-01", "--treated", "id=s0"): "effect",
        ("models",): "entries",
        ("transforms", "log"): "text",
        ("cache", "--path", "cache"): "bytes",
    }
    for words, key in calls.items():
        said = ask(*words)
        assert (said["command"], said["error"], bool(said[key])) == (words[0], None, True)
        assert "other" not in [one["code"] for one in said["notes"]], said["notes"]
    for name in Registry().entries("command"):
        assert "--fail-on CODE" in ask(name, "--help")["text"]


@pytest.mark.parametrize(
    ("words", "status", "code"),
    [
        (["run", "s.yaml"], 2, "usage"),
        (["nonsense"], 2, "usage"),
        (["check", "s.yaml", "--fail-on", "falback"], 2, "usage"),
        (["check", "absent.yaml"], 2, "input"),
        (["check", "s.yaml", "--horizon", "0"], 2, "input.horizon"),
        (["check", "s.yaml", "--target", "absent"], 2, "input.data.target"),
        (["run", "s.yaml", "--out", "r", "--fail-on", "fallback"], 3, "note.fallback"),
    ],
)
def test_a_failure_has_a_code(ask, words, status, code):
    said = ask(*words)
    assert (said["status"], said["error"]["code"]) == (status, code)
    assert said["error"]["message"]


def test_fail_on_finishes_the_work_and_ignores_other_notes(ask, cli):
    assert cli("run", "s.yaml", "--out", "r", "--fail-on", "new_series").status == 0
    os.remove("f.csv")
    done = cli("run", "s.yaml", "--out", "r", "--fail-on", "new_series", "--fail-on", "fallback")
    assert (done.status, Path("f.csv").exists()) == (3, True)
    assert done.err.startswith("manycast: --fail-on fallback: m: 1 of 3 series")


def crash(options):
    print("half")
    raise KeyError("oops")


def print_json(options):
    print(json.dumps({"own": options.json}))


def test_another_plugins_command_needs_no_change(cli, monkeypatch):
    def own_flag(parser):
        parser.add_argument("--json", action="store_true")

    commands = {
        "crash": Command("crash", f"{__name__}:crash", "nothing"),
        "own": Command("has its own", f"{__name__}:print_json", "nothing", own_flag),
        "plain": Command(
            "prints", f"{__name__}:print_json", "nothing", lambda one: one.set_defaults(json=1)
        ),
    }
    monkeypatch.setattr(
        sys.modules["manycast.cli"], "Registry", lambda: Registry([plugin(commands=commands)])
    )
    assert strict(cli("own", "--json").out) == {"own": True}
    assert strict(cli("plain", "--json").out)["result"] == {"own": 1}
    said = strict((done := cli("crash", "--json")).out)
    assert (done.status, said["error"]["code"], said["text"]) == (1, "internal", "half\n")
    assert "Traceback" in done.err


def test_what_a_child_process_prints_stays_out_of_the_json(python):
    script = (
        "import os, sys, manycast.cli, manycast_files.catalogue as c\n"
        "c.show = lambda options: os.system('echo stray')\n"
        "sys.exit(manycast.cli.main(['models', '--json']))"
    )
    done = python("-c", script)
    assert (strict(done.stdout)["ok"], done.stderr) == (True, "stray\n")


def test_progress_is_logged_unless_quiet_and_stages_if_verbose(ask, cli, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(jobs, "SECONDS_BETWEEN_SIGNS", 0.01)
    plain, quiet, verbose = (
        cli("run", "s.yaml", "--out", "r", "--horizon", horizon, *flags)
        for horizon, flags in enumerate([(), ["--quiet"], ["--verbose"]], 1)
    )
    assert ("100% after" in plain.err, "Stage" in plain.err) == (True, False)
    assert "Still working after 0:00:00." in plain.err
    assert (quiet.status, quiet.out, quiet.err) == (0, "", "")
    assert "Stage: fitting" in verbose.err
    assert "manycast: " in cli("check", "absent.yaml", "--quiet").err
