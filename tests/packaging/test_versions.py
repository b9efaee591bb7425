"""Every requirement has a lower bound, and the tests pass at those bounds and at the newest."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from support import needs

ROOT = Path(__file__).parents[2]
WORKSPACE = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECTS = {
    folder.name: tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for pattern in WORKSPACE["tool"]["uv"]["workspace"]["members"]
    for folder in sorted(ROOT.glob(pattern))
}
# These narrow the versions of the rest, so they are tested apart.
HEAVY = ["bayesian", "chronos", "darts", "gluonts", "neuralforecast", "sklearn", "sktime"]
HEAVY_TESTS = [next(ROOT.glob(f"tests/*/{name}")) for name in HEAVY]
HEAVY_TESTS += ["tests/plugins/networks", "tests/cases/test_backends_together.py"]
LIGHT = [name for name in PROJECTS if name not in HEAVY]
# The documented jobs, every adapter and plugin, and the parts of core that lean on a library.
CORE = "check cli data dates faults host notebook parsers plugins storage stores"
LIGHT_TESTS = ["tests/test_docs.py", "tests/adapters", "tests/plugins", "tests/cases/test_times.py"]
LIGHT_TESTS += [f"tests/core/test_{name}.py" for name in CORE.split()]
# Linters, and what drives a browser.
UNUSED_TOOLS = {"import-linter", "mkdocs", "mypy", "pandas-stubs", "playwright", "ruff"}


def requirements(*names):
    """What these distributions and their extras require of other projects."""
    for project in map(PROJECTS.get, names):
        for group in (project["dependencies"], *project.get("optional-dependencies", {}).values()):
            yield from (Requirement(line) for line in group if not line.startswith("manycast-"))


def lower_bound(requirement):
    bounds = (Version(one.version) for one in requirement.specifier if one.operator == ">=")
    return max(bounds, default=None)


def test_every_requirement_has_a_lower_bound():
    found = list(requirements(*PROJECTS))
    assert {"numpy", "holidays", "prophet"} <= {one.name for one in found}
    assert [str(one) for one in found if lower_bound(one) is None] == []


class Environment:
    """A new virtual environment, outside the checkout."""

    def __init__(self, folder, python=sys.executable):
        self.folder, self.python = folder, folder / "bin/python"
        self.call("uv", "venv", "--python", python, folder)
        [self.site] = folder.glob("lib/*/site-packages")

    def call(self, *command, folder=None):
        own = {"VIRTUAL_ENV": str(self.folder), "PATH": f"{self.folder}/bin:{os.environ['PATH']}"}
        inherited = {key: one for key, one in os.environ.items() if not key.startswith("PYTEST_")}
        done = subprocess.run(
            list(map(str, command)),
            cwd=folder or self.folder.parent,
            env=inherited | own,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def versions(self):
        found = metadata.distributions(path=[str(self.site)])
        return {canonicalize_name(one.name): Version(one.version) for one in found}

    def listing(self, name, lines):
        (path := self.folder / name).write_text("\n".join(map(str, lines)))
        return path

    def install(self, lines, *options):
        # An index's torch may bring several GB of CUDA.
        without = ["--excludes", self.listing("excluded.txt", ["torch"])]
        wanted = ["--requirements", self.listing("wanted.txt", lines)]
        self.call("uv", "pip", "install", *wanted, *without, *options)

    def install_libraries(self, names, resolution):
        """Install what these distributions require. torch is borrowed from this environment."""
        wanted = list(requirements(*names))
        if any(one.name == "torch" for one in wanted):
            torch = metadata.distribution("torch")
            for top in {path.parts[0] for path in torch.files} - {".."}:
                (self.site / top).symlink_to(torch.locate_file(top))
            # Their bounds are torch's business, so they are not left to `resolution`.
            own = (Requirement(line) for line in torch.requires)
            used = (one for one in own if not one.marker or one.marker.evaluate({"extra": ""}))
            declared = {one.name for one in wanted}
            wanted += [
                f"{one.name}=={metadata.version(one.name)}"
                for one in used
                if one.name not in declared
            ]
        self.install(wanted, "--resolution", resolution, "--only-binary", ":all:")

    def install_manycast(self, names, wheels):
        """Add these distributions and what the tests need, and change no library's version."""
        dev = map(Requirement, WORKSPACE["dependency-groups"]["dev"])
        tools = [one for one in dev if one.name not in UNUSED_TOOLS]
        ours = [f"{PROJECTS[name]['name']}=={PROJECTS[name]['version']}" for name in names]
        before = self.versions()
        kept = self.listing("kept.txt", (f"{name}=={one}" for name, one in before.items()))
        # Many tests of other parts use a StatsForecast model. Those take arrays, and so run on a
        # pandas that their library does not allow.
        pandas = self.listing("pandas.txt", [f"pandas=={before['pandas']}"])
        self.install([*ours, *tools], "-f", wheels, "--constraints", kept, "--overrides", pandas)

    def run_tests(self, *selection):
        options = ["-q", "--tb=short", "-p", "no:cacheprovider"]
        temporary = f"--basetemp={self.folder.parent / 'tmp'}"
        command = self.python, "-m", "pytest", *options, temporary, *selection
        print(self.call(*command, folder=ROOT))


