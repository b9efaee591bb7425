"""Every model that has a `device` option, on a CUDA device. These are skipped without one."""

import os

import numpy as np
import pandas as pd
import pytest

import manycast
from support import monthly, needs, run

pytestmark = pytest.mark.slow

REGISTRY = manycast.Registry()
TORCH_PLUGINS = "manycast_darts", "manycast_gluonts", "manycast_networks", "manycast_neuralforecast"
NAMES = [
    name
    for name, entry in REGISTRY.entries("model").items()
    if isinstance(entry, manycast.Deferred) and entry.target.startswith(TORCH_PLUGINS)
]
PRETRAINED = {"use": "chronos", "model": "amazon/chronos-bolt-tiny"}
CHRONOS = {
    "bolt": PRETRAINED,
    "chronos-2": {"use": "chronos", "cross_learning": True},
    "fine-tuned": {"use": "chronos", "fine_tune": 5},
}
PREDICT = "import manycast; manycast.load('run').predict('sales.parquet').to_parquet('cpu.parquet')"


@pytest.fixture
def allocations():
    """Counts the blocks of GPU memory that this process has asked for."""
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return lambda: torch.cuda.memory_stats().get("allocation.all.allocated", 0)


def briefly_trained(name):
    if "device" not in REGISTRY.get("model", name, "test").model_fields:
        pytest.skip("it runs only on the CPU")
    return {"use": name, "max_steps": 30}


@pytest.mark.parametrize("name", [*NAMES, *CHRONOS])
def test_a_run_on_the_gpu_forecasts_alike_where_there_is_none(name, allocations, python, tmp_path):
    frame, before = monthly(length=96), allocations()
    found = run(frame, CHRONOS.get(name) or briefly_trained(name))
    assert allocations() > before
    assert set(found.series["status"]) == {"ok"}

    found.save(tmp_path / "run")
    again = manycast.load(tmp_path / "run").predict(frame)
    np.testing.assert_allclose(again["mean"], found.forecast["mean"], rtol=1e-3)

    frame.to_parquet(tmp_path / "sales.parquet")
    done = python("-c", PREDICT, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stderr) == (0, "")
    # A model that samples draws other numbers on another device.
    moved = (pd.read_parquet(tmp_path / "cpu.parquet")["q0.5"] - again["q0.5"]).abs()
    assert moved.mean() < 0.15 * (again["q0.9"] - again["q0.1"]).mean()


@needs("manycast_chronos", "manycast_darts", "manycast_neuralforecast")
@pytest.mark.usefixtures("allocations")
def test_several_workers_share_the_device():
    trained = ("neuralforecast.NHITS", "darts.NHiTSModel")
    models = {name.partition(".")[0]: briefly_trained(name) for name in trained}
    models = {name: one | {"device": "cuda"} for name, one in (models | {"c": PRETRAINED}).items()}
    blend = {"use": "ensemble", "members": list(models)}
    found = run(monthly(), models | {"blend": blend}, folds=2, executor={"workers": 3})
    assert found.leaderboard["fallbacks"].eq(0).all()
    assert set(found.series["status"]) == {"ok"}
