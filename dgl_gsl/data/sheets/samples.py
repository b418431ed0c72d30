"""What a sample of a column's cells says about it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.edge_columns import is_about_the_edge
from dgl_gsl.data.sheets.ids import NodeIds
from dgl_gsl.data.sheets.names import NUMBER
from dgl_gsl.data.sheets.sheet import Sheet, plain_name

_ROWS_SAMPLED = 2_000
_MOSTLY = 0.5
_MOST_TRIED = 20


def distinct_cells(sheet: Sheet, header: str) -> pa.Array:
    """Of rows spread over the table."""
    rows = np.arange(0, len(sheet), 1 + len(sheet) // _ROWS_SAMPLED)
    is_nested = pa.types.is_nested(sheet.column(header).type)
    cells = pc.unique(sheet.take(rows).text(header)) if not is_nested else pa.array([""])
    return cells.filter(pc.not_equal(cells, ""))


def id_columns(sheet: Sheet, ids: NodeIds) -> list[str]:
    """Those that mostly hold these ids, from the one that holds the most."""
    known = {header: ids.holds(distinct_cells(sheet, header)) for header in possible_ends(sheet)}
    fits = [header for header, is_id in known.items() if is_id.sum() > _MOSTLY * len(is_id)]
    return sorted(fits, key=lambda header: -known[header].sum())


def possible_ends(sheet: Sheet) -> list[str]:
    """A column `id` that never repeats numbers the rows."""
    return [
        header
        for header in sheet.headers.values()
        if not is_about_the_edge(header) and (plain_name(header) != "id" or repeats(sheet, header))
    ][:_MOST_TRIED]


def repeats(sheet: Sheet, header: str) -> bool:
    """More often than the ids of nodes would by mistake."""
    cells = sheet.text(header)[:_ROWS_SAMPLED]
    return len(pc.unique(cells)) < 0.9 * len(cells)


def is_numbers(cells: pa.Array) -> bool:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells.to_pylist()) >= _MOSTLY * len(cells)
