import subprocess
from pathlib import Path
from uuid import uuid4

import pytest


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """A folder with the wheel of every distribution."""
    # uv would take an earlier wheel from its cache if the path and the version were the same.
    folder = tmp_path_factory.mktemp(f"wheels-{uuid4().hex}")
    command = ["uv", "build", "--quiet", "--all-packages", "--out-dir", folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    return folder
