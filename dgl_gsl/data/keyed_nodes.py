"""The labels, features, split, kinds and names among arrays by name."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from dgl_gsl.data import keys
from dgl_gsl.data.arrays import Array, as_numpy, as_text
from dgl_gsl.data.keys import Keyed
from dgl_gsl.data.markers import Markers, is_marker
from dgl_gsl.data.matrices import as_matrix, side_by_side
from dgl_gsl.data.sheets.tables import NONE, Tables
from dgl_gsl.data.splits import mask_of
from dgl_gsl.errors import DataError

_MOST_CLASSES = 100
_PART_WORDS = {word: part for part, role in keys.MASKS.items() for word in role.keys}


@dataclass
class Found:
    """Arguments for `Dataset.from_arrays`, where each was read from, and what to tell the user."""

    arguments: dict[str, Any] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    name_key: str | None = None


def take_nodes(store: Keyed, options: Tables, num_nodes: int, first_id: int = 0) -> Found:
    """`first_id` is what the first node is called in a list of ids."""
    found = Found(name_key=store.find(keys.NAMES, options.name, num_nodes))
    for argument, key in (
        ("labels", label_key(store, options)),
        ("kinds", store.find(keys.KINDS, options.kind, num_nodes)),
        ("display_names", found.name_key),
    ):
        if key is not None:
            found.arguments[argument], found.places[argument] = store.take(key), store.place(key)
    if "labels" in found.arguments:
        _settle_markers(found, options)
        if options.task is None and is_one_hot(labels := found.arguments["labels"]):
            found.notices.append(
                f"{found.places['labels']} is read as {labels.shape[1]} tags, though no node has "
                "two. If they are classes, add --task classes."
            )
    _take_features(store, options, found, num_nodes)
    _take_split(store, options, found, num_nodes, first_id)
    return found


def label_key(store: Keyed, options: Tables) -> str | None:
    is_chosen = "label" in options.named or options.label != "label"
    return store.find(keys.LABELS, options.label if is_chosen else None)


def feature_keys(store: Keyed, options: Tables) -> list[str]:
    chosen = options.columns()["features"] or [None]
    return [key for name in chosen if (key := store.find(keys.FEATURES, name))]


def is_one_hot(labels: Array) -> bool:
    if labels.ndim != 2 or labels.shape[1] < 2 or labels.dtype.kind not in "biuf":
        return False
    return bool((labels != 0).sum() == (labels == 1).sum() and labels.sum(axis=1).max() == 1)


def without_labels(options: Tables) -> Tables:
    """Options that pass over the labels, and all that goes with them."""
    roles = (keys.LABELS, keys.SPLIT, *keys.MASKS.values())
    usual = [key for role in roles for key in role.keys]
    own = [options.label.rpartition(":")[2], options.split or "", *options.columns()["ignore"]]
    ignored = [*usual, *own, "class_names", "metric"]
    return replace(options, label=NONE, split=NONE, ignore=ignored)


def refuse_missed(store: Keyed, found: Found, options: Tables, num_nodes: int) -> None:
    """Most roles are optional, so an array under another name would go unnoticed."""
    by_node = {key: x for key, x in store.left.items() if store.has_rows(key, num_nodes)}
    if "labels" not in found.arguments and options.label not in ("", NONE):
        shaped = [key for key, x in by_node.items() if could_be_classes(x)]
        store.refuse_near(keys.LABELS, "the labels", "label", shaped)
    if "features" not in found.arguments and not options.features:
        numbers = {key: x for key, x in store.numeric().items() if key in by_node}
        is_one_code = len(numbers) == 1 and all(map(_is_code, numbers.values()))
        shaped = [] if is_one_code else [key for key in numbers if numbers[key].dtype != bool]
        store.refuse_near(keys.FEATURES, "features", "features", shaped)
    for part, role in keys.MASKS.items():
        if part not in found.arguments and options.split is None:
            store.refuse_near(role, f"the {part} nodes")


def _take_features(store: Keyed, options: Tables, found: Found, num_nodes: int) -> None:
    """Those of several keys lie side by side."""
    blocks = []
    for key in feature_keys(store, options):
        place = found.places["features"] = store.place(key)
        values = store.take(key)
        is_turned = values.ndim == 2 and values.shape[0] != num_nodes == values.shape[1]
        values = values[:, None] if values.ndim == 1 else values.T if is_turned else values
        if (block := as_matrix(values, num_nodes, place)).shape[1]:
            blocks.append((0, block))
    if blocks:
        found.arguments["features"] = side_by_side(blocks, num_nodes, store.origin)


def _is_code(values: Array) -> bool:
    return values.shape[1:] in ((), (1,)) and not sp.issparse(values) and (values % 1 == 0).all()


def could_be_classes(values: Array) -> bool:
    if not isinstance(values, np.ndarray) or values.size != len(values):
        return False
    return 2 <= len(np.unique(values)) <= min(_MOST_CLASSES, len(values) / 2)


def _settle_markers(found: Found, options: Tables) -> None:
    """Labels that are `missing` become unknown, and those that are `real` stay classes."""
    labels = found.arguments["labels"]
    markers = Markers(*(options.columns()[role] for role in ("missing", "real")))
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        return
    labels = as_numpy(labels, found.places["labels"]).ravel()
    if labels.dtype.kind not in "biuf":
        if not (markers.missing or markers.real):
            return
        words = np.array(as_text(labels).to_pylist())
        is_known = ~np.isin(words, markers.among_words(np.unique(words).tolist())[0])
        found.arguments["labels"] = np.where(is_known, words, "")
        if markers.real:
            names = found.arguments["class_names"] = np.unique(words[is_known])
            found.arguments["labels"] = np.where(is_known, np.searchsorted(names, words), -1)
        return
    values, counts = np.unique(labels.astype(float), return_counts=True)
    codes, doubtful = markers.among_numbers(values, counts)
    if options.task is None and (high := [f"{code:g}" for code in doubtful if code > 0]):
        raise DataError(
            f"{found.places['labels']}: {high[0]} may mean that a node has no label, or be a label "
            f"itself. Add --columns missing={','.join(high)} or --columns real={','.join(high)}"
        )
    is_missing = np.isin(labels, codes) if markers.missing else np.zeros(len(labels), bool)
    found.arguments["labels"] = np.where(is_missing, np.nan, labels) if is_missing.any() else labels
    if markers.real:
        found.arguments["task"] = "classes"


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
