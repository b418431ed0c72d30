"""Which kinds of node the two ends of a table's edges name."""

from shlex import quote
from typing import Any

import pyarrow.compute as pc

from dgl_gsl.data.sheets.names import is_id_header, noun_of, usual_ends, words_of
from dgl_gsl.data.sheets.nodes import Nodes
from dgl_gsl.data.sheets.samples import (
    distinct_cells,
    is_numbers,
    shared_span,
    span_of,
    whole_numbers,
)
from dgl_gsl.data.sheets.sheet import Sheet
from dgl_gsl.data.sheets.tables import stem_of
from dgl_gsl.errors import DataError

_ALIKE, _FULL = 0.8, 0.9


def named_kinds(key: tuple[str, str, str], nodes: Nodes) -> tuple[str, str]:
    names = str(key[0]), str(key[2])
    source, target = (name if (kind := nodes.kind_named(name)) is None else kind for name in names)
    if list(nodes.by_kind) == [""] and "" not in (source, target):
        if source == target:
            return "", ""
        name = nodes.by_kind[""][0].sheet.name
        raise DataError(
            f"{name}: are its nodes of the kind {source} or {target}? Say which, with --nodes "
            f"{source}=FILE or --nodes {target}=FILE"
        )
    return source, target


def likely_kinds(
    sheet: Sheet, ends: tuple[str, str], nodes: Nodes, relation: str, source: Any
) -> tuple[str, str]:
    """By the header; else by the ids, where they fit one kind alone."""
    if len(nodes.by_kind) < 2:
        if any(comment.split()[:2] == ["%", "bip"] for comment in sheet.comments):  # KONECT's
            return named_kinds(("left", relation, "right"), nodes)
        return (next(iter(nodes.by_kind), ""),) * 2
    kinds = [nodes.kind_named(header) for header in ends]
    for side, header in enumerate(ends):
        if kinds[side] is None and len(sheet) and nodes.share_ids():
            cells, names = distinct_cells(sheet, header), list(nodes.by_kind)
            fits = [kind for kind in names if nodes.ids[kind].holds(cells).mean() > 0.5]
            if len(fits) != 1:
                raise DataError(
                    f"{sheet.name}: does the column {header!r} name {' or '.join(names)}? They "
                    "share ids. Give the kind of the source and then that of the target, as in "
                    f"{_option(names[0], relation, names[1], source)}. If the tables list "
                    "the same nodes, give them one kind: --nodes node=FILE for each."
                )
            kinds[side] = fits[0]
    return kinds[0] or "", kinds[1] or ""


def refuse_two_numberings(
    sheet: Sheet, ends: tuple[str, str], nodes: Nodes, are_named: bool, relation: str, source: Any
) -> None:
    """User 1 and film 1 are two nodes, and little but their headers hints at that."""
    if not sheet.has_header and len(nodes.by_kind) < 2 and _count_apart(sheet, ends):
        raise _question(sheet, ends, ("user", "item"), relation, source)
    nouns, words = list(map(noun_of, ends)), [set(words_of(header)) - {"id"} for header in ends]
    is_unnamed = not all(any(map(str.isalpha, noun)) for noun in nouns)
    is_one_kind = is_unnamed or nouns[0][:3] == nouns[1][:3] or words[0] & words[1]
    are_keys = all(map(is_id_header, ends))
    if is_one_kind or usual_ends(ends) or (are_named and not are_keys) or len(nodes.by_kind) > 1:
        return
    if not len(sheet) or not all(is_numbers(distinct_cells(sheet, header)) for header in ends):
        return
    texts = list(map(sheet.text, ends))
    every = list(map(pc.unique, texts))
    known = list(map(nodes.every_id().holds, every))
    # Two numberings meet by chance in what looks like a loop.
    has_loops = pc.any(pc.equal(*texts)).as_py()
    if all(map(all, known)) and not has_loops and (are_named or not are_keys):
        return
    if pc.any(pc.is_in(*every)).as_py() or all(map(any, known)):
        one, other = (header.lower().removesuffix("id").strip("_ ") for header in ends)
        raise _question(sheet, ends, (one, other), relation, source)


def _count_apart(sheet: Sheet, ends: tuple[str, str]) -> bool:
    """One end counts up to well short of the other, and they meet in what looks like a loop."""
    spans = [span_of(sheet, header) for header in ends]
    if sheet.comments or not 0 < shared_span(*spans) < _ALIKE:
        return False
    texts = list(map(sheet.text, ends))
    fewer = whole_numbers(min(map(pc.unique, texts), key=len))
    is_full = fewer is not None and len(fewer) > _FULL * fewer.max()
    return is_full and pc.any(pc.equal(*texts)).as_py()


def _question(
    sheet: Sheet, ends: tuple[str, str], kinds: tuple[str, str], relation: str, source: Any
) -> DataError:
    return DataError(
        f"{sheet.name}: does a number name the same node under {ends[0]!r} as under "
        f"{ends[1]!r}? If they are two kinds of node, add "
        f"{_option(kinds[0], relation, kinds[1], source)}; if they are one, add "
        f"{_option('node', relation, 'node', source)}"
    )


def _option(one: str, relation: str, other: str, source: Any) -> str:
    if not stem_of(source):
        return f"the key {(one, relation or 'edge', other)} for this frame, in a dict of the edges"
    return "--edges " + quote(f"{one}:{relation}:{other}={source}")
