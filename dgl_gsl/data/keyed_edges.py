"""The edges, and their weights and other values, among arrays by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from dgl_gsl.data import keys
from dgl_gsl.data.arrays import Array, as_integers, as_numbers, refuse
from dgl_gsl.data.edge_lists import as_rows
from dgl_gsl.data.keys import Keyed
from dgl_gsl.data.sheets.tables import NONE, Tables
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import contains, pair_set

_MOST_REPEATED = 0.05
_ENTRIES = ("data", "values", "vals")  # beside the rows and the columns of a sparse matrix


@dataclass
class EdgeList:
    """`rows` is [E, 2]. `num_nodes` is known only of a matrix, whose ids count from 0."""

    rows: np.ndarray
    place: str
    weights: np.ndarray | None = None
    data: dict[str, np.ndarray] = field(default_factory=dict)
    num_nodes: int | None = None
    notices: list[str] = field(default_factory=list)

    def arguments(self) -> dict[str, Any]:
        """A negative weight is a sign and a size."""
        weights, data = self.weights, self.data
        if weights is not None and (weights < 0).any():
            weights, data = np.abs(weights), {"sign": weights} | data
        return {"edges": self.rows, "edge_weights": weights, "edge_data": data}


def take_edges(store: Keyed, options: Tables) -> EdgeList | None:
    """From a list, from two lists of ends, or from a matrix. Several chosen keys are relations."""
    if options.target != "target":
        return _from_ends(store, options.source, options.target)
    if options.source != "source":
        chosen = [store.find(keys.EDGES, key.strip()) for key in options.source.split(",")]
        lists = {key: _from_key(store, key) for key in chosen if key is not None}
        return joined(lists) if len(lists) > 1 else lists.popitem()[1]
    if (key := store.first(keys.EDGES.keys)) is not None:
        edges = _from_key(store, key)
        _refuse_rivals(store, key, edges)
        return edges
    for source, target in keys.ENDS:
        if store.first([source]) and store.first([target]):
            edges = _from_ends(store, source, target)
            if source.startswith("row") and (key := store.first(_ENTRIES, len(edges.rows))):
                edges.weights = _as_weights(store.take(key), len(edges.rows), store.place(key))
            return edges
    taken = (*keys.FEATURES.keys, *keys.LABELS.keys)
    matrices = [key for key, x in store.numeric().items() if sp.issparse(x) and _is_square(x)]
    if len(matrices := [key for key in matrices if key.lower() not in taken]) != 1:
        return None
    edges = _from_key(store, matrices[0])
    edges.notices.append(f"{edges.place} is taken for the edges, as the only square matrix.")
    return edges


def take_values(store: Keyed, options: Tables, edges: EdgeList, num_nodes: int | None) -> None:
    """Move to `edges` what `store` has for each edge. With `num_nodes`, it holds nodes' too."""
    count = len(edges.rows)

    def is_on_edges(key: str) -> bool:
        is_clear = count != num_nodes or key.lower().startswith("edge")
        return store.has_rows(key, count) and is_clear

    weight = store.find(keys.WEIGHTS, options.weight, count)
    if options.weight == NONE:
        edges.weights = None
    elif weight is None and edges.weights is None:
        weight = _likely_weights(store, edges, num_nodes)
    if weight is not None:
        edges.weights = _as_weights(store.take(weight), count, store.place(weight))
    for name, role in keys.EDGE_DATA.items():
        key = store.find(role, getattr(options, name), count)
        if key is not None and (getattr(options, name) or is_on_edges(key)):
            edges.data[name] = store.take(key)
    numeric, is_unweighted = store.numeric(), edges.weights is None and options.weight is None
    for key in list(filter(is_on_edges, store.left)):
        if key in numeric and numeric[key].size == count and is_unweighted:
            edges.notices.append(
                f"{store.place(key)} is kept, but not as the edges' weights. For that, call it "
                f"'weight', or add --columns weight={key}."
            )
        edges.data[f"edge {key}" if key in keys.EDGE_DATA else key] = store.take(key)


