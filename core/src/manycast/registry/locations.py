"""Turning what a user wrote for a file into a path, which may be a URL."""

import os
from os import PathLike
from pathlib import Path

from manycast.contract.paths import Url, is_url
from manycast.registry.plugins import Registry


def as_path(location: str | PathLike[str], folder: Path = Path()) -> Path:
    """Return a `Url`, or a local path with `~` expanded. A relative one is taken from `folder`.

    >>> manycast.as_path("sales.csv", manycast.as_path("s3://shop/spec.yaml").parent).as_uri()
    's3://shop/sales.csv'
    """
    if not is_url(location):
        return folder / os.path.expanduser(location)
    kind: type[Url] = Registry().get("url", "fsspec", "A URL")
    return kind.of(os.fspath(location))
