"""Finds the arrays of a dataset among the keys of a file, or of a graph's ndata."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from dgl_gsl.errors import DataError


def _mask_keys(*words: str) -> tuple[str, ...]:
    return tuple(f"{word}{ending}" for word in words for ending in ("_masks", "_mask", ""))


# For each argument of Dataset.from_arrays: the keys that are accepted, best first, and a pattern
# for other keys that were surely meant for it.
_ROLES = {
    "labels": (("node_labels", "labels", "label", "node_label", "y"), r"(node_?)?(label|target)"),
    "features": (
        ("node_features", "features", "feat", "feats", "feature", "node_feat", "attr_matrix", "x"),
        r"(node_?)?(feat|attr|emb)(?!.*names$)|h$",
    ),
    "edges": (
        ("edges", "edge_index", "edge_list"),
        r"edge|adj|(links?|src|sources?|senders|rows?|pairs|graph|a)$",
    ),
    "train": (_mask_keys("train"), r"((idx|mask|index)_)?train|splits?$"),
    "val": (
        _mask_keys("val", "valid", "validation"),
        r"((idx|mask|index)_)?(val(id|_|$)|dev(_|$))",
    ),
    "test": (_mask_keys("test"), r"((idx|mask|index)_)?test"),
}
_FORMS = {"edges": "node ids of shape [edges, 2]", "labels": "labels", "features": "features"}


def find_keys(keys: Collection[str], place: str, skip: Collection[str] = ()) -> dict[str, str]:
    """The key for each role that has one, apart from the roles in `skip`.

    Most roles are optional, so a misspelt key would go unnoticed: it is an error.
    """
    roles = {role: rule for role, rule in _ROLES.items() if role not in skip}
    by_lowercase = {key.lower(): key for key in keys}
    found = {
        role: by_lowercase[name]
        for role, (accepted, _) in roles.items()
        for name in reversed(accepted)
        if name in by_lowercase
    }
    spare = [key for key in keys if key not in found.values()]
    for role, (accepted, pattern) in roles.items():
        near = [key for key in spare if _resembles(key.lower(), accepted, pattern)]
        if role not in found and near:
            raise DataError(
                f"{place}: the key {near[0]!r} is not known. Did you mean {accepted[0]!r}? Store "
                f"{_FORMS.get(role, 'a true/false mask over the nodes')} under that name, "
                f"or remove {near[0]!r}."
            )
    if "labels" not in found and "labels" in roles:
        raise DataError(
            f"{place}: there are no labels among the keys {list(keys)}. "
            "Store one for each node under 'node_labels' or 'label', with -1 for unknown."
        )
    return found


def _resembles(key: str, accepted: tuple[str, ...], pattern: str) -> bool:
    if key.startswith("edge") and "edges" not in accepted:
        return False  # edge_features is no slip for node_features
    return bool(re.match(pattern, key) or get_close_matches(key, accepted, cutoff=0.8))
