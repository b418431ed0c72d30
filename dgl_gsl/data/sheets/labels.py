"""The labels and the split in a table of nodes."""

import re
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dgl_gsl.data.sheets.sheet import Sheet, plain_name
from dgl_gsl.data.splits import Split, as_splits
from dgl_gsl.errors import DataError

_PARTS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_SPREADSHEET_ERROR = re.compile(r"#(N/A|(REF|VALUE|DIV/0|NUM|NULL)!|NAME\?)")
MOST_CLASSES = 1_000


def read_labels(sheet: Sheet, header: str) -> tuple[torch.Tensor, tuple[str, ...]]:
    text = sheet.text(header)
    written = sorted(name for name in pc.unique(text).to_pylist() if name)
    # An accent may be stored apart from its letter, and no one can see that difference.
    by_look = {normalize("NFC", name): name for name in written}
    names = sorted(by_look.values())
    if not 2 <= len(names) <= MOST_CLASSES:
        raise DataError(
            f"{sheet.name}: the column {header!r} has {len(names):,} different labels, and there "
            f"must be 2 to {MOST_CLASSES:,}. Is it the right column?"
        )
    classes = np.array([*(names.index(by_look[normalize("NFC", name)]) for name in written), -1])
    labels = classes[pc.index_in(text, pa.array(written)).fill_null(-1).to_numpy()].astype(np.int64)
    for index, name in enumerate(names):
        if _SPREADSHEET_ERROR.fullmatch(name):
            sheet.refuse(labels == index, header, "is a spreadsheet's error. Empty the cell.")
        if name == sheet.headers[plain_name(header)] and (labels == index).sum() < 3 < len(labels):
            sheet.refuse(labels == index, header, "repeats the header. Remove that row.")
    spellings: dict[str, int] = {}
    for index in np.argsort(-np.bincount(labels[labels >= 0]), kind="stable"):
        usual = spellings.setdefault(
            normalize("NFKC", names[index]).casefold().removesuffix(".0").rstrip("."), index
        )
        if usual != index:
            complaint = (
                f"differs from {names[usual]!r} only in case or form. Spell a class one way."
            )
            sheet.refuse(labels == index, header, complaint)
    return torch.from_numpy(labels), tuple(names)


def read_split(sheet: Sheet, header: str, labels: torch.Tensor) -> tuple[Split, ...]:
    words = pc.utf8_lower(sheet.text(header))
    masks = {part: np.asarray(pc.is_in(words, pa.array(names))) for part, names in _PARTS.items()}
    is_named = np.any(list(masks.values()), axis=0)
    complaint = "is no part of a split. Write train, val or test, or leave it empty."
    sheet.refuse(~is_named & np.asarray(pc.not_equal(words, "")), header, complaint)
    places = dict.fromkeys([*masks, "splits"], f"{sheet.name}, column {header!r}")
    return as_splits(masks, labels, places) if is_named.any() else ()
