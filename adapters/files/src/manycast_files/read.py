"""Reading a file into a table."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow

from manycast import Dataset, InputError, suggest


class File(Dataset):
    """A CSV or Parquet file."""

    path: str
    """The file, relative to the spec."""

    def read(self, folder: Path, text: Sequence[str] | None) -> pd.DataFrame:
        path = folder / Path(self.path).expanduser()
        if not path.exists():
            beside = [entry.name for entry in path.parent.glob(f"*{path.suffix}")]
            way_out = suggest(path.name, beside) if beside else "Check the path."
            raise InputError(f"There is no file {path}. {way_out}")
        if path.suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"Cannot read {path}: save it as .csv or .parquet.")
        try:
            return _read_csv(path, text) if path.suffix.lower() == ".csv" else pd.read_parquet(path)
        except InputError:
            raise
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        except (OSError, ValueError, pyarrow.ArrowException, pd.errors.ParserWarning) as error:
            raise InputError(f"Cannot read {path}: {str(error).strip()}") from None


def _read_csv(path: Path, text: Sequence[str] | None) -> pd.DataFrame:
    # pandas renames a repeated column, so the header is read as a row.
    header = pd.read_csv(path, header=None, nrows=1, dtype=str, na_filter=False).iloc[0].tolist()
    if sum(map(bool, header)) < 2 and header[0]:
        raise InputError(
            f"{path}, line 1: {header[0][:60]!r} is not a header. The first line must name the "
            "columns, separated by commas."
        )
    with warnings.catch_warnings():
        # Rows longer than the header would otherwise be cut short with only a warning.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        table = pd.read_csv(
            path,
            dtype=str if text is None else dict.fromkeys(text, str),
            keep_default_na=False,
            na_values=[""],
            index_col=False,
            low_memory=False,
            float_precision="round_trip",
        )
    table.columns = pd.Index([name or unnamed for name, unnamed in zip(header, table, strict=True)])
    return table.dropna(how="all")
