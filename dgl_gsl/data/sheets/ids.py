"""Node ids as text: 007, 7 and NA are three nodes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.sheet import Sheet

_TABLE_ENTRIES_A_NODE = 16


class NodeIds:
    def __init__(self, sheet: Sheet, header: str) -> None:
        self.text, self._owner = sheet.text(header).combine_chunks(), f"{header!r} in {sheet.name}"
        self._numbers = _as_plain_integers(self.text)
        sheet.refuse(pc.equal(self.text, ""), header, "is empty. Give each row an id.")
        if self._numbers is None:
            is_repeat = pc.index_in(self.text, self.text).to_numpy() != np.arange(len(self.text))
        else:
            is_repeat = pd.Index(self._numbers).duplicated()
        sheet.refuse(is_repeat, header, "is the id of an earlier row too. Keep one of them.")

    def places(self, sheet: Sheet, *headers: str) -> list[np.ndarray]:
        """For each header, the node that each row names."""
        with ThreadPoolExecutor(len(headers)) as pool:
            found = list(pool.map(self._find, map(sheet.text, headers)))
        for header, places in zip(headers, found, strict=True):
            complaint = f"is not in the column {self._owner}. Add the node or remove the edge."
            sheet.refuse(places < 0, header, complaint)
        return found

    def _find(self, names: pa.ChunkedArray) -> np.ndarray:
        """Ids that are small integers need no hashing."""
        own = self._numbers
        if own is not None and own.max() < _TABLE_ENTRIES_A_NODE * len(own):
            wanted = _as_plain_integers(names)
            if wanted is not None:
                table = np.full(own.max() + 2, -1, np.int32)
                table[own] = np.arange(len(own))
                return table.take(wanted, mode="clip")
        return pc.index_in(names, self.text).fill_null(-1).to_numpy()


def _as_plain_integers(text: pa.Array | pa.ChunkedArray) -> np.ndarray | None:
    """None unless each text is the one way to write its number."""
    if not pc.all(pc.ascii_is_decimal(text)).as_py() or pc.max(pc.binary_length(text)).as_py() > 18:
        return None
    if pc.any(pc.and_(pc.starts_with(text, "0"), pc.not_equal(text, "0"))).as_py():
        return None
    return np.asarray(text.cast(pa.int64()))
