"""One table, with its header found and its cells kept as written, that knows each row's line."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dgl_gsl.data.sheets.names import ROW_LABELS
from dgl_gsl.errors import DataError, describe_unknown

_NO_NAME = re.compile(r"|unnamed: \d+|index level \d+")


def plain_name(name: object) -> str:
    """Headers match whatever their case and spacing."""
    return " ".join(str(name).replace("_", " ").replace('"', "").casefold().split())


@dataclass(frozen=True)
class Sheet:
    """`columns` go by their plain names, and `headers` gives those as written.

    in_order: the header of each column as it stood, or its number if it had none.
    row_labels: a first column with no header, which is not among the `columns`.
    header_in_doubt: there is no header, unless the first row is one.
    comments: those near the top of the file.
    """

    name: str
    columns: dict[str, pa.ChunkedArray]
    headers: dict[str, str]
    place_of_row: Callable[[int], str]
    separator: str = ""
    in_order: list[str] = field(default_factory=list)
    row_labels: pa.ChunkedArray | None = None
    has_header: bool = True
    header_in_doubt: bool = False
    comments: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def header_for(self, name: str) -> str:
        """`name` may be a column's number, from 1."""
        is_number = name.isdecimal() and 1 <= int(name) <= len(self.in_order)
        return self.in_order[int(name) - 1] if is_number and not self.has(name) else name

    def with_column(self, header: str, column: pa.ChunkedArray) -> "Sheet":
        key = plain_name(header)
        headers = self.headers | {key: self.headers.get(key, header)}
        return replace(self, columns=self.columns | {key: column}, headers=headers)

    def without(self, *headers: str) -> "Sheet":
        kept = [key for key in self.columns if key not in map(plain_name, headers)]
        columns = {key: self.columns[key] for key in kept}
        return replace(self, columns=columns, headers={key: self.headers[key] for key in kept})

    def renamed(self, new: dict[str, str]) -> "Sheet":
        headers = [new.get(header, header) for header in self.headers.values()]
        keys = list(map(plain_name, headers))
        return replace(
            self,
            columns=dict(zip(keys, self.columns.values(), strict=True)),
            headers=dict(zip(keys, headers, strict=True)),
            in_order=[new.get(header, header) for header in self.in_order],
        )

    def take(self, rows: np.ndarray) -> "Sheet":
        place_of_row = self.place_of_row
        return replace(
            self,
            columns={key: column.take(rows) for key, column in self.columns.items()},
            row_labels=None if self.row_labels is None else self.row_labels.take(rows),
            place_of_row=lambda row: place_of_row(int(rows[row])),
        )

    def first_row(self) -> list[str]:
        top = replace(self, columns={key: column[:1] for key, column in self.columns.items()})
        return [top.text(key)[0].as_py() for key in self.columns]

    def below_first_row(self) -> "Sheet":
        """With the first row as its header."""
        headers = dict(zip(self.headers.values(), self.first_row(), strict=True))
        rest = self.take(np.arange(1, len(self))).renamed({k: v for k, v in headers.items() if v})
        return replace(rest, has_header=True, header_in_doubt=False)

    def has(self, header: str) -> bool:
        return plain_name(header) in self.columns

    def optional(self, header: str | None, usual: str) -> str | None:
        """The header that the user named; else the `usual` one, if there is such a column."""
        return header or (usual if self.has(usual) else None)

    def column(self, header: str) -> pa.ChunkedArray:
        if not self.has(header):
            known = list(self.headers.values())
            raise DataError(f"{self.name}: {describe_unknown('column', header, known)}")
        return self.columns[plain_name(header)]

    def text(self, header: str) -> pa.ChunkedArray:
        """An empty cell is ""."""
        column = self.column(header)
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
            with suppress(pa.ArrowInvalid):  # one empty cell makes a frame's whole numbers floats
                column = column.cast(pa.int64())
        try:
            return column.cast(pa.string()).fill_null("")
        except pa.ArrowException as error:
            raise DataError(f"{self.name}: the column {header!r} holds {column.type}.") from error

    def refuse(self, is_bad: Any, header: str, complaint: str) -> None:
        """Raise for the first row that `is_bad`, if any."""
        if len(rows := np.flatnonzero(np.asarray(is_bad))):
            value = self.column(header)[int(rows[0])].as_py()
            raise DataError(
                f"{self.name}, {self.place_of_row(int(rows[0]))}, column "
                f"{self.headers[plain_name(header)]!r}: {value!r} {complaint}"
            )


def sheet_of(name: str, table: pa.Table, place_of_row: Callable[[int], str]) -> Sheet:
    """A column with no header goes by its number, unless it is empty or a saved index."""
    columns, headers, in_order, row_labels = {}, {}, [], None
    named = zip(table.column_names, map(_trimmed, table.columns), strict=True)
    for number, (written, column) in enumerate(named, start=1):
        key = plain_name(written)
        header = str(number) if _NO_NAME.fullmatch(key) else written.strip(' "')
        in_order.append(header)
        if key in ROW_LABELS and (key or number == 1):
            row_labels = column
        elif not (_NO_NAME.fullmatch(key) and pc.all(is_empty(column), min_count=0).as_py()):
            if (key := plain_name(header)) in columns:
                raise DataError(
                    f"{name}: column {number} repeats the header {written!r}. Rename one."
                )
            columns[key], headers[key] = column, header
    sheet = Sheet(name, columns, headers, place_of_row, in_order=in_order, row_labels=row_labels)
    if columns and pc.any(is_empty(next(iter(columns.values())))).as_py():
        is_blank = reduce(pc.and_, map(is_empty, columns.values()))
        return sheet.take(np.flatnonzero(~np.asarray(is_blank)))
    return sheet


def is_empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(column, "").fill_null(True) if is_text(column) else column.is_null()


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _is_plain(column: pa.ChunkedArray) -> bool:
    """No spaces, quotes or line ends, by a scan of the bytes that is far faster than matching."""
    texts = (chunk.buffers()[2] for chunk in column.chunks)
    # Signed, so that the bytes of other scripts, and of their spaces, are below the quote too.
    return all(np.frombuffer(text or b"", np.int8).min(initial=127) > ord('"') for text in texts)


def holds(column: pa.ChunkedArray, letter: str) -> bool:
    texts = (chunk.buffers()[2] for chunk in ([] if _is_plain(column) else column.chunks))
    return any(text is not None and letter.encode() in text.to_pybytes() for text in texts)


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not is_text(column) or _is_plain(column):
        return column
    if holds(column, '"'):  # after a space, a quote is not taken for one
        column = pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1")
    return pc.utf8_trim_whitespace(column)
