"""Columns that only tell the rows apart. A model could learn them by heart, and no more.

Losing a real column costs more than keeping an id, so a doubtful one stays.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.meaning import MEASURES
from dgl_gsl.data.sheets.cells import sample_of
from dgl_gsl.data.sheets.names import words_of

_ID_WORD = re.compile(
    r"(u|uu|gu|n|pm|user|node|account|item|product|customer|page|row|object)?id|hash|sha|isbn"
)
_SERIAL_WORDS = ("index", "idx", "row", "key", "no", "nr", "number", "code", "serial", "phone")
_ORDERED = re.compile(
    r"\b(rank\w*|position|place|time\w*|ts|date|days?|week|month|year|step|balance|size|bytes)\b"
)
_FEWEST_ROWS = 20
_NEARLY_ALL = 0.95
_LONG, _VERY_LONG = 1e8, 1e12
_SECONDS_SINCE_1970 = (3e8, 2.2e9)  # from 1979 to 2039
_HEX = re.compile(r"\{?(0x)?(?=.*\d)[0-9a-f-]{8,}\}?", re.I)
_CODE = re.compile(r"[\w+/=-]{8,}", re.ASCII)
_COUNTED = re.compile(r"(\D*)\d+(\.0)?")
_MANY_SHAPES = 15
_CELLS_GLANCED = 200


def says_id(header: str) -> bool:
    """As facebook_id, userId and ID_OWNER do."""
    words = [word for word in words_of(header) if not word.isdecimal()]
    return bool(words and (words[0] == "id" or _ID_WORD.fullmatch(words[-1])))


def values_are_ids(header: str, values: Any) -> bool:
    """For a column of edges, as numbers or as text. A few rows differ by chance."""
    if len(values) < _FEWEST_ROWS:
        return False
    if not isinstance(values, np.ndarray):
        return cells_are_ids(header, values)
    return values.ndim == 1 and numbers_are_ids(header, values)


def numbers_are_ids(header: str, values: np.ndarray) -> bool:
    """Whole numbers that all differ, and count the rows or are too long for amounts or times."""
    values, words = values[~np.isnan(values)], words_of(header)
    if len(values) < _FEWEST_ROWS or (values[:_FEWEST_ROWS] % 1).any():
        return False
    if values.min() < 0:
        return _are_signed_hashes(values)
    is_named = says_id(header)
    if not is_named and (MEASURES.search(" ".join(words)) or _ORDERED.search(" ".join(words))):
        return False
    is_counter = len(values) - 1 <= np.ptp(values) < len(values) / _NEARLY_ALL
    is_serial = bool(words) and words[-1] in _SERIAL_WORDS and words[0] not in ("n", "num")
    is_counted = is_counter or (is_serial and (np.diff(values) > 0).all())
    if not (is_named or is_counted or _are_long(values, is_serial)) or (values % 1).any():
        return False
    return len(np.unique(values)) >= _NEARLY_ALL * len(values)


def cells_are_ids(header: str, cells: pa.Array | pa.ChunkedArray) -> bool:
    """Text that all differs, under an id's header or in an id's form. Names and addresses stay."""
    sample = sample_of(cells)
    is_formed = len(sample) >= _FEWEST_ROWS and _have_the_form_of_ids(sample)
    if not sample or not (is_formed or says_id(header)):
        return False
    filled = cells.filter(pc.not_equal(cells, ""))
    return bool(pc.count_distinct(filled).as_py() >= _NEARLY_ALL * len(filled))


def digits_are_ids(cells: pa.ChunkedArray) -> bool:
    """Padded with zeros, or more of them than any amount has."""
    is_odd = pc.match_substring_regex(cells[:_CELLS_GLANCED], r"^(0\d{3,}|\d{30,})$")
    return bool(pc.any(is_odd).as_py()) and cells_are_ids("", cells)


def _are_signed_hashes(values: np.ndarray) -> bool:
    """They fill the range of 64 bits."""
    return bool(2**60 < np.median(np.abs(values)) < 2**63 and 0.25 < (values < 0).mean() < 0.75)


def _are_long(values: np.ndarray, is_serial: bool) -> bool:
    """Amounts are often round, and differ in their number of digits."""
    low, high = np.quantile(values, [0.01, 0.99])
    earliest, latest = _SECONDS_SINCE_1970
    if any(earliest * 1000**k < low and high < latest * 1000**k for k in range(4)):
        return is_serial
    is_round = (values % 100 == 0).mean() > 0.5
    middle, tenth = np.quantile(values, [0.5, 0.1])
    is_long = middle >= _VERY_LONG or (middle >= _LONG and (is_serial or high < 12 * tenth))
    return bool(is_long and not is_round)


def _have_the_form_of_ids(sample: list[str]) -> bool:
    """A hash or a UUID; one stem and a number, as in user_17; or random letters and digits."""
    enough = _NEARLY_ALL * len(sample)
    if sum(bool(_HEX.fullmatch(cell)) for cell in sample) >= enough:
        return True
    stems = [match[1] for match in map(_COUNTED.fullmatch, sample) if match]
    if len(stems) >= enough and len(set(stems)) == 1:
        return True
    codes = [cell for cell in sample if _CODE.fullmatch(cell)]
    shapes = {tuple(map(str.isdigit, code)) for code in codes}
    return len(codes) >= enough and len(set(map(len, codes))) == 1 and len(shapes) >= _MANY_SHAPES
