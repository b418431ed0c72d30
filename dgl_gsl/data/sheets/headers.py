"""Which of a table's first rows is its header, if any is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

from dgl_gsl.data.markers import WORDS
from dgl_gsl.data.sheets.names import (
    NUMBER,
    ROW_LABELS,
    names_nodes,
    usual_ends,
    usual_id,
    words_of,
)
from dgl_gsl.data.sheets.sheet import plain_name
from dgl_gsl.errors import DataError

HEAD_ROWS = 300
_ROWS_ABOVE_HEADER = 50


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]
    is_comment: bool = False

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass(frozen=True)
class Wanted:
    """The headers to look for: those that may name the ids, and those of the edges' two ends."""

    ids: Sequence[str] = ()
    sources: Sequence[str] = ()
    targets: Sequence[str] = ()
    kind: str = ""  # in a table of users, the ids may be under user_id

    def is_named_in(self, cells: Sequence[str]) -> bool:
        # A number stands for a column's place, unless it is 0 and pandas wrote 0, 1 and so on.
        is_from_zero = "0" in (*self.ids, *self.sources, *self.targets) and counts_columns(cells)
        keys = {key for key in map(plain_name, cells) if is_from_zero or not key.isdecimal()}
        has_id, has_source, has_target = (
            not keys.isdisjoint(map(plain_name, names))
            for names in (self.ids, self.sources, self.targets)
        )
        return has_id or (has_source and has_target)

    def is_usual_in(self, cells: Sequence[str]) -> bool:
        return bool(
            (self.ids and usual_id(cells, self.kind)) or (self.sources and usual_ends(cells))
        )


@dataclass(frozen=True)
class Header:
    """The rows start below `last_line`. With no header, `names` are the numbers from 1.

    in_doubt: the first row is kept as data, though nothing near it shows that it is no header.
    """

    names: list[str]
    last_line: int
    is_written: bool = True
    in_doubt: bool = False


def counts_columns(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return filled == [str(number) for number in range(len(filled))]


def named_row(rows: Sequence[Row], wanted: Wanted) -> Row | None:
    tops = [row for row in rows if row.first_line <= _ROWS_ABOVE_HEADER]
    return next((r for r in tops if not r.is_comment and wanted.is_named_in(r.cells)), None)


def find_header(rows: Sequence[Row], wanted: Wanted, name: str, unit: str) -> Header:
    """`name` and `unit` (line or row) are for messages. No row of data is ever passed over."""
    body = [row for row in rows if row.filled and not row.is_comment]
    if not body:
        raise DataError(f"{name} is empty.")
    if row := named_row(body, wanted):
        above, below = body[: body.index(row)], body[body.index(row) + 1 :]
        for other in above:
            if len(other.filled) == len(row.filled) and _recurs(other.filled[:1], below):
                raise DataError(
                    f"{name}, {unit} {row.first_line}: the header stands below rows of data, "
                    f"such as {unit} {other.first_line}. Move it to the top."
                )
        return _written(row, below, is_complete=True)
    width = mode(len(row.cells) for row in reversed(body))
    start = next(
        (i for i, row in enumerate(body) if len(row.cells) - width in (-1, 0) and row.filled[1:]), 0
    )
    is_narrow = len(body[start].filled) < width and not wanted.is_usual_in(body[start].cells)
    if is_narrow and body[start + 1 :] and wanted.is_usual_in(body[start + 1].cells):
        start += 1
    first, below = body[start], body[start + 1 :]
    verdict = _is_header(first, below, wanted)
    if start == 0 and len(first.cells) == width - 1 and not any(map(NUMBER.fullmatch, first.cells)):
        verdict = verdict or _written(first, below, is_complete=False).names[0] == ""
    if verdict and not any(NUMBER.fullmatch(row.filled[0]) for row in body[:start]):
        return _written(first, below, is_complete=wanted.is_usual_in(first.cells))
    for comment in [row for row in rows if row.first_line < body[0].first_line][-1:]:
        cells = _without_marker(comment.cells)
        if len(cells) == width and (wanted.is_named_in(cells) or wanted.is_usual_in(cells)):
            return Header(cells, comment.last_line)
    numbers = [str(number + 1) for number in range(width)]
    top = next(row for row in body if row is first or not _is_title(row))
    return Header(numbers, top.first_line - 1, False, verdict is None)


def _written(header: Row, below: Sequence[Row], is_complete: bool) -> Header:
    """R writes no header above its row names, and some programs end each row with a separator.

    Under a header that `is_complete`, one more cell may be a column of data, so names must count.
    """
    cells = header.cells
    if len(cells) == 2 and cells[0] == cells[1]:  # both ends may be headed node_id
        cells = ["source", "target"]
    if below and all(len(row.cells) == len(cells) + 1 for row in below):
        firsts = [row.cells[0] for row in below]
        is_counted = firsts == [str(number + 1) for number in range(len(below))]
        if not any(row.cells[-1].strip() for row in below):
            cells = [*cells, ""]
        elif len(set(firsts)) == len(below) > 2 and (is_counted or not is_complete):
            cells = ["", *cells]
    return Header(cells, header.last_line)


def _is_title(row: Row) -> bool:
    """One cell of words, which gives neither an edge nor a node with a value."""
    return len(row.filled) == 1 and bool(re.search(r"[^\W\d] |^sep=", row.filled[0]))


def _is_header(first: Row, below: Sequence[Row], wanted: Wanted) -> bool | None:
    """None if it could be either."""
    cells = [cell.strip() for cell in first.cells]
    words = [c for c in cells if _has_value(c) and not NUMBER.fullmatch(c)]
    has_numbers = any(map(NUMBER.fullmatch, cells))
    is_usual = wanted.is_usual_in(cells) and (not has_numbers or bool(wanted.ids))
    # Ids such as n1 and n2, or Team A and Team B, read like the headers of that form.
    counted = [w for w in words[:2] if any(len(x) == 1 or x.isdecimal() for x in words_of(w))]
    shapes = {_shape(cell) for row in below for cell in row.filled} if counted else set()
    is_like_ids = any(_shape(word) in shapes for word in counted)
    is_indexed = not cells[0] and words == cells[1:] and all(row.cells[0] for row in below)
    if (is_usual and not is_like_ids) or (is_indexed and len(words) > 1):
        return True
    if _recurs(words, below) and not (is_usual and names_nodes(cells[0])):
        return False
    columns = [
        [c for row in below for c in map(str.strip, row.cells[i : i + 1]) if _has_value(c)]
        for i in range(len(cells))
    ]
    is_numeric = [bool(column) and all(map(NUMBER.fullmatch, column)) for column in columns]
    if any(numeric and cell in words for cell, numeric in zip(cells, is_numeric, strict=True)):
        return True
    # Pandas heads an array's columns 0, 1 and so on, and its index with nothing.
    if counts_columns(cells):
        has_names_below = bool(below) and not any(map(NUMBER.fullmatch, columns[0]))
        return plain_name(cells[0]) in ROW_LABELS or has_names_below
    if has_numbers or (is_like_ids and not is_usual):
        return False
    return None


def _has_value(cell: str) -> bool:
    return cell.casefold() not in WORDS


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]", "a", cell))


def _recurs(cells: Sequence[str], rows: Sequence[Row]) -> bool:
    return not set(cells).isdisjoint(cell for row in rows for cell in row.filled)


def _without_marker(cells: list[str]) -> list[str]:
    first = "".join(cells[:1]).lstrip("#% \t")
    return [first, *cells[1:]] if first else cells[1:]
