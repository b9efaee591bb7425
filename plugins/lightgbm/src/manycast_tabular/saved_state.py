"""What a fit learned besides its regressors or weights, as a JSON file."""

from pathlib import Path
from typing import Self

from pydantic import ValidationError

from manycast import InputError, Options


class SavedState(Options):
    """The base of a fitted model's settings."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(
                f"the saved model's {path.name} is damaged, or was written by a newer version. "
                "Upgrade manycast, or run the spec again."
            ) from None

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=1), encoding="utf-8")
