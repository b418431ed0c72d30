"""A user's own list of pairs, by the ids of a dataset's nodes."""

import os
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.headers import Wanted, counts_columns
from dgl_gsl.data.sheets.id_spelling import folded, refuse_inexact_floats, respelled
from dgl_gsl.data.sheets.ids import NodeIds
from dgl_gsl.data.sheets.names import usual_ends
from dgl_gsl.data.sheets.samples import id_columns
from dgl_gsl.data.sheets.sheet import Sheet
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.errors import DataError


def read_pairs(source: Any, ids: pa.Array, roles: Tables) -> tuple[np.ndarray, list[str]]:
    """The nodes' numbers [n, 2], and notices. `source` is a path, a frame, or pairs of ids.

    The ends are under the headers that `roles` gives the edges', if the table has those.
    """
    wanted = Wanted(sources=["source", roles.source], targets=["target", roles.target])
    sheet, known = read_sheet(_as_table(source), "pairs", wanted), NodeIds(ids, "")
    notices = []
    first = sheet.first_row() if sheet.header_in_doubt and len(sheet) > 1 else []
    if first and not known.holds(pa.array(first)).any():
        notices = [f"{sheet.name}: the first row, {','.join(first)}, was taken for a header."]
        sheet = sheet.below_first_row()
    if len(sheet.columns) < 2 or len(sheet) == 0:
        raise DataError(f"{sheet.name} lists no pairs. Give two ids on each row.")
    ends = _ends(sheet, known, roles)
    source, target = (_nodes(sheet, header, ids) for header in ends)
    sheet.refuse(source == target, ends[1], "is both ends of its pair. Remove the row.")
    return np.column_stack([source, target]), notices


def _as_table(source: Any) -> Any:
    if isinstance(source, str | os.PathLike | pd.DataFrame):
        return source
    cells = np.asarray(source, dtype=object)
    if cells.ndim != 2 or cells.shape[1] != 2:
        raise DataError(
            f"pairs has the shape {list(cells.shape)}. Give a file, a frame, or a list with two "
            "ids for each pair."
        )
    return pd.DataFrame(cells.astype(str), columns=["source", "target"])


def _ends(sheet: Sheet, known: NodeIds, roles: Tables) -> tuple[str, str]:
    headers = list(sheet.headers.values())
    if sheet.has_header and sheet.has(roles.source) and sheet.has(roles.target):
        return roles.source, roles.target
    if sheet.has_header and (usual := usual_ends(headers)):
        return usual
    with_ids = sorted(id_columns(sheet, known), key=headers.index) if headers[2:] else []
    source, target, *_ = with_ids if with_ids[1:] else headers
    is_id = sheet.has_header and known.holds(pa.array([source, target])).any()
    if is_id and not counts_columns(headers):
        raise DataError(
            f"{sheet.name}: the first row, {source!r} and {target!r}, is neither a header nor a "
            "pair of the data's nodes. Correct it, or put source,target above the pairs."
        )
    return source, target


def _nodes(sheet: Sheet, header: str, ids: pa.Array) -> np.ndarray:
    refuse_inexact_floats(sheet, header)
    cells = sheet.text(header).combine_chunks()
    places = pc.index_in(cells, ids)
    if places.null_count:
        places = pc.coalesce(places, pc.index_in(respelled(cells), respelled(ids)))
    if places.null_count:
        twin = pc.index_in(folded(cells.filter(places.is_null())[:1]), folded(ids))[0].as_py()
        hint = f"Their ids are like {ids[0].as_py()!r}."
        hint = hint if twin is None else f"Did you mean {ids[twin].as_py()!r}?"
        sheet.refuse(places.is_null(), header, f"is none of the data's nodes. {hint}")
    return places.to_numpy().astype(np.int64)
