import re
from pathlib import Path

import pytest

from support import needs

PAGE = Path(__file__).parents[3] / "docs/how-to/other-libraries.md"


@needs("manycast_sktime")
@pytest.mark.slow
def test_the_pages_examples_run(python):
    done = python("-c", "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)))
    assert done.returncode == 0, done.stderr
    assert "Weights of blend" in done.stdout
    assert "coverage_level80" in done.stdout