def at_the_lowest(folder, names, wheels):
    """An environment with these distributions, and the oldest libraries that they allow."""
    lowest = Environment(folder)
    lowest.install_libraries(names, "lowest-direct")
    lowest.install_manycast(names, wheels)
    return lowest


def untried(wanted, environment):
    """The requirements whose bound proves nothing, since something forced a newer version."""
    installed = environment.versions()
    return {
        f"{one} got {installed[name]}"
        for one in wanted
        if (not one.marker or one.marker.evaluate())
        and installed[name := canonicalize_name(one.name)] != lower_bound(one)
    }


@pytest.mark.slow
def test_the_jobs_pass_at_the_lowest_versions(tmp_path, wheels):
    lowest = at_the_lowest(tmp_path / "env", LIGHT, wheels)
    assert not untried(requirements(*LIGHT), lowest)
    lowest.run_tests(*LIGHT_TESTS)


@pytest.mark.slow
@needs("torch")
def test_the_heavy_backends_pass_at_their_lowest_versions(tmp_path, wheels):
    lowest = at_the_lowest(tmp_path / "env", PROJECTS, wheels)
    # The lighter environment tries those that it shares with them.
    tried = {"torch", *map(str, requirements(*LIGHT))}
    own = (one for one in requirements(*HEAVY) if not {one.name, str(one)} & tried)
    assert not untried(own, lowest)
    lowest.run_tests(*HEAVY_TESTS)


def newest_python():
    command = ["uv", "python", "list", "cpython", "--only-installed", "--output-format=json"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    released = [one for one in found if not Version(one["version"]).is_prerelease]
    return max(released, key=lambda one: Version(one["version"]))["path"]


def at_the_newest(folder, names, wheels, python=sys.executable):
    """An environment with these distributions, which records what they use that is deprecated."""
    newest = Environment(folder, python)
    # These would hold pandas back, by a library or by an extra.
    on_pandas_2 = {"bootstrap", "gluonts", "sklearn", "statsforecast"}
    newest.install_libraries(set(names) - on_pandas_2, "highest")
    newest.install_manycast(names, wheels)
    assert newest.versions()["pandas"].major >= 3
    shutil.copy(Path(__file__).with_name("deprecations.py"), newest.site)
    (newest.site / "deprecations.pth").write_text("import deprecations")

    # The record must see through the engine's own silencing.
    warns = "import manycast, warnings\nwith manycast.quiet(): warnings.warn('old', FutureWarning)"
    (newest.site / "manycast_canary.py").write_text(warns)
    newest.call(newest.python, "-c", "import manycast_canary")
    assert deprecated(newest) == ["manycast_canary.py:2: old"]
    (folder / "deprecations.log").write_text("")
    return newest


def deprecated(environment):
    return sorted(set((environment.folder / "deprecations.log").read_text().splitlines()))


@pytest.mark.slow
def test_the_jobs_pass_at_the_newest_versions_with_nothing_deprecated(tmp_path, wheels):
    newest = at_the_newest(tmp_path / "env", LIGHT, wheels, newest_python())
    assert newest.versions()["numpy"] >= Version("2.6"), "put a newer Python on the PATH"
    newest.run_tests(*LIGHT_TESTS)
    assert deprecated(newest) == []


@pytest.mark.slow
@needs("torch")
def test_the_heavy_backends_pass_at_their_newest_versions_with_nothing_deprecated(tmp_path, wheels):
    # Dask would bring a newer toolz than GluonTS allows.
    newest = at_the_newest(tmp_path / "env", PROJECTS.keys() - {"dask"}, wheels)
    newest.run_tests(*HEAVY_TESTS)
    assert deprecated(newest) == []
