"""One table, with its header found and its cells kept as written, that knows each row's line."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dgl_gsl.errors import DataError, describe_unknown

# The headers of a saved row index, and of what a separator at the end of each line makes.
_NO_NAME = re.compile(r"|unnamed: \d+|index level \d+")


def plain_name(name: object) -> str:
    """Headers match whatever their case and spacing."""
    return " ".join(str(name).replace("_", " ").replace('"', "").casefold().split())


@dataclass(frozen=True)
class Sheet:
    """`columns` go by their plain names, and `headers` gives those as written."""

    name: str
    columns: dict[str, pa.ChunkedArray]
    headers: dict[str, str]
    place_of_row: Callable[[int], str]
    separator: str = ""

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
    columns, headers = {}, {}
    for number, (header, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        key = plain_name(header)
        if key in columns:
            raise DataError(
                f"{name}: column {number + 1} repeats the header {header!r}. Rename one."
            )
        if not _NO_NAME.fullmatch(key):
            columns[key], headers[key] = _trimmed(column), header.strip(' "')

    def is_empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return (
            pc.equal(column, "").fill_null(True)
            if pa.types.is_string(column.type)
            else column.is_null()
        )

    if columns and pc.any(is_empty(next(iter(columns.values())))).as_py():
        kept = np.flatnonzero(~np.asarray(reduce(pc.and_, map(is_empty, columns.values()))))
        columns = {key: column.take(kept) for key, column in columns.items()}
        return Sheet(name, columns, headers, lambda row: place_of_row(int(kept[row])))
    return Sheet(name, columns, headers, place_of_row)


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
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    if not is_text or _is_plain(column):
        return column
    if holds(column, '"'):  # after a space, a quote is not taken for one
        column = pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1")
    return pc.utf8_trim_whitespace(column)
