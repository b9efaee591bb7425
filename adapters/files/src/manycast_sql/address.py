"""Where a database is, with its password kept out of the spec."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import ClassVar
from urllib.parse import unquote, unquote_plus

import sqlalchemy as sa
from pydantic import ConfigDict, Field, field_validator

from manycast import InputError, Options, Url

_SECRET = re.compile(r"(pass(word|wd|phrase)?\d?|pwd|secret|token|(api|access)_?key)\s*=", re.I)
_USE_THE_ENVIRONMENT = (
    "the spec is saved with the run, so put the password in an environment variable, "
    "and name that in `password_env`"
)


class Address(Options):
    """The options that reading and writing share."""

    model_config = ConfigDict(hide_input_in_errors=True)
    withheld: ClassVar[Mapping[str, str]] = {"password": _USE_THE_ENVIRONMENT}
    place: ClassVar[str]
    """The spec's key that holds these options."""

    url: str
    """A SQLAlchemy URL with no password, such as `postgresql://ana@host/shop`."""
    password_env: str | None = None
    """The environment variable that holds the password."""
    schema_name: str | None = Field(None, alias="schema", min_length=1)
    """The table's schema, if not the default one."""

    # Both run before pydantic's own checks, whose messages repeat the value.
    @field_validator("url", mode="before")
    @classmethod
    def _holds_no_password(cls, url: object) -> object:
        parsed = None
        with suppress(sa.exc.ArgumentError, ValueError):
            parsed = sa.make_url(url) if isinstance(url, str) else None
        if parsed is None:
            raise ValueError("write it as postgresql://user@host/name or sqlite:///file.db.")
        if parsed.password or _SECRET.search(unquote_plus(str(url))):
            raise ValueError(f"it holds a password; {_USE_THE_ENVIRONMENT}.")
        return url

    @field_validator("password_env", mode="before")
    @classmethod
    def _names_a_variable(cls, name: object) -> object:
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise ValueError("give a variable's name alone, such as DB_PASSWORD.")
        return name

    def parsed(self) -> sa.URL:
        url = sa.make_url(self.url)
        # Hosting services hand out postgres://, which SQLAlchemy does not know.
        return url.set(drivername=re.sub(r"^postgres\b", "postgresql", url.drivername))

    @property
    def backend(self) -> str:
        """The kind of database, with MariaDB as `mysql`: either name reaches either server."""
        name = self.parsed().get_backend_name()
        return "mysql" if name == "mariadb" else name

    @property
    def in_memory(self) -> bool:
        url = self.parsed()
        name = (url.database or ":memory:").removeprefix("file:")
        transient = name.startswith(":memory:") or url.query.get("mode") == "memory"
        return self.backend in ("sqlite", "duckdb") and transient

    def file(self, folder: Path) -> Path | None:
        """The file of a SQLite or DuckDB database."""
        name = self.parsed().database or ""
        remote = re.match(r"md:|motherduck:|\w+://", name) and not name.startswith("file:")
        if self.backend not in ("sqlite", "duckdb") or self.in_memory or remote:
            return None
        if name.startswith("file:"):
            name = unquote(name.removeprefix("file:"))
        if isinstance(file := folder / Path(name).expanduser(), Url):
            raise InputError(
                f"{self.place}.url: the spec is at a URL, so give the database's absolute path."
            )
        return file.resolve()

    def located(self, folder: Path) -> sa.URL:
        """The URL with an absolute path, and no password."""
        url, file = self.parsed(), self.file(folder)
        if file is None:
            return url
        return url.set(database=file.as_uri() if "uri" in url.query else str(file))

    def password(self) -> str | None:
        if self.password_env is None:
            return None
        if self.password_env not in os.environ:
            # The name is not repeated: it may be the password, typed in the wrong place.
            raise InputError(
                f"{self.place}.password_env: the environment variable that it names is not set. "
                "Set it to the password."
            )
        return os.environ[self.password_env]

    def where(self, folder: Path) -> str:
        """The database, as a message shows it."""
        return str(self.file(folder) or self.parsed().set(query={}))