def refuse_missed_edges(store: Keyed, num_nodes: int) -> None:
    def are_ids(values: np.ndarray) -> bool:
        return bool(((values >= 0) & (values <= num_nodes) & (values % 1 == 0)).all())

    def is_shaped(values: Array) -> bool:
        if values.shape == (num_nodes, num_nodes):
            return True
        if sp.issparse(values) or values.ndim != 2 or not {2, 3} & set(values.shape):
            return False
        return are_ids(values[:, :2] if values.shape[1] in (2, 3) else values[:2])

    shaped = [key for key, values in store.numeric().items() if is_shaped(values)]
    store.refuse_near(keys.EDGES, "the edges", "source", shaped)
    lists = {key: x for key, x in store.numeric().items() if x.ndim == 1 and x.size != num_nodes}
    for one, other in combinations([key for key in lists if are_ids(lists[key])], 2):
        if len(lists[one]) == len(lists[other]):
            raise DataError(
                f"{store.origin}: {one!r} and {other!r} may be the ends of the edges. If so, call "
                f"them 'source' and 'target', or add --columns source={one} target={other}. If "
                f"not, remove them, or add --columns ignore={one},{other}."
            )


def joined(relations: Mapping[str, EdgeList], names: Sequence[str] | None = None) -> EdgeList:
    """One list of all. A value that a relation lacks is NaN, and a weight the others' median."""
    lists = list(relations.values())
    sizes = [len(edges.rows) for edges in lists]

    def stacked(parts: list[np.ndarray | None], fill: float) -> np.ndarray:
        like = next(part for part in parts if part is not None)
        return np.concatenate(
            [
                np.full((size, *like.shape[1:]), fill) if part is None else part
                for part, size in zip(parts, sizes, strict=True)
            ]
        )

    whole = EdgeList(np.concatenate([edges.rows for edges in lists]), lists[0].place)
    whole.num_nodes = lists[0].num_nodes
    whole.notices = [notice for edges in lists for notice in edges.notices]
    if weights := [edges.weights for edges in lists if edges.weights is not None]:
        given = np.abs(np.concatenate(weights))
        usual = float(np.median(given[given > 0])) if (given > 0).any() else 1.0
        whole.weights = stacked([edges.weights for edges in lists], usual)
    for name in dict.fromkeys(name for edges in lists for name in edges.data):
        parts = [edges.data.get(name) for edges in lists]
        for shape in (shapes := {part.shape[1:] for part in parts if part is not None}):
            alike = [x if x is not None and x.shape[1:] == shape else None for x in parts]
            is_free = len(shapes) == 1 and name != "relation"
            whole.data[name if is_free else f"{name} {list(shape)}"] = stacked(alike, np.nan)
    whole.data["relation"] = np.repeat(list(names or relations), sizes)
    return whole


def _from_key(store: Keyed, key: str) -> EdgeList:
    values, place = store.take(key), store.place(key)
    is_list = key.lower().startswith(("edge", "end", "link"))
    if sp.issparse(values) or (not is_list and _is_square(values)):
        return _from_matrix(values.T if key == "adj_t" else values, place)
    if key.lower() == "edge_index" and values.shape == (2, 2):
        values = values.T  # only the key tells which way two edges lie
    return EdgeList(_narrowed(as_rows(values, place)), place)


def _refuse_rivals(store: Keyed, key: str, edges: EdgeList) -> None:
    """Another key may hold the same edges in another form, but no further edges or weights."""
    others = (*keys.FEATURES.keys, *keys.LABELS.keys, *keys.WEIGHTS.keys)
    is_weighted = edges.weights is not None or store.first(keys.WEIGHTS.keys) is not None
    for other, values in store.numeric().items():
        is_named = other.lower() in keys.EDGES.keys and (_is_square(values) or 2 in values.shape)
        is_matrix = sp.issparse(values) and _is_square(values) and other.lower() not in others
        if values.ndim == 2 and (is_named or is_matrix):
            rival = _from_key(Keyed(store.origin, {other: values}), other)
            own, its = (pair_set(*as_integers(x.rows, x.place).T) for x in (edges, rival))
            if not contains(own, its).all() or (rival.weights is not None and not is_weighted):
                raise DataError(
                    f"{store.origin}: {other!r} has edges or weights that {key!r} lacks. Add "
                    f"--columns source={key} or source={other} for one of them, or "
                    f"source={key},{other} for both."
                )


