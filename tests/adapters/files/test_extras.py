import re
import tomllib
from pathlib import Path

import pytest

import manycast
from manycast.registry import plugins
from manycast_files.extras import EXTRAS
from support import monthly, spec

ROOT = Path(__file__).parents[3]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
USUAL = {line.split()[0] for line in PROJECT["dependencies"]}


@pytest.fixture
def everything(monkeypatch):
    """The registry as it is, after which only the usual installation's plugins are found."""
    whole = manycast.Registry()
    usual = [point for point in plugins.installed_plugins() if point.dist.name in USUAL]
    monkeypatch.setattr(plugins, "installed_plugins", lambda: usual)
    return whole


def test_asking_for_any_optional_model_names_its_extra(everything):
    usual = manycast.Registry()
    for name in everything.entries("model").keys() - usual.entries("model").keys():
        with pytest.raises(manycast.InputError) as refusal:
            usual.entry("model", name, "models.m")
        [extra] = re.findall(r'pip install "\.\[(\w+)\]"', str(refusal.value))
        package = re.match(r"[\w-]+", PROJECT["optional-dependencies"][extra][0])[0]
        points = plugins.metadata.distribution(package).entry_points
        assert any(name in point.load().manycast_models() for point in points)


@pytest.mark.usefixtures("everything")
def test_the_refusal_reaches_a_spec():
    with pytest.raises(manycast.InputError, match=r'models.m.*pip install "\.\[bayesian\]"'):
        manycast.check(spec("lgt"), monthly())


def test_every_listed_extra_exists():
    assert EXTRAS.keys() <= PROJECT["optional-dependencies"].keys()
