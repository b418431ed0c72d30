"""Reads CSV files of numbers that have no header, gzipped or not."""

import zlib
from pathlib import Path

import numpy as np

from dgl_gsl.errors import DataError


def read_table(
    path: Path, *, rows: int | None = None, columns: int | None = None, dtype: type | None = None
) -> np.ndarray:
    """The table as a matrix, held to the numbers of `rows` and `columns` where they are given."""
    import pandas as pd  # slow to import

    try:
        table = pd.read_csv(path, header=None, dtype=dtype).to_numpy()
    except pd.errors.EmptyDataError:
        table = np.empty((0, columns or 0))
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(
            f"{path} cannot be read as a table of numbers ({str(error).strip()}). "
            "Fetch the file again."
        ) from error
    require_count(table.shape[1], columns, "columns", str(path))
    require_count(len(table), rows, "rows", str(path))
    return table


def require_count(found: int, expected: int | None, unit: str, place: str) -> None:
    if expected is not None and found != expected:
        raise DataError(
            f"{place} has {found:,} {unit}, but the dataset calls for {expected:,}. "
            "The file is cut short or belongs to other data: fetch it again."
        )
