"""LGT and DLT keep the contract, and leave the program around them as it was."""

import re
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

import manycast
from manycast.testing import MODEL_CHECKS
from support import monthly, needs, run, spec

pytestmark = needs("manycast_bayesian")

SHORT_CHAINS = {"estimator": "mcmc", "chains": 1, "warmup": 80, "draws": 40, "unconverged": "keep"}
MODELS = {
    "lgt": "lgt",
    "dlt": "dlt",
    "lgt-mcmc": {"use": "lgt", **SHORT_CHAINS},
    "dlt-mcmc": {"use": "dlt", **SHORT_CHAINS},
}


@pytest.mark.slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
@pytest.mark.parametrize("name", MODELS)
def test_it_keeps_the_contract(name, check):
    check(MODELS[name])


@pytest.mark.slow
def test_a_blend_in_workers_is_the_same_as_in_this_process():
    models = {"a": "lgt", "b": "dlt", "blend": {"use": "ensemble", "members": ["a", "b"]}}
    here, there = (run(monthly(), models, folds=2, executor={"workers": n}) for n in (0, 1))
    np.testing.assert_allclose(here.forecast["q0.9"], there.forecast["q0.9"])
    assert there.paths is not None
    losses = there.leaderboard.set_index("model")["sql"]
    assert max(losses["a"], losses["b"]) < losses["seasonal_naive"]


@pytest.mark.slow
def test_jax_is_imported_only_to_fit_and_keeps_its_settings(python):
    script = """
import os, sys
import numpy as np
from manycast import Panel, Task
from manycast_bayesian.models import Dlt
assert "jax" not in sys.modules
import jax
before = dict(os.environ), dict(jax.config.values)
Dlt().fit(Panel.of([np.random.default_rng(0).normal(size=30)]), Task(horizon=2))
assert dict(os.environ) == before[0]
assert before[1].items() <= dict(jax.config.values).items()
assert jax.numpy.ones(1).dtype == np.float32
"""
    done = python("-c", script)
    assert done.returncode == 0, done.stderr


def test_the_manuals_spec_is_valid():
    page = (Path(__file__).parents[3] / "docs/reference/bayesian.md").read_text()
    [block] = re.findall(r"```yaml\n(.*?)```", page, re.S)
    assert "Delivered" in manycast.check(spec() | YAML(typ="safe").load(block), monthly())


def test_the_optimiser_finds_the_minimum_of_each_problem():
    from manycast_bayesian.lbfgs import minimise

    centres = np.array([1.0, -2.0, 3.0])

    def rosenbrock(points, rows):
        (x, y), a = points.T, centres[rows]
        gradient = 2 * (x - a) - 400 * x * (y - x**2), 200 * (y - x**2)
        return (x - a) ** 2 + 100 * (y - x**2) ** 2, np.column_stack(gradient)

    found = minimise(rosenbrock, np.tile([-1.2, 1.0], (3, 1)))
    np.testing.assert_allclose(found, np.column_stack([centres, centres**2]), rtol=0.02)
