"""Reads a column in which each cell is a vector: a list, or numbers written out in one text."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.markers import WORDS
from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.sheets.cells import is_list, option, sample_of
from dgl_gsl.data.sheets.numbers import is_number
from dgl_gsl.data.sheets.sheet import Sheet, is_text, plain_name
from dgl_gsl.errors import DataError

_CELLS_SAMPLED = 50
_BYTES_A_BLOCK = 1 << 24
_MOSTLY = 0.8
_BRACKETS = "[](){}"
# What Python, numpy, torch and R put around the numbers.
_WRAPPING = r",?\s*(?:dtype|device|grad_fn|requires_grad)=.*$|(?:array|tensor|c|np\.\w+)\(|[][(){}]"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_ENTRY = re.compile(rf"{_NUMBER}|-?(?:nan|inf)|na|none|null|true|false|[-+.\d]*(?:\.\.\.|…)", re.I)
_WITH_DECIMAL_COMMAS = r"^-?\d+(?:,\d+)?(?:[;| ]+-?\d+(?:,\d+)?)+$"
_TELEPHONE = re.compile(r"\+.*|.*\b0\d.*|(\d+ ){0,4}\d{3,}( \d+)?")
_VECTOR_HEADER = re.compile(r"feat|features|emb(edding)?s?|vec(tor)?s?")
_GAP = r"[\s,;|]+"


def holds_vectors(sheet: Sheet, header: str) -> bool:
    """Lists of whole numbers that differ in length are tokens, and no vectors."""
    column = sheet.column(header)
    if is_list(column.type):
        entries, lengths = _flattened(column)
        if not (pa.types.is_floating(entries.type) or _is_whole(entries.type)):
            return False
        return len(entries) > 0 and (
            pa.types.is_floating(entries.type) or _is_regular(lengths[lengths > 0])
        )
    if not is_text(column):
        return False
    sample = sample_of(sheet.text(header))
    sample = sample[:: 1 + len(sample) // _CELLS_SAMPLED]
    rows = [row for row in map(_entries, sample) if row is not None]
    if 2 * len(rows) <= len(sample):
        return False
    is_named_so = sheet.separator != ";" and _VECTOR_HEADER.fullmatch(plain_name(header))
    if is_number(pa.array(sample)).all() and not is_named_so:
        return False  # 1,5 is one number
    rows = [row for row in rows if row]
    has_fractions = any("." in entry for row in rows for entry in row)
    return bool(rows) and (has_fractions or _is_regular(np.array(list(map(len, rows)))))


def read_vectors(sheet: Sheet, header: str, width: int | None = None) -> np.ndarray:
    """float32 [rows, width], with NaN for an empty cell or entry."""
    column = sheet.column(header)
    if is_list(column.type):
        entries, lengths = _flattened(column)
        blocks = [np.asarray(entries.cast(pa.float32(), safe=False))]
    else:
        blocks, lengths = _parsed(sheet, header)
    width = width or int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    for row in np.flatnonzero((lengths > 0) & (lengths != width))[:1]:
        raise _fault(sheet, header, row, f"has {lengths[row]} numbers, and the others {width}")
    require_memory(12 * len(lengths) * width, sheet.name)
    vectors = np.full((len(lengths), width), np.nan, np.float32)
    vectors[lengths > 0] = np.concatenate(blocks).reshape(-1, width)
    for row in np.flatnonzero(np.isinf(vectors).any(axis=1))[:1]:
        raise _fault(sheet, header, row, "holds a number that is too large")
    return vectors


def _entries(cell: str) -> list[str] | None:
    """None unless the cell looks like a vector. A telephone number does not."""
    bare = re.sub(_WRAPPING, "", cell, flags=re.DOTALL).strip()
    entries = [entry for entry in re.split(_GAP, bare) if entry]
    if not all(map(_ENTRY.fullmatch, entries)):
        return None
    if bare != cell and cell.endswith((*_BRACKETS, "...")):
        return entries
    is_telephone = re.fullmatch(r"[+\d ]+", cell) and _TELEPHONE.fullmatch(cell)
    return entries if bare == cell and len(entries) > 1 and not is_telephone else None


def _flattened(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, np.ndarray]:
    entries, lengths = column, np.ones(len(column), np.int64)
    while is_list(entries.type):  # a matrix in each cell is read row by row
        ends = np.append(0, np.asarray(pc.list_value_length(entries).fill_null(0)).cumsum())
        entries, lengths = pc.list_flatten(entries), np.diff(ends[lengths.cumsum()], prepend=0)
    return entries, lengths


def _parsed(sheet: Sheet, header: str) -> tuple[list[np.ndarray], np.ndarray]:
    text, blocks, lengths = sheet.text(header), [], []
    step = max(1, len(text) * _BYTES_A_BLOCK // max(1, text.nbytes))
    for start in range(0, len(text), step):
        cells = text[start : start + step]
        try:
            numbers, counts = _parse_plain(cells)
        except pa.ArrowInvalid:
            numbers, counts = _parse_any(sheet, header, cells, start)
        blocks.append(np.asarray(numbers.cast(pa.float32(), safe=False)))
        lengths.append(counts)
    return blocks, np.concatenate(lengths)


def _parse_plain(cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Needs no regular expression, and so is several times faster."""
    cells = pc.ascii_trim(pc.replace_substring(cells, ", ", ","), _BRACKETS + " \r\n")
    cells = pc.if_else(pc.is_in(cells, pa.array(["", "nan", "NaN"])), None, cells)
    has_commas = pc.any(pc.match_substring(cells, ",")).as_py()
    lists = pc.split_pattern(cells, ",") if has_commas else pc.ascii_split_whitespace(cells)
    entries, lengths = _flattened(lists)
    return entries.cast(pa.float64()), lengths


