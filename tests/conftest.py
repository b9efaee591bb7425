import gc
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import settings

from manycast.cli import main
from troubles import install

# With every backend imported, each full collection walks millions of objects.
gc.set_threshold(50_000)
# A test of the cache names a folder of its own.
os.environ["MANYCAST_CACHE"] = "off"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call


@pytest.fixture
def site(monkeypatch, tmp_path):
    """The folder of an installed plugin, whose model `moody` misbehaves on request."""
    monkeypatch.syspath_prepend(install(tmp_path / "site"))
    yield tmp_path / "site"
    sys.modules.pop("moody_plugin", None)


@pytest.fixture
def python(tmp_path):
    """Run Python in a new process, from the test's folder."""

    def call(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    return call
