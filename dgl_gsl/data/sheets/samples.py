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
_FEW = 10


def distinct_cells(sheet: Sheet, header: str) -> pa.Array:
    """Of rows spread over the table."""
    rows = np.arange(0, len(sheet), 1 + len(sheet) // _ROWS_SAMPLED)
    if pa.types.is_nested((column := sheet.column(header)).type):
        return pa.array([], pa.string())
    cells = pc.unique(sheet.with_column(header, column.take(rows)).text(header))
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


def whole_numbers(cells: pa.Array | pa.ChunkedArray) -> np.ndarray | None:
    """None unless all of the cells are such."""
    try:
        numbers = np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return numbers if np.isfinite(numbers).all() and (numbers % 1 == 0).all() else None


def span_of(sheet: Sheet, header: str) -> tuple[float, float] | None:
    """The least and the greatest, where a column has enough whole numbers to tell."""
    numbers = whole_numbers(distinct_cells(sheet, header))
    return None if numbers is None or len(numbers) < _FEW else (numbers.min(), numbers.max())


def shared_span(one: tuple[float, float] | None, other: tuple[float, float] | None) -> float:
    """Their overlap as a share of their whole, from 0 to 1."""
    if one is None or other is None:
        return 0.0
    lows, highs = zip(one, other, strict=True)
    return max(min(highs) - max(lows), 0) / max(max(highs) - min(lows), 1)
