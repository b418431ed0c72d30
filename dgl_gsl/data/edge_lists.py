"""From arrays of edges to their pairs, the pairs' weights, and the links as they were given."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dgl_gsl._runtime.checks import check_node_ids
from dgl_gsl.data.arrays import (
    Array,
    as_categories,
    as_integers,
    as_node_ids,
    as_numbers,
    as_numpy,
    as_text,
    refuse,
    without_torch_layout,
)
from dgl_gsl.data.links import Links
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, encode, pair_set
from dgl_gsl.ops.strengths import Strengths


def as_edges(
    edges: Array | None,
    weights: Array | None,
    data: Mapping[str, Array],
    directed: bool | None,
    num_nodes: int,
    place: str,
) -> tuple[Keys, Strengths | None, Links | None]:
    """The arguments are those of `Dataset.from_arrays`."""
    if sp.issparse(edges):
        matrix = sp.coo_array(edges)
        if matrix.shape != (num_nodes, num_nodes):
            raise DataError(f"{place}: the matrix is {list(matrix.shape)}, for {num_nodes} nodes.")
        if weights is not None:
            raise DataError(f"{place}: a sparse matrix holds its own weights. Give no others.")
        edges = np.column_stack([matrix.row, matrix.col])
        weights = None if (matrix.data == 1).all() else matrix.data
    source, target = _checked_ends(as_rows(edges, place), num_nodes, place)
    if len(source) == 0:
        return np.empty(0, dtype=np.int64), None, None
    fields = _link_fields(data, len(source), place)
    if weights is None:
        pairs, strengths = pair_set(source, target), None
    else:
        weights = as_numbers(weights, place).ravel()
        if len(weights) != len(source):
            raise DataError(f"{place}: there are {len(weights)} weights for {len(source)} edges.")
        is_weight = np.isfinite(weights) & (weights >= 0)
        refuse(~is_weight, weights, place, "is no weight. Use 0 or more.")
        strengths = Strengths.of_edges(source, target, weights).log_scaled()
        pairs, fields["weight"] = strengths.keys, weights.astype(np.float32)
    if directed is False and not fields:
        return pairs, strengths, None
    source, target = (np.require(end, np.int32, ["C"]) for end in (source, target))
    links = Links(
        source, target, directed=directed is not False, is_stated=directed is True, **fields
    )
    if weights is not None and not weights.all():
        links = links.take(np.flatnonzero(weights))
    if directed is None:
        links = _without_false_direction(links, len(pairs))
    return pairs, strengths, links if links.directed or fields else None


def count_nodes(features: Array | None, edges: Array | None, places: Mapping[str, str]) -> int:
    """By the rows of the features or of a matrix of edges, or else by the highest id."""
    features = without_torch_layout(features)
    if features is not None and not sp.issparse(features):
        return len(np.atleast_1d(as_numpy(features, places["features"])))
    for values in (features, edges):
        if values is not None and sp.issparse(values):
            return int(values.shape[0])
    ids = as_integers(as_rows(edges, places["edges"]), places["edges"])
    if ids.size == 0:
        raise DataError(f"{places['edges']}: there are no edges, and no labels or features.")
    return max(int(ids.max()), 0) + 1


def as_rows(edges: Array | None, place: str) -> np.ndarray:
    """[E, 2] from that shape, or from [2, E] where E is not 2."""
    edges = as_numbers([] if edges is None else edges, place)
    if edges.size == 0:
        return np.empty((0, 2), np.int64)
    if edges.ndim != 2 or 2 not in edges.shape:
        raise DataError(
            f"{place}: the shape is {list(edges.shape)}. Give one row of two node ids for each "
            "edge, [edges, 2], and any weights apart, as edge_weights."
        )
    return edges if edges.shape[1] == 2 else edges.T


def _checked_ends(rows: np.ndarray, num_nodes: int, place: str) -> np.ndarray:
    if rows.dtype != np.int32 or not rows.T.flags.carray:
        return as_node_ids(rows, num_nodes, place).T
    check_node_ids(torch.from_numpy(rows), num_nodes, place)  # the links' own form: no copy
    return rows.T


def _link_fields(data: Mapping[str, Array], num_edges: int, place: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, given in data.items():
        where = f"{place}, {name!r}"
        values = np.atleast_1d(as_numpy(given, where))
        if len(values) != num_edges:
            raise DataError(f"{where}: there are {len(values)} rows for {num_edges} edges.")
        values = values.ravel() if values.size == num_edges else values.reshape(num_edges, -1)
        if name in ("relation", "sign", "time") and values.ndim > 1:
            raise DataError(f"{where}: the shape is {list(values.shape)}. Give one for each edge.")
        if name == "relation":
            fields["relation"], fields["relation_names"] = as_categories(values, np.int32)
        elif name == "sign":
            fields["sign"] = np.sign(np.nan_to_num(1.0 * as_numbers(values, where))).astype(np.int8)
        elif name == "time" and values.dtype.kind == "M":
            fields["time"] = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        elif name == "time" and values.dtype.kind in "biuf":
            fields["time"] = values.astype(np.float64)
        else:
            is_number = values.dtype.kind in "biuf"
            fields.setdefault("columns", {})[name] = values if is_number else as_text(values)
    return fields


def _without_false_direction(links: Links, num_pairs: int) -> Links:
    """Arrays store an undirected edge both ways round, or once with the lower node first."""
    is_up, is_down = links.source < links.target, links.source > links.target
    if not is_down.any():
        return replace(links, directed=False)
    if is_up.sum() != is_down.sum() or is_up.sum() < num_pairs:
        return links
    values = [links.weight, links.relation, links.sign, links.time, *links.columns.values()]
    numbers = [x for x in values if isinstance(x, np.ndarray)]

    def in_order(is_chosen: np.ndarray) -> list[np.ndarray]:
        ends = links.source[is_chosen], links.target[is_chosen]
        if not numbers:
            return [pair_set(*ends)]
        parts = [*(x[is_chosen] for x in numbers), encode(*ends)]
        order = np.lexsort([part for part in parts if part.ndim == 1])
        return [part[order] for part in parts]

    if all(map(partial(np.array_equal, equal_nan=True), in_order(is_up), in_order(is_down))):
        return replace(links.take(np.flatnonzero(~is_down)), directed=False)
    return links
