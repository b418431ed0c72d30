"""A dataset from arrays by name, wherever they were stored."""

from dataclasses import replace

import numpy as np

from dgl_gsl.data import keys
from dgl_gsl.data.arrays import as_numpy, as_text
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.edge_lists import count_nodes
from dgl_gsl.data.keyed_edges import (
    EdgeList,
    refuse_missed_edges,
    take_edges,
    take_values,
)
from dgl_gsl.data.keyed_nodes import (
    Found,
    feature_keys,
    label_key,
    refuse_missed,
    take_nodes,
)
from dgl_gsl.data.keyed_texts import take_texts
from dgl_gsl.data.keys import Keyed, Unread
from dgl_gsl.data.memory import require_memory_for_graph
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.errors import DataError, SettingError


def from_keyed(name: str, store: Keyed, options: Tables, *, from_one: bool = False) -> Dataset:
    """`store` holds the edges too. With `from_one`, nodes count from 1 unless an id is 0."""
    store.drop(options.columns()["ignore"])
    edges = take_edges(store, options)
    num_nodes = _count_nodes(store, options, edges)
    first_id, notices = _first_id(store, edges, num_nodes) if from_one else (0, [])
    if edges is not None and edges.num_nodes is None and first_id:
        edges.rows = edges.rows.astype(np.promote_types(edges.rows.dtype, np.int64)) - first_id
    if num_nodes is None:
        if edges is None:
            sizes = [x.shape[0] for x in store.left.values() if x.shape]
            refuse_missed_edges(store, max(sizes, default=0))
            raise DataError(
                f"{store.origin}: there are no edges, labels or features among the keys "
                f"{list(store.left)}. Store them under 'edges', 'labels' and 'features'."
            )
        num_nodes = count_nodes(None, edges.rows, {"edges": edges.place})
        require_memory_for_graph(num_nodes, len(edges.rows), edges.place)
    found = take_nodes(store, options, num_nodes, first_id)
    found.notices += notices
    for key in ("class_names", "metric"):
        if key in store.left and not isinstance(store.left[key], Unread):
            found.arguments[key] = store.take(key)
            found.places[key] = store.place(key)
    if "metric" in found.arguments:
        found.arguments["metric"] = " ".join(found.arguments["metric"].astype(str).flat)
    if edges is None:
        refuse_missed_edges(store, num_nodes)
    else:
        take_values(store, options, edges, num_nodes)
    finish_nodes(store, found, options, num_nodes)
    dataset = built(name, found, edges, options, num_nodes)
    return replace(dataset, node_ids=as_text(np.arange(num_nodes) + 1)) if first_id else dataset


def finish_nodes(store: Keyed, found: Found, options: Tables, num_nodes: int) -> None:
    """Account for each key that is still left."""
    found.arguments["texts"] = take_texts(store, found, options, num_nodes)
    refuse_missed(store, found, options, num_nodes)
    found.places["splits"] = store.origin
    found.notices += store.leftovers()


def built(
    name: str, found: Found, edges: EdgeList | None, options: Tables, num_nodes: int
) -> Dataset:
    for role in ("id", "categorical", "numeric"):
        if options.columns()[role] != Tables(None).columns()[role]:
            raise SettingError(f"--columns {role} is for tables, and {name} holds arrays.")
    if edges is not None:
        found.arguments |= edges.arguments()
        found.places["edges"] = edges.place
        found.notices += edges.notices
    if options.task:
        found.arguments["task"] = options.task
    dataset = Dataset.from_arrays(
        options.title or name,
        **found.arguments,
        num_nodes=num_nodes,
        directed=options.directed,
        places=found.places,
    )
    return replace(dataset, notices=(*dataset.notices, *found.notices))


def without_even_weights(dataset: Dataset) -> Dataset:
    """Weights that are the same for every pair say nothing, and leave the fingerprint alone."""
    is_even = dataset.strengths is not None and (dataset.strengths.values == 1).all()
    return replace(dataset, strengths=None) if is_even else dataset


def _count_nodes(store: Keyed, options: Tables, edges: EdgeList | None) -> int | None:
    of_matrix = None if edges is None else edges.num_nodes
    if "num_nodes" in store.numeric() and store.left["num_nodes"].size == 1:
        return int(store.take("num_nodes").item())
    for key in (label_key(store, options), *feature_keys(store, options)):
        if key is not None and (shape := store.left[key].shape):
            if of_matrix is not None and of_matrix not in shape:
                raise DataError(
                    f"{edges and edges.place}: the shape is {[of_matrix] * 2}, but {key!r} has the "
                    f"shape {list(shape)}. Give a square matrix with a row for each node."
                )
            return of_matrix or shape[0]
    return of_matrix


def _first_id(store: Keyed, edges: EdgeList | None, num_nodes: int | None) -> tuple[int, list[str]]:
    """Matlab counts from 1, but files that Python wrote may not."""
    named = [store.first(role.keys) for role in keys.MASKS.values()]
    parts = [as_numpy(x, store.origin) for key, x in store.numeric().items() if key in named]
    lists = [ids for ids in parts if ids.max(initial=0) > 1]
    if edges is not None and edges.num_nodes is None:
        lists.append(edges.rows)
    if any((ids == 0).any() for ids in lists):
        return 0, []
    if not lists or num_nodes is None or any((ids == num_nodes).any() for ids in lists):
        return 1, []
    return 1, [f"{store.origin}: no node id is 0, so the ids are taken to count from 1."]