def _is_square(values: Array) -> bool:
    return values.ndim == 2 and values.shape[0] == values.shape[1]


def _narrowed(rows: np.ndarray) -> np.ndarray:
    """As the links hold them, so that keeping those costs no further memory."""
    fits = rows.dtype.kind in "iu" and rows.min(initial=0) >= 0 and rows.max(initial=0) < 2**31
    return rows.astype(np.int32, order="F") if fits else rows


def _from_ends(store: Keyed, source: str, target: str) -> EdgeList:
    found = [str(store.find(keys.EDGES, key)) for key in (source, target)]
    ends = [as_numbers(store.take(key), store.place(key)).ravel() for key in found]
    place = f"{store.place(found[0])} with {found[1]!r}"
    if len(ends[0]) != len(ends[1]):
        raise DataError(f"{place}: there are {len(ends[0])} sources and {len(ends[1])} targets.")
    return EdgeList(np.column_stack(ends), place)


def _from_matrix(values: Array, place: str) -> EdgeList:
    if not _is_square(values):
        raise DataError(
            f"{place}: the shape is {list(values.shape)}. "
            "Give a square matrix with a row for each node."
        )
    matrix = sp.coo_array(values if sp.issparse(values) else 1.0 * as_numbers(values, place))
    matrix.eliminate_zeros()
    rows = np.column_stack([matrix.row, matrix.col])
    weights = _as_weights(matrix.data, len(rows), place)
    edges = EdgeList(rows, place, weights, num_nodes=matrix.shape[0])
    between = weights[matrix.row != matrix.col]
    twos = int((between == 2).sum())
    if (between == between[:1]).all():
        edges.weights = None
    elif twos + (between == 1).sum() == len(between) and twos <= _MOST_REPEATED * len(between):
        edges.weights = None
        edges.notices.append(
            f"{place}: {twos:,} entries are 2 and the rest are 1, so those are taken for "
            "repeated edges, and count once."
        )
    return edges


def _as_weights(values: Array, count: int, place: str) -> np.ndarray:
    weights = as_numbers(values, place).ravel().astype(np.float64)
    if len(weights) != count:
        raise DataError(f"{place}: there are {len(weights)} weights for {count} edges.")
    refuse(~np.isfinite(weights), weights, place, "is no weight. Give a finite number.")
    return weights


def _likely_weights(store: Keyed, edges: EdgeList, num_nodes: int | None) -> str | None:
    """A key with a name like that of weights; or the edges' only feature, unless it is a code."""
    count, numeric = len(edges.rows), store.numeric()
    for key in filter(keys.WEIGHTS.resembles, numeric):
        is_of_nodes = count == num_nodes and key.lower().startswith(("node", "sample"))
        if key.lower().startswith("edge") or (numeric[key].size == count and not is_of_nodes):
            edges.notices.append(f"{store.place(key)} is taken for the edges' weights.")
            return key
    stray = store.first(keys.WEIGHTS.keys)
    if stray is not None and store.left[stray].shape[:2] not in ((num_nodes,), (num_nodes, 1)):
        shape = list(store.take(stray).shape)
        raise DataError(
            f"{store.place(stray)}: the shape is {shape}. Give a weight for each of the {count:,} "
            f"edges. If it is the graph's matrix, add --columns source={stray}; if it is no "
            f"weights, add --columns ignore={stray}."
        )
    feature = store.first(keys.EDGE_FEATURES.keys, count)
    if feature in numeric and numeric[feature].size == count:
        values = numeric[feature]
        if (values != 0).all() or (values % 1 != 0).any():
            edges.notices.append(f"{store.place(feature)} is taken for the edges' weights.")
            return feature
    return None
