"""Reads a table from a text file in any usual dialect, with a header or without."""

import ast
import bz2
import csv
import gzip
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dgl_gsl.data.sheets.headers import HEAD_ROWS, Row, Wanted, find_header, named_row
from dgl_gsl.data.sheets.names import NUMBER
from dgl_gsl.data.sheets.sheet import Sheet, holds, sheet_of
from dgl_gsl.errors import DataError

_OPENERS: dict[str, Callable[..., TextIO]] = {".gz": gzip.open, ".bz2": bz2.open}
_CODECS = {".gz": "gzip", ".bz2": "bz2"}
_SPACES, _COLONS = " ", "::"
_SEPARATORS = ("\t", ";", "|", ",")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_COMMENT = r"^\s*[#%]($|[\s#%])"  # unlike #hashtag, which may be an id
_REMARK = r"\s#\s.*$"
_ATTRIBUTES = re.compile(r"\s(\{\}|\{'.*\})\s*$")  # how NetworkX ends each line of an edge list


class TextFile:
    def __init__(self, path: Path, wanted: Wanted) -> None:
        self.path = path
        lines = list(islice(self._lines(), HEAD_ROWS))
        if lines and lines[0].startswith("%%MatrixMarket"):
            raise DataError(f"{path} is a Matrix Market file, and that format is not read.")
        self._is_quoted = any('"' in line for line in lines if not re.match(_COMMENT, line))
        self._has_attributes = bool(lines and _ATTRIBUTES.search(lines[-1]))
        self.separator, rows = self._find_separator(lines, wanted)
        self._width = mode(len(row.cells) for row in reversed(rows)) if rows else 0
        self._has_marked_ids = any(
            len(row.cells) == self._width and row.cells[0].startswith(("#", "%"))
            for row in [row for row in rows if not row.is_comment][1:]
        )
        top = next((row for row in rows if not row.cells[0].startswith(("#", "%"))), None)
        # Above a row that starts with a number, a marked line names no hashtag.
        first_data = top.first_line if top and NUMBER.fullmatch(top.cells[0]) else 0
        rows = [
            row._replace(is_comment=self._is_comment(row) or self._is_note(row, first_data, wanted))
            for row in rows
        ]
        self._comments = tuple(lines[row.first_line - 1] for row in rows if row.is_comment)
        self.header = find_header(rows, wanted, str(path), "line")
        self._width = len(self.header.names)
        self._head = [row for row in rows if row.first_line > self.header.last_line]

    def head(self) -> Sheet:
        """Only the first rows that fit the header."""
        rows = [row.cells for row in self._head if self._is_data(row)]
        return self._sheet(self._table_of(rows))

    def read(self) -> Sheet:
        if next(self._rows(), None) is None:
            return self._sheet(self._table_of([]))
        if self._has_attributes:
            return self._sheet(self._read_with_attributes())
        try:
            table = self._read_split() if self._is_split_plainly() else self._read_csv()
        except pa.ArrowInvalid:
            sum(1 for _ in self._rows())  # a slow pass, to name the line
            raise
        # A stray quote takes in the rows that follow it, with no other sign.
        if any(holds(column, "\n") for column in table.columns):
            sum(1 for _ in self._rows(strict=True))
        return self._sheet(table)

    def _sheet(self, table: pa.Table) -> Sheet:
        return replace(
            sheet_of(str(self.path), table, self._place_of_row),
            separator=self.separator,
            has_header=self.header.is_written,
            header_in_doubt=self.header.in_doubt,
            comments=self._comments,
        )

    def _table_of(self, rows: list[list[str]]) -> pa.Table:
        columns = [pa.array([row[i] for row in rows], pa.string()) for i in range(self._width)]
        return pa.table(columns, self.header.names)

    def _read_arrow(self, names: list[str], skipped: int, **dialect: Any) -> pa.Table:
        with pa.input_stream(self.path, _CODECS.get(self.path.suffix.lower())) as stream:
            return pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=skipped, block_size=1 << 22),
                pyarrow.csv.ParseOptions(**dialect),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )

    def _read_csv(self) -> pa.Table:
        def on_misfit(row: Any) -> str:
            is_blank = not row.text.replace(self.separator, "").strip()
            return "skip" if is_blank or self._is_marked(row.text) else "error"

        return self._read_arrow(
            self.header.names,
            next(self._rows()).first_line - 1,
            delimiter=self.separator,
            newlines_in_values=True,
            invalid_row_handler=on_misfit,
        )

    def _read_split(self) -> pa.Table:
        """For separators of several letters, which Arrow's reader does not take."""
        skipped = next(self._rows()).first_line - 1
        lines = self._read_arrow(["line"], skipped, delimiter="\x1f", quote_char=False)["line"]
        return pa.concat_tables(map(self._split_block, lines.chunks))

    def _split_block(self, lines: pa.Array) -> pa.Table:
        letters = lines.buffers()[2].to_pybytes()
        has_markers = b"#" in letters or b"%" in letters
        if has_markers:
            lines = lines.filter(pc.invert(pc.match_substring_regex(lines, _COMMENT)))
        if self.separator == _SPACES:
            lines = pc.replace_substring_regex(lines, _REMARK, "") if has_markers else lines
            lines = pc.ascii_trim_whitespace(lines)
            cells = pc.ascii_split_whitespace(lines)
        else:
            cells = pc.split_pattern(lines, self.separator)
        fits = pc.equal(pc.list_value_length(cells), self._width)
        misfits = lines.filter(pc.invert(fits)).to_pylist()
        if any(line.strip() and not self._is_marked(line) for line in misfits):
            raise pa.ArrowInvalid("a row does not fit the header")
        flat = cells.filter(fits).flatten()
        columns = [flat.take(np.arange(i, len(flat), self._width)) for i in range(self._width)]
        return pa.table(columns, self.header.names)

    def _read_with_attributes(self) -> pa.Table:
        lines, rows, attributes = list(self._lines()), list(self._rows()), []
        for row in rows:
            found = _ATTRIBUTES.search(lines[row.first_line - 1])
            try:
                text = re.sub(r"np\.\w+\((.*?)\)", r"\1", found[1]) if found else "{}"
                attributes.append(dict(ast.literal_eval(text)))
            except (ValueError, SyntaxError, TypeError, RecursionError) as error:
                raise DataError(
                    f"{self.path}, line {row.first_line}: the attributes in braces are not plain "
                    "values. Save the edges as CSV, with a column for each attribute."
                ) from error
        table = self._table_of([row.cells for row in rows])
        for name in dict.fromkeys(name for values in attributes for name in values):
            cells = [str(values.get(name, "")) for values in attributes]
            table = table.append_column(str(name), pa.array(cells))
        return table

    def _find_separator(self, lines: list[str], wanted: Wanted) -> tuple[str, list[Row]]:
        """The one that shows a wanted header; else the one that splits the lines most evenly."""
        text, splits = "".join(lines), dict[str, list[Row]]()
        for separator in (",", *_SEPARATORS, _COLONS, _SPACES):
            if separator not in splits and (separator in text or separator in (",", _SPACES)):
                splits[separator] = []
                with suppress(DataError):  # a wrong separator may make a huge cell
                    splits[separator].extend(self._split(lines, separator))
        spaced = splits.pop(_SPACES)
        named = {separator: named_row(rows, wanted) for separator, rows in splits.items()}
        if found := [(row.first_line, -len(row.cells), s) for s, row in named.items() if row]:
            best = min(found, key=lambda place: place[:2])[2]
            return best, splits[best]
        scores = {separator: _evenness(rows) for separator, rows in splits.items()}
        best = max((s for s in (*_SEPARATORS, _COLONS) if s in scores), key=scores.__getitem__)
        if not scores[best][0]:
            is_spaced = _evenness(spaced)[0] > 0
        else:  # some lists of numbers have both tabs and spaces between them
            is_spaced = _evenness(spaced) > scores[best] and all(
                map(NUMBER.fullmatch, spaced[-1].cells)
            )
        if is_spaced or (self._has_attributes and _evenness(spaced) >= scores[best]):
            return _SPACES, spaced
        return (best, splits[best]) if scores[best][0] else (",", splits[","])

    def _is_split_plainly(self, separator: str | None = None) -> bool:
        separator = separator or self.separator
        is_bare = self._has_attributes or not self._is_quoted
        return separator == _COLONS or (separator == _SPACES and is_bare)

    def _split(
        self, lines: Iterable[str], separator: str, start: int = 0, strict: bool = False
    ) -> Iterator[Row]:
        """The rows that are not blank, from `lines` that follow line number `start`."""
        if self._is_split_plainly(separator):
            for number, line in enumerate(lines, start + 1):
                is_comment = bool(re.match(_COMMENT, line))
                if separator == _COLONS:
                    cells = line.rstrip("\r\n").split(separator)
                else:
                    bare = line if is_comment else re.sub(_REMARK, "", _ATTRIBUTES.sub("", line))
                    cells = re.findall(r"\S+", bare, re.ASCII)
                if "".join(cells).strip():
                    yield Row(number, number, cells, is_comment)
            return
        reader, number = csv.reader(lines, delimiter=separator, strict=strict), start + 1
        try:
            for cells in reader:
                if cells:
                    is_comment = bool(re.match(_COMMENT, cells[0] + separator * (len(cells) > 1)))
                    yield Row(number, start + reader.line_num, cells, is_comment)
                number = start + reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"{self.path}, line {number}: a quote is not closed, or a cell is huge ({error})."
            ) from error

    def _is_marked(self, text: str) -> bool:
        """Whether a line that does not fit the header is a comment."""
        is_free = not self._has_marked_ids and text.lstrip().startswith(("#", "%"))
        return is_free or bool(re.match(_COMMENT, text))

    def _is_comment(self, row: Row) -> bool:
        return row.is_comment or (len(row.cells) != self._width and self._is_marked(row.cells[0]))

    def _is_note(self, row: Row, top: int, wanted: Wanted) -> bool:
        return row.first_line < top and not wanted.is_named_in(row.cells)

    def _is_data(self, row: Row) -> bool:
        return len(row.cells) == self._width and not (row.is_comment and self._is_split_plainly())

    def _place_of_row(self, row: int) -> str:
        return f"line {next(islice(self._rows(), row, None)).first_line}"

    def _rows(self, strict: bool = False) -> Iterator[Row]:
        """Raises for a row that does not fit the header."""
        start = self.header.last_line
        for row in self._split(islice(self._lines(), start, None), self.separator, start, strict):
            if self._is_data(row):
                yield row
            elif row.filled and not self._is_comment(row):
                cure = (
                    "Add its empty cells"
                    if len(row.cells) < self._width
                    else f"Quote a cell that holds {self.separator!r}, or head each column"
                )
                raise DataError(
                    f"{self.path}, line {row.first_line}: it has {len(row.cells)} cells, but "
                    f"{'the header has' if self.header.is_written else 'most lines have'} "
                    f"{self._width}. {cure}; or, if it is only a note, start it with '# '."
                )

    def _lines(self) -> Iterator[str]:
        opener = _OPENERS.get(self.path.suffix.lower(), open)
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


def _evenness(rows: list[Row]) -> tuple[int, int]:
    """3 if all rows have one width above 1, 2 if nearly all, 1 if half, else 0; and that width."""
    widths = [len(row.cells) for row in rows if row.filled and not row.is_comment]
    width = mode(reversed(widths)) if widths else 0
    share = widths.count(width) / len(widths) if width > 1 else 0
    return (share >= 0.5) + (share >= 0.9) + (share == 1), width
