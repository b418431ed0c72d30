"""The free text and the names in a table of nodes, which a dataset keeps beside its features."""

import re
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.cells import sample_of
from dgl_gsl.data.sheets.encoding import EMPTY, RARE, Encoder, Encoding
from dgl_gsl.data.sheets.sheet import plain_name

AS_TEXT = "as it holds text"
# Best first. Gephi calls a node's name its label.
_NAMES = (r"(display|full) ?name", "name", "title", "label", r".*name", r".* title", "handle")
_FEW_LEFT_OUT = 0.05
_MOST_LISTED = 8


def holds_text(encoding: Encoding, encoder: Encoder) -> bool:
    """Whether the column has text that its features, if any, mostly or partly leave out."""
    if encoding["kind"] != "category":
        return encoding.get("why") in (RARE, AS_TEXT)
    cells = encoder.given_text(encoding["header"])
    filled = pc.sum(pc.not_equal(cells, "")).as_py()
    return (1 - encoding["known"]) * len(cells) > max(_FEW_LEFT_OUT * filled, 2.5)


def find_names(texts: list[str], encoder: Encoder) -> list[str]:
    """The columns of text whose header says name, and whose cells mostly differ."""
    found = [
        header for form in _NAMES for header in texts if re.fullmatch(form, plain_name(header))
    ]
    samples = {header: sample_of(encoder.text(header)) for header in found}
    return [header for header, cells in samples.items() if 2 * len(set(cells)) > len(cells)]


def display_names(columns: list[pa.ChunkedArray], ids: pa.ChunkedArray) -> pa.Array:
    """For each node its first name that is filled, or else its id."""
    filled = [pc.if_else(pc.equal(text, ""), None, text) for text in columns]
    return pc.coalesce(*filled, ids).combine_chunks()


def notices_on_unused(place: str, encodings: list[Encoding], texts: list[str]) -> list[str]:
    by_fate = defaultdict(list)
    for encoding in encodings:
        if encoding["kind"] == "unused" and encoding["why"] != EMPTY:
            by_fate[f"no feature was made of {{}}, {encoding['why']}"].append(encoding["header"])
        elif encoding["kind"] == "category" and encoding["header"] in texts:
            by_fate["the rarer values of {} were left out of the features"].append(
                encoding["header"]
            )
    return [
        f"{place}: {fate.replace('{}', the_columns(headers), 1)}."
        for fate, headers in by_fate.items()
    ]


def the_columns(headers: list[str]) -> str:
    rest = f" and {len(headers) - _MOST_LISTED:,} more" if len(headers) > _MOST_LISTED else ""
    return (
        f"the column{'s' * (len(headers) > 1)} {', '.join(map(repr, headers[:_MOST_LISTED]))}{rest}"
    )
