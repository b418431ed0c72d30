"""Arrays by name, as a file or a graph holds them, and which of those names say what."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from dgl_gsl.data.arrays import Array, as_numpy
from dgl_gsl.data.sheets.tables import NONE
from dgl_gsl.errors import DataError, describe_unknown


@dataclass(frozen=True)
class Role:
    """The keys that are accepted, best first, and a pattern for others that were surely meant."""

    keys: tuple[str, ...]
    pattern: str = "(?!)"

    def resembles(self, key: str) -> bool:
        key = key.lower()
        return bool(re.match(self.pattern, key) or get_close_matches(key, self.keys, cutoff=0.85))


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _mask_keys(words: str) -> tuple[str, ...]:
    return tuple(word + ending for word in words.split() for ending in ("_masks", "_mask", ""))


def _part(words: str, pattern: str) -> Role:
    forms = _words("{}_idx {}_ids {}_index {}_indices {}_nodes idx_{} index_{} mask_{} is_{}")
    others = (form.format(word) for word in words.split() for form in forms)
    return Role((*_mask_keys(words), *others), rf"(.*_)?({pattern})")


_LABELS = _words("node_labels labels label node_label y")
_FEATURES = _words("node_features features feat feats feature node_feat attr_matrix x")
_EDGES = _words("edges edge_index edge_list")

# All that runs of format 1 read, in an .npz file or in a graph's ndata.
FIRST_KEYS = frozenset(
    _LABELS
    + _FEATURES
    + _EDGES
    + _mask_keys("train val valid validation test")
    + _words("adj_* adj_matrix.* attr_* attr_matrix.* class_names metric")
)

LABELS = Role((*_LABELS, *_words("gnd group class")), r"(node_?)?(label|target|class(?!_names))")
FEATURES = Role(
    (
        *("attr_*", "attr_matrix.*", *_FEATURES),
        *_words("node_feats node_attr attributes attrb fea"),
        *(key + ending for key in _FEATURES for ending in ("_*", ".*")),
    ),
    r"(node_?)?(feat|attr|emb)(?!.*names$)|h$",
)
EDGES = Role(
    (
        *_words("adj_* adj_matrix.*"),
        *_EDGES,
        *_words(
            "edgelist endnodes links adj adjacency adj_matrix adjacency_matrix adj_t network a"
        ),
    ),
    r"edge|adj|(link|src|sources?|senders|rows?|pairs|graph)$",
)
ENDS = tuple(
    zip(
        _words("src source sources senders row rows from s u i"),
        _words("dst target targets receivers col cols to t v j"),
        strict=True,
    )
)
SPLIT = Role(("split", "splits"), r"splits?$")
MASKS = {
    "train": _part("train", "train"),
    "val": _part("val valid validation", r"val(id|_|$)|dev(_|$)"),
    "test": _part("test", "test"),
}
KINDS = Role(_words("node_type node_types ntype kind kinds type _type"))
NAMES = Role(_words("node_names node_name names name nodename node_ids node_id ids id"))
WEIGHTS = Role(
    _words("edge_weight edge_weights weight weights w ew edge_w edge_values"), r".*(weight|wgt)"
)
EDGE_DATA = {
    "relation": Role(
        _words("edge_type edge_types etype etypes relation relations rel rel_type type _type")
    ),
    "sign": Role(_words("edge_sign edge_signs sign signs")),
    "time": Role(_words("edge_time edge_times timestamp timestamps time times ts t")),
}
EDGE_FEATURES = Role(_words("edge_attr edge_feat edge_features feat"))


def _is_data(key: str) -> bool:
    """Not DGL's record of ids, nor the truth to score against, as under clean_edges."""
    prefix, _, rest = key.lower().partition("_")
    is_truth = prefix == "clean" and rest in (*EDGES.keys, *LABELS.keys, *FEATURES.keys)
    return not is_truth and key != "_ID"


@dataclass(frozen=True)
class Unread:
    """Stands for a value that is no array. `why` ends the sentence of an error."""

    why: str
    shape: tuple[int, ...] = ()


class Keyed:
    """Each array is taken once, so that those which nothing took can be named."""

    def __init__(self, origin: str, arrays: Mapping[str, Any], form: str = "key {!r}") -> None:
        self.origin, self._form = origin, form
        held = {k: as_numpy(x, origin) if isinstance(x, Tensor) else x for k, x in arrays.items()}
        self.left = {key: x for key, x in held.items() if _is_data(key)}
        self._only_by_name = {key: x for key, x in held.items() if key not in self.left}

    def place(self, key: str) -> str:
        return f"{self.origin}, {self._form.format(key)}"

    def first(self, names: Iterable[str], rows: int | None = None) -> str | None:
        """The first of `names` that is left, in any case, and has so many `rows`."""
        by_lowercase = {key.lower(): key for key in self.left}
        found = (by_lowercase[name] for name in names if name in by_lowercase)
        return next((key for key in found if rows is None or self.has_rows(key, rows)), None)

    def find(self, role: Role, chosen: str | None, rows: int | None = None) -> str | None:
        """The key that the user has `chosen`, or else the usual one."""
        if chosen is None:
            return self.first(role.keys, rows)
        if chosen in ("", NONE):
            return None
        if chosen in self._only_by_name:
            self.left[chosen] = self._only_by_name.pop(chosen)
        key = chosen if chosen in self.left else self.first([chosen.lower()])
        if key is None:
            raise DataError(f"{self.origin}: {describe_unknown('key', chosen, list(self.left))}")
        return key

    def has_rows(self, key: str, rows: int) -> bool:
        return self.left[key].shape[:1] == (rows,)

    def take(self, key: str) -> Array:
        values = self.left.pop(key)
        if isinstance(values, Unread):
            raise DataError(f"{self.place(key)}: {values.why}")
        return values

    def drop(self, keys: Sequence[str]) -> None:
        unwanted = {key.strip().lower() for key in keys}
        self.left = {key: x for key, x in self.left.items() if key.lower() not in unwanted}

    def numeric(self) -> dict[str, Array]:
        """The arrays of numbers that are left."""
        return {
            key: x
            for key, x in self.left.items()
            if sp.issparse(x) or (isinstance(x, np.ndarray) and x.dtype.kind in "biuf")
        }

    def refuse_near(
        self, role: Role, content: str, option: str | None = None, shaped: Iterable[str] = ()
    ) -> None:
        """Stop if a key that is left has a name like the role's, or is `shaped` so."""
        named = [key for key in self.left if role is EDGES or not key.lower().startswith("edge")]
        near = [*filter(role.resembles, named), *shaped]
        near = list(dict.fromkeys(near))
        if near:
            usual = next(key for key in role.keys if "*" not in key)
            chosen = ",".join(near) if role in (EDGES, FEATURES) else near[0]
            choice = f", or add --columns {option}={chosen}" if option else ""
            raise DataError(
                f"{self.origin}: the key {near[0]!r} is not known. Did you mean {usual!r}? If it "
                f"holds {content}, store it under that name{choice}. If not, remove it, or add "
                f"--columns ignore={','.join(near)}."
            )

    def leftovers(self) -> list[str]:
        """A notice, if keys are left."""
        keys = ", ".join(map(repr, self.left))
        return [f"{self.origin}: left out {keys}, for which no use is known."] if keys else []
