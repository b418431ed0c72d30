"""The names, sentences and tokens among arrays by name."""

from typing import Any

import numpy as np

from dgl_gsl.data import keys
from dgl_gsl.data.arrays import as_cells
from dgl_gsl.data.keyed_nodes import Found, could_be_classes
from dgl_gsl.data.keys import Keyed
from dgl_gsl.data.sheets.tables import NONE, Tables

_NEVER = (keys.LABELS, keys.SPLIT, *keys.MASKS.values())


def take_texts(store: Keyed, found: Found, options: Tables, num_nodes: int) -> dict[str, Any]:
    """Those that the user chose, the nodes' names, and any other text that is no category.

    A category stays out unless it is chosen, since arrays often hold the labels again as words.
    """
    chosen = [key for key in options.columns()["text"] if key not in ("", NONE)]
    texts = {}
    if (key := found.name_key) is not None:
        store.left[key] = found.arguments["display_names"]
    for key in [str(store.find(keys.Role(()), name)) for name in dict.fromkeys(chosen)]:
        texts[key] = as_cells(store.take(key), num_nodes, store.place(key))
    for key in [key for key, x in store.left.items() if _holds_words(x, num_nodes)]:
        if key == found.name_key or not any(role.resembles(key) for role in _NEVER):
            texts |= _if_free_text(store, key, found, num_nodes)
    store.left.pop(found.name_key or "", None)
    return texts


def _holds_words(values: Any, num_nodes: int) -> bool:
    is_text = isinstance(values, np.ndarray) and values.dtype.kind in "OSUT"
    return is_text and values.ndim <= 2 and values.shape[:1] == (num_nodes,)


def _if_free_text(store: Keyed, key: str, found: Found, num_nodes: int) -> dict[str, Any]:
    from dgl_gsl.data.sheets.identifiers import cells_are_ids  # slow to import
    from dgl_gsl.data.sheets.tokens import holds_tokens

    cells = as_cells(store.left[key], num_nodes, store.place(key))
    codes = cells.dictionary_encode().indices.to_numpy()
    if could_be_classes(codes) and not holds_tokens(cells):
        return {}
    store.take(key)
    if not cells_are_ids(key, cells):
        return {key: cells}
    if key != found.name_key:
        found.notices.append(
            f"{store.place(key)} is left out, as it looks like ids. If it is text, add --columns "
            f"text={key}"
        )
    return {}
