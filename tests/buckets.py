"""Places at a URL for the tests: fsspec's memory, and an S3 server on loopback."""

import logging
from dataclasses import dataclass
from functools import cache
from uuid import uuid4

import fsspec
import pytest

from support import needs

NEEDS_S3 = needs("s3fs", "moto", "flask_cors")
SECRET = "dummy/secret+of-the-tests"


@dataclass
class Bucket:
    """A bucket, as seen past manycast."""

    url: str

    @property
    def system(self):
        system = fsspec.core.url_to_fs(self.url)[0]
        system.invalidate_cache()
        return system

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def put(self, name, content):
        self.system.pipe_file(
            self / name, content.encode() if isinstance(content, str) else content
        )

    def get(self, name):
        return self.system.cat_file(self / name)

    def names(self):
        start = self.url.partition("://")[2]
        return sorted(one.partition(f"{start}/")[2] for one in self.system.find(self.url))

    def contents(self):
        return {name: self.get(name) for name in self.names()}


@cache
def _server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return f"http://127.0.0.1:{server.get_host_and_port()[1]}"


def s3_environment(monkeypatch):
    """Start the server, and set the environment so that nothing else is ever contacted."""
    settings = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for variable, value in settings.items():
        monkeypatch.setenv(variable, value)
    for variable in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(variable, raising=False)
    for variable in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(variable, _server())


def s3_bucket(monkeypatch):
    s3_environment(monkeypatch)
    bucket = Bucket(f"s3://{uuid4().hex}")
    bucket.system.mkdir(bucket.url)
    return bucket


def memory_bucket():
    return Bucket(f"memory://{uuid4().hex}")


EITHER = pytest.mark.parametrize("kind", ["memory", pytest.param("s3", marks=NEEDS_S3)])


def bucket_of(kind, monkeypatch):
    return s3_bucket(monkeypatch) if kind == "s3" else memory_bucket()
