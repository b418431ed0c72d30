"""Whether a table holds nodes or edges, by its name and its first rows."""

import re
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from dgl_gsl.data.sheets.edge_columns import is_about_the_edge
from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.headers import Wanted
from dgl_gsl.data.sheets.names import is_id_header, usual_ends, usual_id
from dgl_gsl.data.sheets.node_table import adds_columns, is_about_labels
from dgl_gsl.data.sheets.nodes import Nodes
from dgl_gsl.data.sheets.samples import distinct_cells, id_columns, is_numbers, repeats
from dgl_gsl.data.sheets.sheet import Sheet, plain_name
from dgl_gsl.data.sheets.tables import Tables, choices_in, stem_of
from dgl_gsl.errors import DataError

NAMED_LIKE = {"nodes": "node|vert", "edges": "edge|link|adj"}


def is_edge_table(source: Any, roles: Tables, is_alone: bool = False) -> bool:
    """With no table of nodes to compare it with."""
    name = stem_of(source).casefold()
    if name in NAMED_LIKE:
        return name == "edges"
    sheet = head_of(source, roles)
    headers, is_labelled = list(sheet.headers.values()), sheet.has_header and sheet.has(roles.label)
    is_for_nodes = roles.names_column("id") or bool(roles.names_column("label") and roles.label)
    if len(headers) < 2 or (is_labelled and (is_for_nodes or not name)):
        return False
    if sheet.has_header and (_wanted(roles, ids=False).is_named_in(headers) or usual_ends(headers)):
        has_ids = usual_id(headers[:1]) or sheet.headers.get(plain_name(roles.id)) == headers[0]
        return not (has_ids and (is_labelled or is_for_nodes))
    if is_alone and (is_for_nodes or roles.names_column("source")):
        return not is_for_nodes
    if (
        is_labelled
        or (is_about_labels if is_alone else adds_columns)(name)
        or re.search(NAMED_LIKE["nodes"], name)
    ):
        return False
    own = usual_id([header for header in headers if not is_about_the_edge(header)], name)
    if sheet.has_header and (sheet.has(roles.id) or own):
        return not (is_alone and sheet.has(roles.id)) and repeats(sheet, own or roles.id)
    if (
        re.search(NAMED_LIKE["edges"], name)
        or repeats(sheet, headers[0])
        or sum(map(is_id_header, headers[:3])) > 1
    ):
        return bool(name)
    if len(headers) > 4 or not name or (is_alone and not sheet.has_header):
        return len(headers) <= 4 and bool(name)
    first, second = (distinct_cells(sheet, header) for header in headers[:2])
    is_alike = pc.any(pc.is_in(second, first)).as_py() or (
        not sheet.has_header and is_numbers(first) == is_numbers(second)
    )
    return bool(is_alike) and 2 * len(second) > len(first)


def linking_tables(candidates: list[Path], tables: Tables) -> list[Path]:
    """Those with two columns of the nodes' ids."""
    if not candidates or tables.nodes is None:
        return []
    ids = Nodes(tables).every_id()

    def links(table: Path) -> bool:
        sheet = head_of(table, tables)
        if is_edge_table(table, tables):
            headers = list(sheet.headers.values())
            ends = usual_ends(headers) or headers[:2]
            if any(ids.holds(distinct_cells(sheet, end)).any() for end in ends):
                return True
        holding = id_columns(sheet, ids)
        # A column of small numbers, such as classes, holds ids by chance.
        counts = [len(distinct_cells(sheet, header)) for header in holding[:2]]
        is_varied = len(counts) == 2 and 4 * counts[1] > counts[0]
        return is_varied and not adds_columns(stem_of(table))

    return list(filter(links, candidates))


def kind_of_table(table: Path, roles: Tables) -> str | None:
    """nodes, edges, or None for what cannot be read as either."""
    try:
        if is_edge_table(table, roles):
            return "edges"
        sheet = head_of(table, roles)
    except DataError:
        return None
    return "nodes" if len(sheet) and (len(sheet.columns) > 1 or sheet.has_header) else None


def head_of(source: Any, roles: Tables) -> Sheet:
    return read_sheet(source, "nodes or edges", _wanted(roles), only_head=True)


def _wanted(roles: Tables, ids: bool = True) -> Wanted:
    return Wanted(choices_in(roles.id) * ids, choices_in(roles.source), choices_in(roles.target))
