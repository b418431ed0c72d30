"""Ids that passed through a number: 603.0 is 603, while 1.23457E+15 has lost digits for good."""

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.sheet import Sheet

_WHOLE = r"^(-?\d+)(\.0+|,00?)$"
_FRACTION = r"^-?\d+\.\d*[1-9]\d*$"
_EXPONENT = r"^-?\d(?:[.,]\d+)?[eE]\+\d\d?$"
_KEPT_DIGITS = 15  # by a spreadsheet
_LONGEST_EXPONENT_FORM = 11  # from 12 digits on, a spreadsheet shows only the first few
_TELLING_ZEROS = 3
_ROUNDED = (
    "has been rounded, as a spreadsheet does to long numbers, and no longer names one node. "
    "Export the table again, with this column as text."
)


def respelled(ids: pa.Array) -> pa.Array:
    """With whole numbers in plain digits, unless some ids are fractions, as 1.0 and 1.1 may be."""
    if not _may_be_floats(ids) or pc.any(pc.match_substring_regex(ids, _FRACTION)).as_py():
        return ids
    ids = pc.replace_substring_regex(ids, _WHOLE, r"\1")
    has_exponent = pc.match_substring_regex(ids, _EXPONENT)
    plain = [_in_digits(text) or text for text in ids.filter(has_exponent).to_pylist()]
    return pc.replace_with_mask(ids, has_exponent, pa.array(plain, pa.string()))


def folded(ids: pa.Array) -> pa.Array:
    """Without what retyping or a spreadsheet changes: case, marks, spaces and leading zeros."""
    ids = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
    ids = pc.replace_substring_regex(ids, r"""^[#%]|[\s,'’"\p{Cf}]""", "")
    ids = pc.replace_substring_regex(ids, r"^(\d{1,3})\.(\d{3})(?:\.(\d{3}))?$", r"\1\2\3")
    return pc.replace_substring_regex(ids, r"^0+(\d)", r"\1")


def refuse_inexact_floats(sheet: Sheet, header: str) -> None:
    if pa.types.is_floating(kind := sheet.column(header).type):
        limit = 2.0 ** (np.finfo(kind.to_pandas_dtype()).nmant + 1)
        sheet.refuse(np.abs(sheet.column(header).to_numpy()) >= limit, header, _ROUNDED)


def refuse_rounded(ids: pa.Array, sheet: Sheet, header: str) -> None:
    """`ids` are distinct, and are all or some of that column's."""
    rounded = []
    if _may_be_floats(ids):
        short = ids.filter(pc.match_substring_regex(ids, _EXPONENT)).to_pylist()
        rounded += [text for text in short if _in_digits(text) is None]
    long = ids.filter(pc.greater(pc.binary_length(ids), _KEPT_DIGITS))
    rounded += long.filter(pc.match_substring_regex(long, r"^\d{17,}\.0+$")).to_pylist()
    long = long.filter(pc.ascii_is_decimal(long))
    tails = pc.utf8_slice_codeunits(long, _KEPT_DIGITS)
    if pc.all(pc.match_substring_regex(tails, "^0+$")).as_py():
        is_full = pc.invert(pc.match_substring(long, "0" * 9))
        if pc.sum(pc.binary_length(tails.filter(is_full)), min_count=0).as_py() >= _TELLING_ZEROS:
            rounded += long.to_pylist()
    if rounded:
        sheet.refuse(pc.is_in(sheet.text(header), pa.array(rounded)), header, _ROUNDED)


def _may_be_floats(ids: pa.Array) -> bool:
    letters = (ids.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    return any(mark in letters for mark in (b".", b",", b"+"))


def _in_digits(text: str) -> str | None:
    """None if digits were lost. Numpy writes them all, and R drops only zeros, to be shorter."""
    value = Decimal(text.replace(",", "."))
    digits, written = str(int(value)), len(re.sub(r"[eE].*|\D", "", text))
    is_short = len(text) < len(digits) <= _LONGEST_EXPONENT_FORM and "e" in text
    is_exact = abs(value) < 2**53 and (written >= len(digits.lstrip("-")) or is_short)
    return digits if is_exact and value == int(value) else None
