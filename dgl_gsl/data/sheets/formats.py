"""Reads a `Sheet` from a pandas frame, a Parquet file, or a text file in any usual dialect."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.csv

from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.sheets.frame_lists import as_arrow
from dgl_gsl.data.sheets.sheet import Sheet, holds, plain_name, sheet_of
from dgl_gsl.errors import DataError

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_MEMORY_A_BYTE = 4
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_sheet(source: Any, role: str, required: Sequence[str]) -> Sheet:
    """`source` is a path or a pandas frame. The first line with `required` is the header."""
    if not isinstance(source, str | Path):
        return sheet_of(f"The {role} frame", _from_frame(source, role, required), _row_number)
    path = Path(source).expanduser()
    if not path.is_file():
        raise DataError(f"{path} does not exist. Give the path of the {role} table.")
    require_memory(_MEMORY_A_BYTE * path.stat().st_size, str(path))
    try:
        if path.suffix.lower() == ".parquet":
            from pyarrow.parquet import read_table  # slow to import

            return sheet_of(str(path), read_table(path), _row_number)
        return _TextFile(path, required).read()
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read as a table ({error}). Save it again.") from error


def _row_number(row: int) -> str:
    return f"row {row}"


def _from_frame(frame: Any, role: str, required: Sequence[str]) -> pa.Table:
    if not hasattr(frame, "columns"):
        raise DataError(f"The {role} must be a path or a pandas frame, not {type(frame).__name__}.")
    if frame.index.nlevels > 1 or frame.index.name not in (None, *frame.columns):
        frame = frame.reset_index()
    if list(required) == ["id"] and "id" not in map(plain_name, frame.columns):
        frame = frame.assign(id=frame.index)
    return pa.table([as_arrow(values) for _, values in frame.items()], [*map(str, frame.columns)])


class _TextFile:
    def __init__(self, path: Path, required: Sequence[str]) -> None:
        self.path, self.is_gzipped = path, path.suffix.lower() == ".gz"
        self.separator, self.header, self.header_line = self._find_header(required)

    def read(self) -> Sheet:
        options = {
            "read_options": pyarrow.csv.ReadOptions(
                column_names=self.header, skip_rows=self.header_line, block_size=1 << 22
            ),
            "parse_options": pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "skip" if self._is_blank(row.text) else "error",
            ),
            "convert_options": pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(self.header, pa.string())
            ),
        }
        if next(self._rows(), None) is None:
            table = pa.table([pa.array([], pa.string())] * len(self.header), self.header)
        else:
            try:
                with pa.input_stream(self.path, "gzip" if self.is_gzipped else None) as stream:
                    table = pyarrow.csv.read_csv(stream, **options)
            except pa.ArrowInvalid:
                sum(1 for _ in self._rows())  # a slow pass, to name the line
                raise
        self._refuse_swallowed_rows(table)
        sheet = sheet_of(str(self.path), table, self._place_of_row)
        return replace(sheet, separator=self.separator)

    def _refuse_swallowed_rows(self, table: pa.Table) -> None:
        """A stray quote takes in the rows that follow it, with no other sign."""
        if any(holds(column, "\n") for column in table.columns):
            sum(1 for _ in self._rows(strict=True))

    def _place_of_row(self, row: int) -> str:
        return f"line {next(islice(self._rows(), row, None))}"

    def _find_header(self, required: Sequence[str]) -> tuple[str, list[str], int]:
        wanted, widest = set(map(plain_name, required)), list[str]()
        lines = list(islice(self._lines(), _LINES_ABOVE_HEADER))
        for above in range(len(lines)):
            readers = {s: csv.reader(lines[above:], delimiter=s) for s in _SEPARATORS}
            splits = [(next(reader, []), s) for s, reader in readers.items()]
            for cells, separator in sorted(splits, key=lambda split: -len(split[0])):
                if wanted <= set(map(plain_name, cells)):
                    return separator, cells, above + readers[separator].line_num
                widest = max(widest, [cell.strip() for cell in cells if cell.strip()], key=len)
        missing = [name for name in required if plain_name(name) not in map(plain_name, widest)]
        raise DataError(
            f"{self.path}: no header names the column {(missing or required)[0]!r}. The likeliest "
            f"one has: {', '.join(widest[:12]) or 'nothing'}. Rename a column, or say which it is, "
            "as in --columns id=account source=from."
        )

    def _rows(self, strict: bool = False) -> Iterator[int]:
        """The line on which each row starts. Raises for one that does not fit the header."""
        lines = islice(self._lines(), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.separator, strict=strict)
        line = self.header_line + 1
        try:
            for cells in reader:
                if len(cells) == len(self.header):
                    yield line
                elif not self._is_blank("".join(cells)):
                    raise DataError(
                        f"{self.path}, line {line}: it has {len(cells)} cells, but the header has "
                        f"{len(self.header)}. Remove a stray line, or put quotes around a cell "
                        f"that holds {self.separator!r}."
                    )
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"{self.path}, line {line}: a quote is not closed, or a cell is huge ({error})."
            ) from error

    def _lines(self) -> Iterator[str]:
        opener: Callable[..., TextIO] = gzip.open if self.is_gzipped else open
        with opener(
            self.path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline=""
        ) as file:
            for number, line in enumerate(file, start=1):
                if _NOT_TEXT.search(line):
                    raise DataError(
                        f"{self.path}, line {number}: the text is not UTF-8. In a spreadsheet, "
                        "save the table as CSV UTF-8."
                    )
                yield line

    def _is_blank(self, text: str) -> bool:
        return not text.replace(self.separator, "").strip()
