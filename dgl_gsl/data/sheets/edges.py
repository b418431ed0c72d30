"""The pairs and their weights in a table of edges."""

from typing import Any

import numpy as np

from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.ids import NodeIds
from dgl_gsl.data.sheets.numbers import Numbers
from dgl_gsl.data.sheets.sheet import plain_name
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.ops.pairs import Keys, pair_set
from dgl_gsl.ops.strengths import Strengths


def read_edges(
    tables: Tables, ids: NodeIds, mark: str | None
) -> tuple[Keys, Strengths | None, dict[str, Any]]:
    if tables.edges is None:
        return np.empty(0, np.int64), None, {"edge_rows": None, "weight": None, "unused": []}
    sheet = read_sheet(tables.edges, "edges", [tables.source, tables.target])
    ends = ids.places(sheet, tables.source, tables.target)
    weight = sheet.optional(tables.weight, "weight")
    taken = set(map(plain_name, (tables.source, tables.target, weight)))
    unused = [header for key, header in sheet.headers.items() if key not in taken]
    about = {"edge_rows": len(ends[0]), "weight": weight, "unused": unused}
    if weight is None:
        return pair_set(*ends), None, about
    weights = Numbers(sheet, [weight], mark).read(weight)
    sheet.refuse(weights < 0, weight, "is negative. Use 0 for no link.")
    is_empty = np.isnan(weights)
    usual = np.median(weights[weights > 0]) if is_empty.any() and (weights > 0).any() else 1.0
    strengths = Strengths.of_edges(
        ends[0], ends[1], np.where(is_empty, usual, weights)
    ).log_scaled()
    return strengths.keys, strengths, about
