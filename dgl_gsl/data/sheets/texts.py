"""Which columns of a table of nodes are text, and which of those name the nodes."""

import re
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.cells import option, sample_of
from dgl_gsl.data.sheets.encoding import EMPTY, IDS, Encoder, Encoding
from dgl_gsl.data.sheets.sheet import plain_name
from dgl_gsl.data.sheets.tokens import holds_tokens

# Best first. Gephi calls a node's name its label.
_NAMES = (r"(display|full) ?name", "name", "title", "label", r".*name", r".* title", "handle")
_FEW_LEFT_OUT = 0.05
_MOST_LISTED = 8


def holds_text(encoding: Encoding, encoder: Encoder) -> bool:
    """Categories are text too, if they have parts, or more levels than became features."""
    if encoding["kind"] != "category":
        return bool(encoding["kind"] == "text")
    cells = encoder.given_text(encoding["header"])
    filled = pc.sum(pc.not_equal(cells, "")).as_py()
    left_out = (1 - encoding["known"]) * len(cells)
    return left_out > max(_FEW_LEFT_OUT * filled, 2.5) or holds_tokens(cells)


def cells_of(header: str, encoder: Encoder) -> pa.Array:
    """As a dataset holds them. An empty list is an empty cell."""
    text = encoder.text(header)
    return pc.if_else(pc.equal(text, "[]"), "", text).combine_chunks()


def find_names(texts: list[str], encoder: Encoder) -> list[str]:
    """Of these columns, those whose header says name, and whose cells mostly differ."""
    found = [
        header for form in _NAMES for header in texts if re.fullmatch(form, plain_name(header))
    ]
    samples = {header: sample_of(encoder.text(header)) for header in found}
    return [header for header, cells in samples.items() if 2 * len(set(cells)) > len(cells)]


def display_names(columns: list[pa.ChunkedArray], ids: pa.ChunkedArray) -> pa.Array:
    """For each node its first name that is filled, or else its id."""
    filled = [pc.if_else(pc.equal(text, ""), None, text) for text in columns]
    return pc.coalesce(*filled, ids).combine_chunks()


def notices_on_unused(place: str, encodings: list[Encoding]) -> list[str]:
    by_cause = defaultdict(list)
    for encoding in encodings:
        if encoding["kind"] == "unused" and encoding["why"] != EMPTY:
            by_cause[encoding["why"]].append(encoding["header"])
    return [
        f"{place}: no feature was made of {the_columns(headers)}, {why}."
        + (_how_to_keep(headers[0]) if why == IDS else "")
        for why, headers in by_cause.items()
    ]


def _how_to_keep(header: str) -> str:
    options = (option(role, header) for role in ("numeric", "text"))
    return f" To use such a column, add --columns {' or '.join(options)}"


def the_columns(headers: list[str]) -> str:
    rest = f" and {len(headers) - _MOST_LISTED:,} more" if len(headers) > _MOST_LISTED else ""
    return (
        f"the column{'s' * (len(headers) > 1)} {', '.join(map(repr, headers[:_MOST_LISTED]))}{rest}"
    )
