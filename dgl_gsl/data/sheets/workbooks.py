"""Reads the sheets of a workbook."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.sheets.headers import HEAD_ROWS, Row, Wanted, find_header
from dgl_gsl.data.sheets.sheet import Sheet, sheet_of
from dgl_gsl.data.sheets.tables import is_prose
from dgl_gsl.errors import DataError, describe_unknown

_MEMORY_A_BYTE = 50


def sheets_in(book: Path) -> list[Path]:
    """Those that may hold a table."""
    with _opened(book) as workbook:
        names = [s.name for s in workbook.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        filled = [book / sheet.name for sheet in sheets if sheet.start]
    return [sheet for sheet in filled if not is_prose(sheet)]


def read_worksheet(path: Path, wanted: Wanted) -> Sheet:
    with _opened(path.parent) as workbook:
        by_name = {name.casefold(): name for name in workbook.sheet_names}
        if path.name.casefold() not in by_name:
            fault = describe_unknown("sheet", path.name, workbook.sheet_names)
            raise DataError(f"{path.parent}: {fault}")
        merges = path.parent.suffix.lower() != ".ods"  # which does not tell of them
        sheet_name = by_name[path.name.casefold()]
        worksheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=merges)
        cells: list[list[Any]] = worksheet.to_python(preserve_errors=True)
    top, left = worksheet.start or (0, 0)
    for (first, column), (last, _) in worksheet.merged_cell_ranges if merges else ():
        if first >= top and 0 <= column - left < worksheet.width:
            for row in cells[first - top + 1 : last - top + 1]:  # all show the first one's value
                row[column - left] = cells[first - top][column - left]
    head = []
    for number, row in enumerate(cells[:HEAD_ROWS], top + 1):
        texts = list(map(_as_text, row))
        head.append(Row(number, number, texts, texts[0].startswith(("# ", "% "))))
    name = f"{path.parent}, sheet {path.name!r}"
    header = find_header(head, wanted, name, "row")
    body = cells[header.last_line - top :]
    columns = [_as_column([row[i] for row in body]) for i in range(len(header.names))]
    table = pa.table(columns, [" ".join(text.split()) for text in header.names])  # on one line
    sheet = sheet_of(name, table, lambda row: f"row {header.last_line + row + 1}")
    return replace(sheet, has_header=header.is_written, header_in_doubt=header.in_doubt)


@contextmanager
def _opened(book: Path) -> Iterator[CalamineWorkbook]:
    if not book.is_file():
        raise DataError(f"{book} does not exist. Give the path of the workbook.")
    require_memory(_MEMORY_A_BYTE * book.stat().st_size, str(book))
    try:
        with book.open("rb") as file:
            yield CalamineWorkbook.from_filelike(file)
    except (CalamineError, OSError) as error:
        raise DataError(f"{book} cannot be read as a workbook ({error}). Save it again.") from error


def _as_column(cells: list[Any]) -> pa.Array:
    """Numbers stay numbers, so that no decimal mark is in doubt."""
    if {type(cell) for cell in cells if cell != ""} in ({float}, {int}, {int, float}):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array(map(_as_text, cells), pa.string())


def _as_text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
