"""What may weigh on a node's prediction, and what it means to remove each such thing."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch

from dgl_gsl.data.sheets.drift import columns_of
from dgl_gsl.evidence.columns import column_groups
from dgl_gsl.ops.pairs import decode, encode
from dgl_gsl.pipeline.explaining.part import Part

_MOST_LABELLED, _MOST_IF_UNREAD = 256, 16
_FEW_COLUMNS = 12
_LONGEST_TEXT = 40


@dataclass(frozen=True)
class Causes:
    """`items` are nodes or descriptions, the likeliest to matter first.

    `removed` gives the data without some items, by their places. Predictions on its variants are
    averaged.
    """

    items: Sequence[Any] | np.ndarray
    removed: Callable[[np.ndarray], list[Part]]


def links(part: Part, node: int, near: np.ndarray) -> Causes:
    """A link is cut."""
    low, high = decode(part.used_pairs())
    others = _by(near, np.append(low[high == node], high[low == node]))
    return Causes(others, lambda at: [part.without_pairs(encode(node, others[at]))])


def labelled_nodes(part: Part, labelled: np.ndarray, near: np.ndarray, are_read: bool) -> Causes:
    """Such a node loses its label and its links."""
    nodes = _by(near, labelled)[: _MOST_LABELLED if are_read else _MOST_IF_UNREAD]
    keys = part.used_pairs()
    ends = np.stack(decode(keys))

    def removed(at: np.ndarray) -> list[Part]:
        cut = keys[np.isin(ends, nodes[at]).any(axis=0)]
        return [part.without_pairs(cut).without_labels(nodes[at])]

    return Causes(nodes, removed)


def columns(part: Part, node: int, near: np.ndarray) -> Causes:
    """Each node takes in turn the column's values at evenly spaced quantiles.

    A column of text is emptied, and a sparse one zeroed. The items are (name, the node's value).
    """
    data = part.dataset
    if data.sparse_features is not None:
        return _sparse_columns(part, node, near)
    x = torch.empty(data.num_nodes, 0) if data.features is None else data.features
    groups = dict(column_groups(data))
    names = [*dict.fromkeys([*groups, *data.texts])]
    usual = _usual_rows(x, list(groups.values()), 4 if len(names) <= _FEW_COLUMNS else 2)
    # Out of step, or a hub would add up one value from all its neighbours.
    turns = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))
    gaps = (x - usual.mean(dim=0)).abs()
    odd = (torch.from_numpy(near) @ gaps / gaps.square().mean(dim=0).sqrt()).nan_to_num()
    oddness = {name: float(odd[at].max()) for name, at in groups.items()}
    oddness |= dict.fromkeys(data.texts, np.inf)
    names = sorted((name for name in names if oddness[name] > 0), key=lambda x: -oddness[x])

    def removed(at: np.ndarray) -> list[Part]:
        chosen, is_set = [names[index] for index in at], torch.zeros(x.shape[1], dtype=torch.bool)
        for name in chosen:
            is_set[groups.get(name, slice(0))] = True
        emptied = {
            k: pc.utf8_slice_codeunits(data.texts[k], 0, 0) for k in data.texts if k in chosen
        }
        texts, rows = {**data.texts, **emptied}, usual * is_set
        if not is_set.any():
            return [part.with_data(texts=texts)]
        count = 1 if (rows == rows[0]).all() else len(rows)
        tables = (torch.where(is_set, rows[(turns + k) % count], x) for k in range(count))
        return [part.with_data(features=table, texts=texts) for table in tables]

    return Causes([(name, _value(part, node, name, groups.get(name))) for name in names], removed)


def words(part: Part, node: int) -> Causes:
    """A word is deleted from the node's own text. The items are (column, word)."""
    texts, is_own = part.dataset.texts, np.arange(len(part.nodes)) == node
    own = {name: re.split(r"(\w+)", text[node].as_py() or "") for name, text in texts.items()}
    items = [
        *dict.fromkeys((name, x.lower()) for name, pieces in own.items() for x in pieces[1::2])
    ]

    def removed(at: np.ndarray) -> list[Part]:
        gone = {items[index] for index in at}
        left = {k: "".join(x for x in own[k] if (k, x.lower()) not in gone) for k in texts}
        return [part.with_data(texts={k: pc.if_else(is_own, left[k], texts[k]) for k in texts})]

    return Causes(items, removed)


def _sparse_columns(part: Part, node: int, near: np.ndarray) -> Causes:
    matrix = part.dataset.sparse_features
    nearby = abs(matrix).T @ near
    found, own = _by(nearby, np.flatnonzero(nearby)), matrix[[node]].toarray()[0]

    def removed(at: np.ndarray) -> list[Part]:
        rest = matrix.copy()
        rest.data[np.isin(rest.indices, found[at])] = 0
        rest.eliminate_zeros()
        return [part.with_data(sparse_features=rest)]

    return Causes([(f"feature {index}", f"{own[index]:.4g}") for index in found], removed)


def _usual_rows(x: torch.Tensor, groups: list[slice], count: int) -> torch.Tensor:
    """[count, D]. A group of several features takes them from one node."""
    ranks = (2 * torch.arange(count) + 1) * len(x) // (2 * count)
    usual = x.sort(dim=0).values[ranks]
    usual[:, 1::2] = usual[:, 1::2].flip(0)  # or each row would be low, or high, in every column
    for at in (at for at in groups if at.stop - at.start > 1):
        usual[:, at] = x[np.lexsort(x[:, at].numpy().T[::-1])[ranks], at]
    return usual


def _value(part: Part, node: int, name: str, at: slice | None) -> str:
    """As the table had it, where that is short."""
    data = part.dataset
    if name in data.texts:
        text = data.texts[name][node].as_py() or ""
        return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
    assert data.features is not None
    assert at is not None
    cells = data.features[node, at].numpy()
    encodings = {x["header"]: x for x in (data.reading or {}).get("encodings", ())}
    encoding = encodings.get(name, {})
    if "values" in encoding:
        return encoding["values"][cells.argmax()] if cells.any() else "a rare value"
    if encoding.get("marks_empty") and cells[-1] == 1:
        return ""
    if encoding.get("kind") == "number":
        number = columns_of({"encodings": [encoding]}, 1)[0].as_written(cells[0])
        is_date = "date_format" in encoding
        return str(np.datetime64(int(number), "D")) if is_date else f"{number:,.6g}"
    if len(cells) == 1:
        return f"{cells[0]:.4g}"
    return "a vector" if encoding else f"feature {at.start + cells.argmax()}"


def _by(nearness: np.ndarray, places: np.ndarray) -> np.ndarray:
    return places[np.argsort(-nearness[places], kind="stable")]
