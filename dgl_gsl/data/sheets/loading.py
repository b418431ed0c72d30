"""From tables to a dataset."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dgl_gsl.data.arrays import as_graph
from dgl_gsl.data.attributed import unpacked
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.sheets.cells import emptied, markers_for, text_of, without_markers
from dgl_gsl.data.sheets.columns import read_columns
from dgl_gsl.data.sheets.edges import place_edges, read_edges
from dgl_gsl.data.sheets.finding import with_edges_in_lone_table
from dgl_gsl.data.sheets.nodes import Nodes
from dgl_gsl.data.sheets.sheet import Sheet, plain_name
from dgl_gsl.data.sheets.tables import NONE, Tables, is_sheet, listed, stem_of
from dgl_gsl.errors import DataError, SettingError

_MOST_KINDS = 100


def load_tables(tables: Tables, earlier: Mapping[str, Any] | None = None) -> Dataset:
    """Given an `earlier` dataset's `reading`, its encodings are used, and no label is read."""
    tables, notices = unpacked(tables)  # a graph or a file of one may stand for both tables
    if tables.features:
        raise SettingError(
            "--columns features is for arrays by name. Every free column of a table is a feature; "
            "leave some out with --columns ignore=HEADER."
        )
    if tables.edges is None and len(tables.node_tables()) == 1:
        tables = with_edges_in_lone_table(tables, may_be_edges=not earlier)
    nodes = Nodes(tables)
    placed, left_out = place_edges(tables, nodes, is_settled=bool(earlier))
    if nodes.count == 0:
        raise DataError(f"{placed[0].sheet.name if placed else 'The data'} has no nodes or edges.")
    is_prefixed = nodes.share_ids() or bool(earlier and earlier.get("prefixed_ids"))
    sheet, roles = nodes.whole(is_prefixed)
    columns = read_columns(sheet, roles, earlier, nodes.count - nodes.num_listed)
    about_nodes = columns.pop("reading")
    edges = read_edges(placed, tables, about_nodes["decimal_mark"], is_settled=bool(earlier))
    kinds, kind_names = nodes.kinds() or _kinds_in_column(sheet, roles)
    notices += [*tables.notices, *nodes.notices, *left_out, *edges.notices, *columns.pop("notices")]
    may_be_edges = not (earlier or placed) and stem_of(tables.nodes).lower() not in ("", "nodes")
    if may_be_edges and about_nodes["label"] is None and not tables.names_column("id"):
        notices.append(
            f"{sheet.name} was read as nodes, with no edges or labels. If its rows are edges, add "
            "--columns source=HEADER target=HEADER"
        )
    ids = sheet.text(roles.id).combine_chunks()
    del nodes, placed, sheet
    pa.default_memory_pool().release_unused()  # the tables' text, before the graph is built
    return Dataset(
        tables.title or _name_of(tables),
        as_graph(edges.pairs, len(ids)),
        node_ids=ids,
        strengths=edges.strengths,
        reading={
            "columns": tables.columns(),
            "prefixed_ids": is_prefixed,
            **about_nodes,
            **edges.reading,
        },
        links=edges.links,
        kinds=None if kinds is None else torch.from_numpy(kinds),
        kind_names=kind_names,
        notices=tuple(notices),
        **columns,
    )


def _kinds_in_column(sheet: Sheet, roles: Tables) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """Never from the labels, which the kinds would give away."""
    taken = set(map(plain_name, (roles.id, roles.label, *listed(roles.ignore))))
    usual = [name for name in ("kind", "type", "node type", "ntype") if name not in taken]
    header = roles.kind or next(filter(sheet.has, usual), NONE)
    if header == NONE or plain_name(header) == plain_name(roles.label):
        return None, ()
    markers = markers_for(roles, sheet, header)
    cells = without_markers(emptied(text_of(sheet, header), list(markers.missing)), markers)
    names = sorted(set(pc.unique(cells).to_pylist()) - {""})
    if len(names) < 2 or (len(names) > _MOST_KINDS and not roles.kind):
        return None, ()
    kinds = pc.index_in(cells, pa.array(names)).fill_null(-1).to_numpy()
    return kinds.astype(np.int64), tuple(names)


def _name_of(tables: Tables) -> str:
    sources = [source for _, source in tables.node_tables() or tables.edge_tables()]
    if not stem_of(sources[0]):
        return "tables"
    path = Path(sources[0]).expanduser().resolve()
    if is_sheet(path):
        return stem_of(path.parent)
    is_telling = len(sources) == 1 and stem_of(path).lower() not in ("nodes", "edges")
    return stem_of(path) if is_telling else path.parent.name
