"""Keeping a URL's password, token or signature apart from the URL.

They are taken out where the URL enters manycast, and held in this process's memory alone. What is
left, such as `https://***1@host/sales.csv`, can then be printed, hashed and saved like any path.
"""

import os
import re
import threading
from argparse import ArgumentTypeError

from manycast import InputError

_TAKE_CREDENTIALS = "http", "https", "ftp", "sftp", "ssh", "smb", "webhdfs"
# A password may hold any character, but `host:8080/a@b` is a port and a file's name.
_PARTS = re.compile(
    r"(?:(?P<user>[^/:@?]*:(?!\d+(?:[/?]|$)).*|[^/?]*)@)?(?P<rest>[^?]*)(?P<query>\?.*)?", re.S
)
_MARK = re.compile(r"\*\*\*(\d+)")
_SECRET_NAME = re.compile(r"KEY|SECRET|TOKEN|PASS|CREDENTIAL|CONNECTION_STRING|_SAS", re.I)
_SHORTEST_SECRET = 6

# Each has its scheme and host, so that no other URL can borrow it by its number.
_held: list[tuple[str, str, str, str]] = []
_holding = threading.Lock()


class BadUrl(InputError, ArgumentTypeError):
    """A URL that cannot be used. Of any other error, argparse would not show the message."""


def concealed(scheme: str, address: str) -> str:
    """Return what follows `scheme://`, with a numbered mark in place of any credentials."""
    found = _PARTS.fullmatch(address)
    user, rest, query = (found[key] or "" if found else "" for key in ("user", "rest", "query"))
    # Elsewhere a name alone is no secret, and on Azure it is the container.
    is_secret = ":" in user or bool(user and scheme.startswith("http"))
    if not (is_secret or query) or _MARK.fullmatch(user):
        return address
    if scheme not in _TAKE_CREDENTIALS:
        raise BadUrl(
            f"{scheme}://{'***@' * bool(user)}{rest}: such a URL takes no password and no `?` "
            "part. Remove that, and put the credentials in the environment."
        )
    own = scheme, rest.partition("/")[0], user, query
    with _holding:
        if own not in _held:
            _held.append(own)
        return f"***{_held.index(own) + 1}@{rest}"


def has_credentials(url: str) -> bool:
    """Whether a URL was given with credentials, which only the process that read it holds."""
    return "://***" in url


def revealed(url: str) -> str:
    """Return the URL as it was given. It is for fsspec alone."""
    if not has_credentials(url):
        return url
    scheme, _, address = url.partition("://")
    mark, _, rest = address.partition("@")
    own = next((one for number, one in enumerate(_held, 1) if mark == f"***{number}"), None)
    if own is None or own[:2] != (scheme, rest.partition("/")[0]):
        raise InputError(f"{url} has had its credentials taken out. Give the whole URL again.")
    return f"{scheme}://{own[2]}{'@' * bool(own[2])}{rest}{own[3]}"


def cause_of(error: Exception, url: str) -> str:
    """Return a backend's reason for a failure, with nothing in it that could be a credential."""
    kind = type(error).__name__
    if has_credentials(url):
        # A backend may quote any piece of the URL, in any encoding.
        status = getattr(error, "status", None)
        return f"the server answered {status}" if isinstance(status, int) else kind
    text = str(error)
    secrets = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
    for value in sorted(secrets, key=len, reverse=True):
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "***").replace(repr(value)[1:-1], "***")
    return " ".join(text.split())[:300].rstrip(".") or kind
