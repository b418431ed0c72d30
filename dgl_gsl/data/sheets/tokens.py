"""Cells with several parts: sentences, and tokens as in a|b|c. Whole, they would seldom recur."""

import re

import pyarrow as pa

from dgl_gsl.data.sheets.cells import sample_of

_SEVERAL = re.compile(r"[^\s|;,]\s*[|;,]\s*[^\s|;,]|(\S+\s+){4}\S")
_SEVERAL_CODES = re.compile(r"\d+(\s*[|;]\s*\d+)+")
_SOME = 0.1


def holds_tokens(cells: pa.Array | pa.ChunkedArray) -> bool:
    sample = sample_of(cells)
    return sum(bool(_SEVERAL.search(cell)) for cell in sample) > _SOME * len(sample)


def holds_several_codes(cells: pa.ChunkedArray) -> bool:
    """As 3|17 does. Where most cells have only one, they would pass for amounts."""
    sample = sample_of(cells)
    return sum(bool(_SEVERAL_CODES.fullmatch(cell)) for cell in sample) > _SOME * len(sample)
