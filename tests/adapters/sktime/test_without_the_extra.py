import pytest

import manycast
from manycast.registry import plugins
from support import monthly, spec


def test_the_error_names_the_extra(monkeypatch):
    others = [point for point in plugins.installed_plugins() if point.name != "sktime"]
    monkeypatch.setattr(plugins, "installed_plugins", lambda: others)
    with pytest.raises(manycast.InputError, match=r'pip install "\.\[sktime\]"'):
        manycast.check(spec("sktime.ThetaForecaster"), monthly())
