"""Reads a `Sheet` from a pandas frame, a Parquet file, a workbook or a text file."""

import csv
import zlib
from pathlib import Path
from shlex import quote
from typing import Any

import pyarrow as pa

from dgl_gsl.data.file_formats import format_of, refusal_by_suffix
from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.sheets.frame_lists import as_arrow
from dgl_gsl.data.sheets.headers import Wanted
from dgl_gsl.data.sheets.sheet import Sheet, sheet_of
from dgl_gsl.data.sheets.tables import is_sheet, is_workbook
from dgl_gsl.data.sheets.text_files import TextFile
from dgl_gsl.data.sheets.workbooks import read_worksheet, sheets_in
from dgl_gsl.errors import DataError

_MEMORY_A_BYTE = 4


def read_sheet(source: Any, role: str, wanted: Wanted, only_head: bool = False) -> Sheet:
    """`source` is a path or a pandas frame, and `role` is nodes or edges.

    With `only_head`, a text file gives just its first rows.
    """
    if not isinstance(source, str | Path):
        return _from_frame(source, role, wanted)
    path = Path(source).expanduser()
    if is_sheet(path):
        return read_worksheet(path, wanted)
    if not path.is_file():
        raise DataError(f"{path} does not exist. Give the path of the table of {role}.")
    if is_workbook(path):
        return read_worksheet(_only_sheet(path, role), wanted)
    if refusal := refusal_by_suffix(path):
        raise refusal
    if format := format_of(path):
        raise DataError(
            f"{path} is a whole graph ({format}), and no table of {role}. Give it alone as DATA, "
            "with the labels in it; or export its edges as CSV."
        )
    if not only_head:
        require_memory(_MEMORY_A_BYTE * path.stat().st_size, str(path))
    try:
        if path.suffix.lower() == ".parquet":
            from pyarrow.parquet import read_table  # slow to import

            return sheet_of(str(path), read_table(path), _row_number)
        file = TextFile(path, wanted)
        return file.head() if only_head else file.read()
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read as a table ({error}). Save it again.") from error


def _only_sheet(book: Path, role: str) -> Path:
    """The sheet that is named for its `role`, or the only one."""
    sheets = sheets_in(book)
    found = [sheet for sheet in sheets if sheet.name.casefold() == role] or sheets
    if not found:
        raise DataError(f"{book} is empty.")
    if len(found) > 1:
        names = " or ".join(repr(sheet.name) for sheet in sheets)
        raise DataError(
            f"{book}: are the {role} in the sheet {names}? Name it as in "
            f"--{role} {quote(str(sheets[0]))}"
        )
    return found[0]


def _row_number(row: int) -> str:
    return f"row {row}"


def _from_frame(frame: Any, role: str, wanted: Wanted) -> Sheet:
    if not hasattr(frame, "columns"):
        raise DataError(f"The {role} must be a path or a pandas frame, not {type(frame).__name__}.")
    index, name = frame.index, frame.attrs.get("read_from", f"The {role} frame")
    if index.nlevels > 1 or index.name not in (None, *frame.columns):
        frame = frame.reset_index()
    headers = [*map(str, frame.columns)]
    has_ids = wanted.is_named_in(headers) or wanted.is_usual_in(headers)
    if role == "nodes" and list(wanted.ids) == ["id"] and not has_ids:
        frame = frame.assign(id=index if index.nlevels == 1 else frame.index)
    columns = [as_arrow(values, name) for _, values in frame.items()]
    return sheet_of(name, pa.table(columns, [*map(str, frame.columns)]), _row_number)
