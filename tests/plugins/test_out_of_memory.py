"""A backend that runs out of memory stops the run. It never leads to a fallback's forecast."""

import numpy as np
import pytest

from support import monthly, needs, run

TOO_MANY = 10**15


@pytest.mark.parametrize("name", ["AutoETS", "Naive"])
def test_in_statsforecast(name, monkeypatch):
    from statsforecast import models

    saved, fit = run(monthly(2, 20), f"statsforecast.{name}"), getattr(models, name).fit
    attempts = iter([TOO_MANY])

    def greedy(self, *arguments):
        np.empty(next(attempts, 0))
        return fit(self, *arguments)

    monkeypatch.setattr(getattr(models, name), "fit", greedy)
    with pytest.raises(MemoryError):
        run(monthly(2, 20), f"statsforecast.{name}")
    attempts = iter([TOO_MANY])
    with pytest.raises(MemoryError):
        saved.predict(monthly(2, 21))


@needs("manycast_neuralforecast", "manycast_darts")
@pytest.mark.parametrize("use", ["neuralforecast.MLP", "darts.TiDEModel"])
def test_in_a_network_too_large_for_any_machine(use):
    with pytest.raises(MemoryError):
        run(monthly(), {"use": use, "hidden_size": TOO_MANY, "device": "cpu"})


@needs("manycast_chronos")
def test_in_chronos():
    import torch

    hook = torch.nn.modules.module.register_module_forward_hook
    with hook(lambda *_: torch.empty(TOO_MANY)), pytest.raises(MemoryError):
        run(monthly(), {"use": "chronos", "model": "amazon/chronos-bolt-tiny"})
