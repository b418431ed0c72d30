"""The labels in a table of nodes."""

from dataclasses import replace
from difflib import get_close_matches
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.labels import against_the_rest
from dgl_gsl.data.meaning import MOST_CLASSES, LabelCells, LabelReader, Labels
from dgl_gsl.data.sheets.cells import SPREADSHEET_ERROR, emptied, markers_for, option, text_of
from dgl_gsl.data.sheets.numbers import Numbers, is_number
from dgl_gsl.data.sheets.sheet import Sheet, plain_name
from dgl_gsl.data.sheets.tables import NONE, Tables
from dgl_gsl.errors import DataError

_MOST_LISTED = 8
_FEW = 3


def find_label(sheet: Sheet, tables: Tables) -> str | None:
    """The header of the labels. The usual one may be absent, but not misspelt."""
    if not tables.label or (tables.label == NONE and not sheet.has(NONE)):
        return None
    if sheet.has(tables.label) or tables.label != "label" or "label" in tables.named:
        sheet.column(tables.label)
        return sheet.headers[plain_name(tables.label)]
    for key in get_close_matches("label", sheet.columns, n=1, cutoff=0.8):
        raise DataError(
            f"{sheet.name} has no column 'label'. Did you mean {sheet.headers[key]!r}? If so, add "
            f"--columns {option('label', sheet.headers[key])}, and if not, --columns label=none"
        )
    return None


def read_labels(sheet: Sheet, tables: Tables, header: str, decimal_mark: str | None) -> Labels:
    markers = markers_for(tables, sheet, header)
    sheet = sheet.with_column(header, text_of(sheet, header))
    text, place = sheet.text(header), f"{sheet.name}, column {header!r}"
    _refuse_stray_rows(sheet, header)

    def ask(marker: str) -> bool:
        named = {"missing": markers.missing, "real": markers.real}
        cures = (option(role, ",".join([*named[role], marker])) for role in named)
        raise DataError(
            "{}: {!r} may mean that a node has no label, or be a label itself. Add --columns {} "
            "or --columns {}".format(place, marker, *cures)
        )

    cells = _cells_of(text)
    has_marks = sheet.separator == ";" or bool(cells.words)
    if has_marks and tables.task in (None, "number"):  # as in 1.200,5 or $3
        bare = sheet.with_column(header, emptied(text, list(markers.missing)))
        if is_number(pc.unique(bare.text(header))).all():
            numbers = np.full(len(cells.values) + 1, np.nan)
            numbers[cells.rows] = Numbers(bare, [header], decimal_mark).read(header)
            cells = replace(cells, numbers=numbers[:-1])
    cure = _other_labels(sheet, tables, header)
    if tables.task is None and len(cells.values) > _FEW and repeats_id(sheet, tables, header):
        raise DataError(f"{place}: it holds names, not classes, as it repeats the ids. {cure}")
    labels = LabelReader(place, ask, tables.task, markers, plain_name(header), cure).read(cells)
    if labels.task == "number":
        return labels._replace(names=np.array([header]))
    if labels.task is None:
        return labels
    if labels.task == "classes" and len(labels.names) == 1:
        if (labels.targets >= 0).all():
            raise DataError(
                f"{place}: every node has the label {str(labels.names[0])!r}. Give at least two "
                "classes, or add the nodes to be ranked, with an empty label."
            )
        return Labels("classes", *against_the_rest(labels.targets, labels.names))
    if not 2 <= len(labels.names) <= MOST_CLASSES:
        raise DataError(
            f"{sheet.name}: the column {header!r} has {len(labels.names):,} different labels, and "
            f"there must be 2 to {MOST_CLASSES:,}. Is it the right column?"
        )
    labels = _with_accents_joined(labels) if labels.task == "classes" else labels
    _refuse_other_spellings(sheet, header, labels)
    return labels


def repeats_id(sheet: Sheet, tables: Tables, header: str) -> bool:
    """As Gephi's Label does where nodes have no names. Such numbers would pass for amounts."""
    names = text_of(sheet, header)
    is_same = pc.equal(names, sheet.text(tables.id))
    return bool(pc.all(is_same.filter(pc.not_equal(names, ""))).as_py())


def _cells_of(text: pa.ChunkedArray) -> LabelCells:
    values = pc.unique(text).sort()
    values = values.filter(pc.not_equal(values, ""))
    rows = np.asarray(pc.index_in(text, values).fill_null(-1)).astype(np.int64)
    return LabelCells.of(values.to_numpy(zero_copy_only=False), rows)


def _other_labels(sheet: Sheet, tables: Tables, header: str) -> str:
    taken = (plain_name(header), plain_name(tables.id))
    others = [name for key, name in sheet.headers.items() if key not in taken]
    some = ", ".join(others[:_MOST_LISTED])
    choice = f"Name the column of labels with --columns label=COLUMN (there are: {some}). "
    return choice * bool(others) + "For no labels, add --columns label=none instead."


def _refuse_stray_rows(sheet: Sheet, header: str) -> None:
    text = sheet.text(header)
    if pc.any(pc.starts_with(text, "#")).as_py():
        is_error = pc.match_substring_regex(text, SPREADSHEET_ERROR)
        sheet.refuse(is_error, header, "is a spreadsheet's error. Empty the cell.")
    is_header = np.asarray(pc.equal(text, header))
    if is_header.sum() < 3 < len(text):
        sheet.refuse(is_header, header, "repeats the header. Remove that row.")


def _with_accents_joined(labels: Labels) -> Labels:
    """An accent may be stored apart from its letter, and no one can see that difference."""
    by_look = {normalize("NFC", name): name for name in labels.names}
    names = sorted(by_look.values())
    classes = [names.index(by_look[normalize("NFC", name)]) for name in labels.names]
    return labels._replace(targets=np.array([*classes, -1])[labels.targets], names=np.array(names))


def _refuse_other_spellings(sheet: Sheet, header: str, labels: Labels) -> None:
    targets, names, spellings = labels.targets, list(map(str, labels.names)), dict[str, int]()
    are_tags = labels.task == "tags"
    counts = (targets == 1).sum(axis=0) if are_tags else np.bincount(targets[targets >= 0])
    for index in np.argsort(-counts, kind="stable"):
        look = normalize("NFKC", names[index]).casefold().removesuffix(".0").rstrip(".")
        if (usual := spellings.setdefault(look, index)) != index:
            complaint = (
                f"differs from {names[usual]!r} only in case or form. Spell a class one way."
            )
            if are_tags:
                complaint = f"has the tag {names[index]!r}, which {complaint}"
            sheet.refuse(
                targets[:, index] == 1 if are_tags else targets == index, header, complaint
            )
