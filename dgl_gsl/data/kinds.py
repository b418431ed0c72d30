"""One graph from nodes of several kinds, each with its own ids and arrays, as in a heterograph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dgl_gsl.data import keys
from dgl_gsl.data.arrays import as_node_ids, as_numbers, as_text
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.keyed import built
from dgl_gsl.data.keyed_edges import EdgeList, joined, take_values
from dgl_gsl.data.keyed_nodes import Found, refuse_missed, take_nodes
from dgl_gsl.data.keyed_texts import take_texts
from dgl_gsl.data.keys import Keyed
from dgl_gsl.data.matrices import side_by_side
from dgl_gsl.data.sheets.tables import NONE, Tables
from dgl_gsl.data.splits import PARTS
from dgl_gsl.errors import DataError

Relation = tuple[str, str, str]

_UNLABELLED = Tables(None, label=NONE, split=NONE)


def from_kinds(
    name: str,
    nodes: Mapping[str, tuple[int, Mapping[str, Any]]],
    edges: Mapping[Relation, tuple[np.ndarray, Mapping[str, Any]]],
    options: Tables,
) -> Dataset:
    """`nodes` has each kind's count and arrays, and `edges` each relation's [E, 2] ids and arrays.

    Node i of a kind gets the id `kind:i`. Each kind's features have columns of their own.
    """
    counts = {kind: nodes[kind][0] for kind in sorted(nodes)}
    ends = np.cumsum(list(counts.values())).tolist()
    spans = {kind: slice(end - counts[kind], end) for kind, end in zip(counts, ends, strict=True)}
    stores = {kind: _store(name, kind, nodes[kind][1], options) for kind in counts}
    labelled, label = _labelled_kind(name, stores, options)
    chosen = {role: _chosen_keys(name, stores, options, role) for role in ("features", "text")}
    found, features = Found(places={"splits": name}), []
    texts: dict[str, dict[str, Any]] = {}
    for kind, store in stores.items():
        is_labelled, span = kind == labelled, spans[kind]
        roles = replace(options, label=label) if labelled in (kind, None) else _UNLABELLED
        roles = replace(roles, features=chosen["features"][kind], text=chosen["text"][kind])
        own = take_nodes(store, roles, counts[kind])
        for key, cells in take_texts(store, own, roles, counts[kind]).items():
            texts.setdefault(key, {})[kind] = cells
        refuse_missed(store, own, roles, counts[kind])
        if (values := own.arguments.pop("features", None)) is not None:
            features.append((span.start, values))
        is_named = kind in texts.get(own.name_key or "", ())
        for argument, values in own.arguments.items():
            if is_labelled and argument in ("labels", *PARTS):
                padded = _padded(values, span, ends[-1], argument, own.places[argument])
                found.arguments[argument], found.places[argument] = padded, own.places[argument]
            elif is_labelled and argument in ("class_names", "task"):
                found.arguments[argument] = values
            elif argument in own.places and (argument != "display_names" or not is_named):
                found.notices.append(f"{own.places[argument]} is left out.")
        found.notices += own.notices + store.leftovers()
    found.arguments["features"] = side_by_side(features, ends[-1], name)
    found.arguments["texts"] = {key: _of_every_node(x, counts) for key, x in texts.items()}
    found.arguments["kinds"] = np.repeat(list(counts), list(counts.values()))
    dataset = built(name, found, _all_edges(name, edges, spans, options), options, ends[-1])
    ids = [f"{kind}:{i}" for kind, count in counts.items() for i in range(count)]
    return replace(dataset, node_ids=as_text(np.array(ids))) if len(counts) > 1 else dataset


def _store(name: str, owner: str, arrays: Mapping[str, Any], options: Tables) -> Keyed:
    store = Keyed(f"{name}, {owner}", arrays)
    store.drop([key.removeprefix(f"{owner}:") for key in options.columns()["ignore"]])
    return store


def _labelled_kind(
    name: str, stores: Mapping[str, Keyed], options: Tables
) -> tuple[str | None, str]:
    """The kind whose nodes are classified, and the key of its labels."""
    chosen, _, key = options.label.rpartition(":")
    names = keys.LABELS.keys if options.label == "label" else [key.lower()]
    held = {kind: store.first(names) for kind, store in stores.items() if chosen in ("", kind)}
    owners = [(kind, key) for kind, key in held.items() if key is not None]
    if len(owners) > 1:
        choices = " or ".join(f"label={kind}:{key}" for kind, key in owners)
        raise DataError(
            f"{name}: several kinds of node have labels, and one kind is classified. "
            f"Remove the others' labels, or add --columns {choices}."
        )
    if not owners and options.label not in ("label", "", NONE):
        raise _unknown_key(name, options.label, stores)
    return owners[0] if owners else (None, options.label)


def _chosen_keys(
    name: str, stores: Mapping[str, Keyed], options: Tables, role: str
) -> dict[str, list[str]]:
    """For each kind, the keys that it has of those chosen, which may be written kind:key."""
    chosen: dict[str, list[str]] = {kind: [] for kind in stores}
    for written in options.columns()[role]:
        owner, _, key = written.rpartition(":")
        owners = [k for k, x in stores.items() if owner in ("", k) and key in (NONE, *x.left)]
        if not owners:
            raise _unknown_key(name, written, stores)
        for kind in owners:
            chosen[kind].append(key)
    return chosen


def _unknown_key(name: str, key: str, stores: Mapping[str, Keyed]) -> DataError:
    known = ", ".join(f"{kind}:{held}" for kind, store in stores.items() for held in store.left)
    return DataError(f"{name}: no kind of node has {key!r}. Choose from: {known}.")


def _padded(values: Any, span: slice, num_nodes: int, argument: str, place: str) -> np.ndarray:
    """The other kinds' nodes are unlabelled, and in no part of the split."""
    values = as_numbers(values, place)
    if values.shape[:1] != (span.stop - span.start,):
        raise DataError(f"{place}: the shape is {list(values.shape)}. Give a row for each node.")
    padded = np.full((num_nodes, *values.shape[1:]), 0 if argument in PARTS else np.nan)
    padded[span] = values
    return padded.T if argument in PARTS else padded


