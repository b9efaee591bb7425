"""The examples in core's docstrings run, and print what they show."""

import doctest
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manycast

CORE = Path(manycast.__file__).parent
MODULES = [
    ".".join(path.relative_to(CORE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(CORE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_run(name):
    imported = {"manycast": manycast, "np": np, "pd": pd}
    result = doctest.testmod(import_module(name), extraglobs=imported)
    assert result.attempted
    assert not result.failed