def _parse_any(
    sheet: Sheet, header: str, cells: pa.ChunkedArray, start: int
) -> tuple[pa.ChunkedArray, np.ndarray]:
    markers = pa.array(sorted(WORDS))
    cells = pc.replace_substring_regex(cells, f"(?s){_WRAPPING}", "")
    cells = pc.ascii_lower(pc.ascii_trim(cells, " \r\n\t,;|"))
    cells = pc.if_else(pc.is_in(cells, markers), None, cells)
    has_decimal_commas = pc.match_substring_regex(cells, _WITH_DECIMAL_COMMAS)
    cells = pc.if_else(has_decimal_commas, pc.replace_substring(cells, ",", "."), cells)
    entries, lengths = _flattened(pc.split_pattern_regex(cells, r"\s*[,;|]\s*|\s+"))
    for word, digit in (("true", "1"), ("false", "0")):
        entries = pc.if_else(pc.equal(entries, word), digit, entries)
    entries = pc.if_else(pc.is_in(entries, markers), None, entries)
    fits = pc.match_substring_regex(entries, f"^(?:{_NUMBER}|-?inf)$").fill_null(True)
    for index in np.flatnonzero(~np.asarray(fits))[:1]:
        row, entry = (
            start + np.searchsorted(lengths.cumsum(), index, "right"),
            entries[index].as_py(),
        )
        if entry.endswith(("...", "…")):
            cure = "Save whole lists, with .tolist() on each array, or save the table as Parquet."
            raise _fault(sheet, header, row, "was cut short with '...' when it was saved", cure)
        raise _fault(sheet, header, row, f"holds {entry[:30]!r}, which is no number")
    return entries.cast(pa.float64()), lengths


def _is_whole(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def _is_regular(lengths: np.ndarray) -> bool:
    return bool(np.bincount(lengths).max() >= _MOSTLY * len(lengths))


def _fault(
    sheet: Sheet, header: str, row: int, fault: str, cure: str = "Correct it, or empty the cell."
) -> DataError:
    """`sheet.refuse` would print the whole vector."""
    return DataError(
        f"{sheet.name}, {sheet.place_of_row(int(row))}, column {header!r}: the vector {fault}. "
        f"{cure} To go without the column, add --columns {option('ignore', header)}"
    )
