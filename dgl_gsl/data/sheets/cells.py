"""Small readings of a column's cells, which labels, splits and features share."""

from shlex import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.markers import WORDS, Markers, is_marker
from dgl_gsl.data.sheets.sheet import Sheet, plain_name
from dgl_gsl.data.sheets.tables import Tables

SPREADSHEET_ERROR = r"^#((REF|VALUE|DIV/0|NUM|NULL)!|NAME\?)$"
_ROWS_SAMPLED = 500


def is_list(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def text_of(sheet: Sheet, header: str) -> pa.ChunkedArray:
    """`sheet.text`, with a list written as JSON writes it."""
    column = sheet.column(header)
    if not is_list(column.type) or pa.types.is_nested(column.type.value_type):
        return sheet.text(header)
    try:
        items = column.cast(pa.list_(column.type.value_type)).cast(pa.list_(pa.string()))
    except pa.ArrowException:  # bytes, which the plain reading refuses by name
        return sheet.text(header)
    text = pc.binary_join_element_wise('["', pc.binary_join(items, '", "'), '"]', "")
    return pc.if_else(pc.equal(text, '[""]'), "[]", text).fill_null("")


def emptied(text: pa.ChunkedArray, values: list[str]) -> pa.ChunkedArray:
    """The cells that hold one of the `values`, whatever its case, become empty."""
    if not (values := [value.lower() for value in values if value]):
        return text
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(values)), "", text)


def sample_of(text: pa.ChunkedArray) -> list[str]:
    """Some cells from all over the column, that are neither empty nor markers."""

    def spread(cells: pa.ChunkedArray) -> list[str]:
        picked = cells.take(np.arange(0, len(cells), 1 + len(cells) // _ROWS_SAMPLED))
        return [cell for cell in picked.to_pylist() if not is_marker(cell)]

    sample = spread(text)
    if len(text) >= _ROWS_SAMPLED and len(sample) < _ROWS_SAMPLED // 10:
        return spread(pc.unique(text))
    return sample


def markers_in(text: pa.ChunkedArray) -> list[str]:
    is_word = pc.is_in(pc.ascii_lower(text), pa.array(sorted(WORDS - {""})))
    suspects = pc.unique(text.filter(pc.or_(is_word, pc.starts_with(text, "-"))))
    return list(filter(is_marker, suspects.to_pylist()))


def without_markers(text: pa.ChunkedArray, markers: Markers) -> pa.ChunkedArray:
    """One that may be a real value stays, which loses nothing."""
    if not (found := markers_in(text)):
        return text
    return emptied(text, markers.among_words(list({*found, *sample_of(text)}))[0])


def markers_for(tables: Tables, sheet: Sheet, header: str) -> Markers:
    """A value under `missing` or `real` is the labels', unless written as `column:value`."""

    def own(entries: list[str]) -> list[str]:
        parts = [(entry, *entry.partition(":")) for entry in map(str, entries)]
        places = [
            (column, value) if colon and sheet.has(column) else (tables.label, entry)
            for entry, column, colon, value in parts
        ]
        return [value.strip() for at, value in places if plain_name(at) == plain_name(header)]

    return Markers(own(tables.columns()["missing"]), own(tables.columns()["real"]))


def option(role: str, value: str) -> str:
    """As it is typed after --columns."""
    return quote(f"{role}={value}")
