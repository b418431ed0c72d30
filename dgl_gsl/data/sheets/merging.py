"""Several tables as one, with an empty cell wherever none of them gives a value."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.sheet import Sheet, is_empty, is_text

Part = tuple[Sheet, np.ndarray]  # a table, and the row of the whole that each of its rows is


def merged(parts: Sequence[Part], num_rows: int, name: str) -> Sheet:
    """Parts that share a row and a column must agree there."""
    if len(parts) == 1 and len(parts[0][0]) == num_rows:
        return parts[0][0]

    def place_of_row(row: int) -> str:
        places = [
            sheet.place_of_row(int(own)) + (f" of {sheet.name}" if len(parts) > 1 else "")
            for sheet, rows in parts
            for own in np.flatnonzero(rows == row)
        ]
        return " and ".join(places) or "a node that only the edges name"

    headers = {key: header for sheet, _ in parts for key, header in sheet.headers.items()}
    columns = {
        key: _merged_column([part for part in parts if key in part[0].columns], key, num_rows)
        for key in headers
    }
    separators = [sheet.separator for sheet, _ in parts]
    return Sheet(
        " and ".join(sheet.name for sheet, _ in parts) or name,
        columns,
        headers,
        place_of_row,
        ";" if ";" in separators else "".join(separators[:1]),
    )


def _merged_column(parts: Sequence[Part], key: str, num_rows: int) -> pa.ChunkedArray:
    pieces = [sheet.columns[key] for sheet, _ in parts]
    if len({piece.type for piece in pieces}) > 1:
        pieces = [sheet.text(key) for sheet, _ in parts]
    cells = pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pieces[0].type)
    chosen, start = np.full(num_rows, -1), 0
    for (sheet, rows), piece in zip(parts, pieces, strict=True):
        filled = np.flatnonzero(~np.asarray(is_empty(piece)))
        twice = filled[chosen[rows[filled]] >= 0]
        if len(twice):
            differs = np.zeros(len(rows), bool)
            differs[twice] = pc.not_equal(piece.take(twice), cells.take(chosen[rows[twice]]))
            complaint = f"differs from that node's in {parts[0][0].name}. Rename one column."
            sheet.refuse(differs, key, complaint)
        chosen[rows[filled]] = start + filled
        start += len(rows)
    column = cells.take(pa.array(chosen, mask=chosen < 0))
    return column.fill_null("") if is_text(column) else column