def _of_every_node(cells: Mapping[str, Any], counts: Mapping[str, int]) -> list[str]:
    """Kinds share a text, as they share a table's column. It is empty for those that lack it."""
    parts = (cells[kind].to_pylist() if kind in cells else [""] * n for kind, n in counts.items())
    return [cell for part in parts for cell in part]


def _all_edges(
    name: str,
    edges: Mapping[Relation, tuple[np.ndarray, Mapping[str, Any]]],
    spans: Mapping[str, slice],
    options: Tables,
) -> EdgeList | None:
    if options.weight not in (None, NONE) and not any(
        options.weight in arrays for _, arrays in edges.values()
    ):
        raise DataError(f"{name}: no relation has the key {options.weight!r} for its weights.")
    lists: dict[Relation, EdgeList] = {}
    for relation in sorted(edges, key=lambda relation: (_sounds_reversed(relation[1]), relation)):
        rows, arrays = edges[relation]
        store = _store(name, relation[1], arrays, options)
        ends = [
            as_node_ids(ids, span.stop - span.start, store.origin) + span.start
            for ids, span in zip(rows.T, (spans[relation[0]], spans[relation[2]]), strict=True)
        ]
        own = EdgeList(np.column_stack(ends), store.origin)
        roles = {role: getattr(options, role) for role in ("weight", "sign", "time")}
        held = {role: key for role, key in roles.items() if key in (NONE, *store.left)}
        take_values(store, Tables(None).with_columns(held), own, None)
        if not any(_mirrors(own, other) for other in lists.values()):
            lists[relation] = own
    names = [relation[1] for relation in lists]
    return joined({":".join(key): own for key, own in lists.items()}, names) if lists else None


def _sounds_reversed(relation: str) -> bool:
    return relation.lower().startswith(("rev_", "rev-", "inv")) or relation.lower().endswith("by")


def _mirrors(edges: EdgeList, other: EdgeList) -> bool:
    """Whether `edges` is `other` turned round, as is added for messages to flow both ways."""
    if len(edges.rows) != len(other.rows):
        return False
    order, others = np.lexsort(edges.rows.T), np.lexsort(other.rows.T[::-1])
    if not np.array_equal(edges.rows[order], other.rows[others, ::-1]):
        return False
    is_two_way = np.array_equal(edges.rows[order], other.rows[np.lexsort(other.rows.T)])
    values, known = (
        x.data if x.weights is None else x.data | {"weight": x.weights} for x in (edges, other)
    )
    return not is_two_way and all(
        key in known and np.array_equal(x[order], known[key][others]) for key, x in values.items()
    )
