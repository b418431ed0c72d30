"""The labels, features, split, kinds, names and text among arrays by name."""

import numpy as np
import scipy.sparse as sp

from dgl_gsl.data import keys
from dgl_gsl.data.arrays import Array, as_numpy
from dgl_gsl.data.keyed_edges import Found
from dgl_gsl.data.keys import Keyed
from dgl_gsl.data.markers import is_marker
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.data.splits import mask_of
from dgl_gsl.errors import DataError

_MOST_CLASSES = 100
_PART_WORDS = {word: part for part, role in keys.MASKS.items() for word in role.keys}


def take_nodes(store: Keyed, options: Tables, num_nodes: int, first_id: int = 0) -> Found:
    """`first_id` is what the first node is called in a list of ids."""
    found = Found()
    for argument, key in (
        ("labels", label_key(store, options)),
        ("features", store.first(keys.FEATURES.keys)),
        ("kinds", store.find(keys.KINDS, options.kind, num_nodes)),
        ("display_names", store.find(keys.NAMES, options.name, num_nodes)),
    ):
        if key is not None:
            found.arguments[argument], found.places[argument] = store.take(key), store.place(key)
    if "labels" in found.arguments:
        _settle_markers(found, options)
    if (features := found.arguments.get("features")) is not None:
        if features.ndim == 1:
            found.arguments["features"] = features[:, None]
        elif features.ndim == 2 and features.shape[0] != num_nodes == features.shape[1]:
            found.arguments["features"] = features.T
    _take_split(store, options, found, num_nodes, first_id)
    return found


def label_key(store: Keyed, options: Tables) -> str | None:
    is_chosen = "label" in options.named or options.label != "label"
    return store.find(keys.LABELS, options.label if is_chosen else None)


def take_texts(store: Keyed, num_nodes: int) -> dict[str, np.ndarray]:
    """Arrays of text whose cells are mostly several words."""
    return {
        key: store.take(key)
        for key, x in dict(store.left).items()
        if isinstance(x, np.ndarray) and x.shape == (num_nodes,) and x.dtype.kind == "U"
        if (np.char.find(x, " ") > 0).mean() > 0.5
    }


def refuse_missed(store: Keyed, found: Found, num_nodes: int) -> None:
    """Most roles are optional, so an array under another name would go unnoticed."""
    by_node = {key: x for key, x in store.left.items() if store.has_rows(key, num_nodes)}
    if "labels" not in found.arguments:
        shaped = [key for key, x in by_node.items() if key != "_ID" and _could_be_classes(x)]
        store.refuse_near(keys.LABELS, "the labels", "label", shaped)
    if "features" not in found.arguments:
        shaped = [k for k, x in store.numeric().items() if k in by_node and x.shape[1:2] > (1,)]
        store.refuse_near(keys.FEATURES, "the features", shaped=shaped)
    for part, role in keys.MASKS.items():
        if part not in found.arguments:
            store.refuse_near(role, f"the {part} nodes")


def _could_be_classes(values: Array) -> bool:
    if not isinstance(values, np.ndarray) or values.size != len(values):
        return False
    return 2 <= len(np.unique(values)) <= min(_MOST_CLASSES, len(values) / 2)


def _settle_markers(found: Found, options: Tables) -> None:
    """Labels that are `missing` become unknown, and a −1 that is `real` a class."""
    place, labels = found.places["labels"], found.arguments["labels"]
    missing, real = (options.columns()[role] for role in ("missing", "real"))
    if sp.issparse(labels) or labels.ndim == 0 or labels.size != len(labels):
        return
    labels = labels.ravel()
    is_signs = labels.dtype.kind in "if" and set(np.unique(labels[labels == labels])) == {-1, 1}
    if is_signs and not missing and not real:
        raise DataError(
            f"{place}: every label is 1 or -1, and there must be at least two classes. "
            "If -1 is a class, add --columns real=-1."
        )
    if not missing and not real:
        return
    is_text = labels.dtype.kind in "US"
    texts = labels.astype(str) if is_text else np.char.mod("%.17g", labels)
    is_unknown = np.isin(texts, missing)
    if real:
        is_unknown |= np.isin(texts, ["", "nan", "-1"]) & ~np.isin(texts, real)
        names, codes = np.unique(texts[~is_unknown], return_inverse=True)
        found.arguments |= {"labels": np.full(len(labels), -1), "class_names": names}
        found.arguments["labels"][~is_unknown] = codes
    else:
        found.arguments["labels"] = np.where(is_unknown, "" if is_text else np.nan, labels)


def _take_split(store: Keyed, options: Tables, found: Found, num_nodes: int, first_id: int) -> None:
    for part, role in keys.MASKS.items():
        if options.split is None and (key := store.first(role.keys)) is not None:
            place = found.places[part] = store.place(key)
            values = as_numpy(store.take(key), place)
            is_mask = "mask" in key.lower() or values.dtype.kind not in "iuf"
            if is_mask or (num_nodes in values.shape and np.isin(values, (0, 1)).all()):
                found.arguments[part] = values
            elif values.size == max(values.shape, default=1):
                found.arguments[part] = mask_of(values.astype(float) - first_id, num_nodes, place)
            else:
                raise DataError(
                    f"{place}: the shape is {list(values.shape)}. Give one list of node ids, "
                    f"or masks of shape [splits, {num_nodes}]."
                )
    key = None if "train" in found.arguments else store.find(keys.SPLIT, options.split)
    if key is not None:
        words = np.char.lower(as_numpy(store.take(key), store.place(key)).astype(str))
        if strays := [
            x for x in np.unique(words).tolist() if not (x in _PART_WORDS or is_marker(x))
        ]:
            raise DataError(
                f"{store.place(key)}: {strays[0]!r} is no part of a split. Write train, val, test "
                "or nothing for each node, or store train_mask, val_mask and test_mask."
            )
        for part, role in keys.MASKS.items():
            found.arguments[part], found.places[part] = np.isin(words, role.keys), store.place(key)
