"""Node ids as text, so that 007, 7 and NA are three nodes, and the node that each cell names."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.cells import SPREADSHEET_ERROR, option
from dgl_gsl.data.sheets.id_spelling import folded, refuse_inexact_floats, refuse_rounded, respelled
from dgl_gsl.data.sheets.sheet import Sheet
from dgl_gsl.errors import DataError

Column = tuple[Sheet, str]

NULL = "\\N"  # as databases write it
_TABLE_ENTRIES_A_NODE = 16
_MAY_BE_MISSING = ("NA", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "?")
_FEW = 0.5
_STRAY = 0.02
_CHANCE_LIKENESS = 0.01


def read_ids(sheet: Sheet, header: str) -> pa.Array:
    """A table's own ids. A row whose id is a database's null is named by its place."""
    refuse_inexact_floats(sheet, header)
    ids = sheet.text(header).combine_chunks()
    sheet.refuse(pc.equal(ids, ""), header, "is empty. Give each row an id.")
    if pc.any(is_null := pc.equal(ids, NULL)).as_py():
        stand_ins = [f"(row {row + 1})" for row in np.flatnonzero(is_null)]
        ids = pc.replace_with_mask(ids, is_null, pa.array(stand_ins))
    refuse_rounded(ids, sheet, header)
    if (numbers := _as_plain_integers(ids)) is None:
        is_repeat = pc.index_in(ids, ids).to_numpy() != np.arange(len(ids))
    else:
        is_repeat = pd.Index(numbers).duplicated()
    complaint = "is the id of an earlier row too. Merge the two rows, or give one another id."
    sheet.refuse(is_repeat, header, complaint)
    return ids


class NodeIds:
    """The ids of one kind of node. `owner` says, for messages, where they are listed."""

    def __init__(self, text: pa.Array, owner: str) -> None:
        self.text, self.owner = text, owner

    def holds(self, names: pa.Array) -> np.ndarray:
        return np.asarray(pc.is_in(respelled(names), respelled(self.text)))

    def include(self, ids: pa.Array) -> np.ndarray:
        """The place of each of another table's ids. The new ones are appended."""
        places = self._find(pa.chunked_array([ids]))
        if (places < 0).any() and len(self.text):
            self._respell()
            places = self._find(pa.chunked_array([ids := respelled(ids)]))
        is_new = places < 0
        self.text = pa.concat_arrays([self.text, ids.filter(is_new)])
        return np.where(is_new, len(self.text) - is_new.sum() + is_new.cumsum() - 1, places)

    def places(
        self, ends: Sequence[Column], missing: Collection[str], real: Collection[str]
    ) -> list[np.ndarray]:
        """For each column, the node that each row names, or −1 for none. New ids are appended."""
        for sheet, header in ends:
            refuse_inexact_floats(sheet, header)
        texts = [sheet.text(header) for sheet, header in ends]
        with ThreadPoolExecutor(2) as pool:
            found = list(pool.map(self._find, texts))
        if all(places.min(initial=0) >= 0 for places in found):
            return found
        strays = [text.filter(places < 0) for text, places in zip(texts, found, strict=True)]
        written = pc.unique(pa.chunked_array([c for s in strays for c in s.chunks], pa.string()))
        for column in ends:
            refuse_rounded(written, *column)
        self._respell()
        names, num_listed = respelled(written), len(self.text)
        is_new = pc.invert(pc.is_in(names, self.text)).to_numpy(False)
        is_new[is_new] = ~self._name_nothing(names.filter(is_new), ends, missing, real)
        self._refuse_misspelt(names.filter(is_new), written.filter(is_new), ends)
        self.text = pa.concat_arrays([self.text, _in_order(pc.unique(names.filter(is_new)))])
        by_name = pc.index_in(names, self.text).fill_null(-1).to_numpy()
        found = [np.array(places, np.int32) for places in found]
        for places, stray in zip(found, strays, strict=True):
            places[places < 0] = by_name[pc.index_in(stray, written).to_numpy()]
        if 0 < num_listed < len(self.text):
            self._refuse_other_ids(found, num_listed, ends[0][0].name)
            self._refuse_stray_words(num_listed, ends)
        return found

    def _respell(self) -> None:
        """Only when another table spells them otherwise: else ids stay as they were written."""
        plain = respelled(self.text)
        if plain is not self.text and len(pc.unique(plain)) == len(plain):
            self.text = plain

    def _find(self, names: pa.ChunkedArray) -> np.ndarray:
        """Ids that are small integers need no hashing."""
        own = _as_plain_integers(self.text)
        if own is not None and own.max() < _TABLE_ENTRIES_A_NODE * len(own):
            table, places = np.full(own.max() + 2, -1, np.int32), np.empty(len(names), np.int32)
            table[own], start = np.arange(len(own)), 0
            for chunk in filter(len, names.chunks):
                if (wanted := _as_plain_integers(chunk)) is None:
                    break
                table.take(wanted, mode="clip", out=places[start : start + len(chunk)])
                start += len(chunk)
            else:
                return places
        return pc.index_in(names, self.text).fill_null(-1).to_numpy()

    def _name_nothing(
        self,
        names: pa.Array,
        ends: Sequence[Column],
        missing: Collection[str],
        real: Collection[str],
    ) -> np.ndarray:
        """Which of these unlisted names stand for an empty cell, or were commented out."""

        def among(values: Collection[str]) -> np.ndarray:
            return np.asarray(pc.is_in(names, pa.array(list(values), pa.string())))

        def matching(pattern: str) -> np.ndarray:
            return np.asarray(pc.match_substring_regex(names, pattern))

        is_error = matching(SPREADSHEET_ERROR)
        _refuse(names.filter(is_error), ends, "is a spreadsheet's error. Restore the id.")
        is_header = among([header for sheet, header in ends if sheet.has_header])
        if not any(header.isdecimal() for _, header in ends) and is_header.sum() > 1:
            _refuse(names.filter(is_header), ends, "repeats the header. Remove that row.")
        is_nothing = among(["", NULL, *missing])
        is_marker = among(_MAY_BE_MISSING) & ~among(real)
        is_marked = matching("^[#%]")
        others = pa.concat_arrays([self.text, names.filter(~(is_nothing | is_marker | is_marked))])
        if pc.all(pc.ascii_is_decimal(others)).as_py():
            return is_nothing | is_marker | (is_marked & (is_marked.sum() < _FEW * len(others)))
        for name in names.filter(is_marker & ~is_nothing).to_pylist():
            complaint = (
                f"may be a node or an empty cell. Say which, with --columns "
                f"{option('real', 'id:' + name)} or --columns {option('missing', 'id:' + name)}"
            )
            _refuse(pa.array([name]), ends, complaint)
        return is_nothing

    def _refuse_misspelt(self, names: pa.Array, written: pa.Array, ends: Sequence[Column]) -> None:
        if len(names) and len(self.text):
            twins = pc.index_in(folded(names), folded(self.text))
            if len(alike := np.flatnonzero(twins.is_valid())) > _CHANCE_LIKENESS * len(names):
                complaint = (
                    f"is not in {self.owner}, but {self.text[twins[alike[0]].as_py()].as_py()!r} "
                    "is. Spell an id one way; or, if this is another node, give it a row there."
                )
                _refuse(written.take(alike[:1]), ends, complaint)

    def _refuse_stray_words(self, num_listed: int, ends: Sequence[Column]) -> None:
        """Such as a row of units, among many ids that are all numbers."""
        words = self.text.filter(pc.invert(pc.match_substring_regex(self.text, r"^-?\d+$")))
        is_added = pc.is_in(words, self.text[num_listed:]).to_numpy(False)
        if len(words) <= min(2, _STRAY * num_listed) and is_added.all():
            complaint = (
                f"is no number, as the other ids are. Correct it, or list it in {self.owner}."
            )
            _refuse(words, ends, complaint)

    def _refuse_other_ids(self, found: list[np.ndarray], num_listed: int, name: str) -> None:
        is_used = np.zeros(len(self.text) + 1, bool)
        for places in found:
            is_used[places] = True
        listed, added = self.text[:num_listed], self.text[num_listed:]
        shared = int(is_used[:num_listed].sum())
        if shared < _FEW * num_listed and shared < len(added):
            raise DataError(
                f"{name}: only {shared:,} of the {num_listed:,} ids in {self.owner} occur among "
                f"the edges, so theirs are probably ids of another kind: {added[0].as_py()!r}, "
                f"against {listed[0].as_py()!r}. Name the columns that match, as in --columns "
                "id=HEADER source=HEADER target=HEADER."
            )
        numbers = _as_plain_integers(self.text) if len(added) == 1 else None
        if numbers is not None and numbers.max() == num_listed and numbers[-1] in (0, num_listed):
            unused = num_listed - numbers[-1]
            if not is_used[np.argmax(numbers == unused)]:
                raise DataError(
                    f"{name} seems to count nodes from {int(unused == 0)}, and {self.owner} from "
                    f"{int(unused != 0)}: only the edges have {numbers[-1]}, and only the nodes "
                    f"{unused}. Number them alike; or, if they are, give node {numbers[-1]} a row."
                )


def _refuse(names: pa.Array, ends: Sequence[Column], complaint: str) -> None:
    for sheet, header in ends if len(names) else ():
        sheet.refuse(pc.is_in(sheet.text(header), names), header, complaint)


def _in_order(ids: pa.Array) -> pa.Array:
    """Numbers by value and text by letter, so that the order of the rows makes no difference."""
    numbers = _as_plain_integers(ids)
    return ids.take(pc.sort_indices(ids) if numbers is None else np.argsort(numbers))


def _as_plain_integers(text: pa.Array) -> np.ndarray | None:
    """None unless each text is the one way to write its number."""
    if not pc.all(pc.ascii_is_decimal(text)).as_py() or pc.max(pc.binary_length(text)).as_py() > 18:
        return None
    if pc.any(pc.and_(pc.starts_with(text, "0"), pc.not_equal(text, "0"))).as_py():
        return None
    return np.asarray(text.cast(pa.int64()))
