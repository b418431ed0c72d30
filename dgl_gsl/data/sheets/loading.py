"""From tables to a dataset."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dgl_gsl.data.arrays import as_graph
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.labels import suited_metric
from dgl_gsl.data.sheets.encoding import encode, fit_encodings
from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.ids import NodeIds
from dgl_gsl.data.sheets.numbers import Numbers
from dgl_gsl.data.sheets.sheet import Sheet, plain_name
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.data.splits import Split, as_splits
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, pair_set
from dgl_gsl.ops.strengths import Strengths

_PARTS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_SPREADSHEET_ERROR = re.compile(r"#(N/A|(REF|VALUE|DIV/0|NUM|NULL)!|NAME\?)")
_TOTALS = ("total", "totals", "grand total", "sum")
_MOST_CLASSES = 1_000


def load_tables(tables: Tables, earlier: Mapping[str, Any] | None = None) -> Dataset:
    """Given an `earlier` dataset's `reading`, its encodings are used, and no label is read."""
    sheet = read_sheet(tables.nodes, "nodes", [tables.id])
    if len(sheet.column(tables.id)) == 0:
        raise DataError(f"{sheet.name} has a header and no rows.")
    ids, split = NodeIds(sheet, tables.id), _optional(sheet, tables.split, "split")
    if ids.text[-1].as_py().casefold().rstrip(":") in _TOTALS and _ends_unlabelled(sheet, tables):
        is_last = np.arange(len(ids.text)) == len(ids.text) - 1
        sheet.refuse(is_last, tables.id, "looks like a row of totals. Remove it, or move it up.")
    if earlier is None:
        for header in (*tables.columns()["ignore"], *tables.columns()["categorical"]):
            sheet.column(header)
        taken = set(map(plain_name, (tables.id, tables.label, split, *tables.columns()["ignore"])))
        headers = [header for key, header in sheet.headers.items() if key not in taken]
        labels, class_names = _read_labels(sheet, tables.label)
        splits = () if split is None else _read_split(sheet, split, labels)
        numbers = Numbers(sheet, headers)
        encodings = fit_encodings(sheet, numbers, headers, tables.columns()["categorical"])
    else:
        labels, class_names, splits = torch.full((len(ids.text),), -1), (), ()
        encodings = earlier["encodings"]
        headers = [encoding["header"] for encoding in encodings if encoding["kind"] == "number"]
        numbers = Numbers(sheet, headers, earlier["decimal_mark"])
    features = encode(sheet, numbers, encodings)
    pairs, strengths, about_edges = _read_edges(tables, ids, numbers.mark)
    is_file = isinstance(tables.nodes, str | Path)
    dataset = Dataset(
        _name_of(Path(tables.nodes)) if is_file else "tables",
        as_graph(pairs, len(labels)),
        None if features is None else torch.from_numpy(features),
        labels,
        class_names,
        splits,
        node_ids=ids.text,
        strengths=strengths,
        reading={
            "columns": tables.columns(),
            "encodings": encodings,
            "decimal_mark": numbers.mark,
            **about_edges,
        },
    )
    return (
        dataset
        if earlier
        else replace(dataset, metric=suited_metric(labels, splits, _MOST_CLASSES))
    )


def _ends_unlabelled(sheet: Sheet, tables: Tables) -> bool:
    return not sheet.has(tables.label) or not sheet.text(tables.label)[-1].as_py()


def _optional(sheet: Sheet, header: str | None, usual: str) -> str | None:
    return header or (usual if sheet.has(usual) else None)


def _name_of(path: Path) -> str:
    stem = path.name.partition(".")[0]
    return path.resolve().parent.name if stem.lower() == "nodes" else stem


def _read_labels(sheet: Sheet, header: str) -> tuple[torch.Tensor, tuple[str, ...]]:
    text = sheet.text(header)
    written = sorted(name for name in pc.unique(text).to_pylist() if name)
    # An accent may be stored apart from its letter, and no one can see that difference.
    by_look = {normalize("NFC", name): name for name in written}
    names = sorted(by_look.values())
    if not 2 <= len(names) <= _MOST_CLASSES:
        raise DataError(
            f"{sheet.name}: the column {header!r} has {len(names):,} different labels, and there "
            f"must be 2 to {_MOST_CLASSES:,}. Is it the right column?"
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


def _read_split(sheet: Sheet, header: str, labels: torch.Tensor) -> tuple[Split, ...]:
    words = pc.utf8_lower(sheet.text(header))
    masks = {part: np.asarray(pc.is_in(words, pa.array(names))) for part, names in _PARTS.items()}
    is_named = np.any(list(masks.values()), axis=0)
    complaint = "is no part of a split. Write train, val or test, or leave it empty."
    sheet.refuse(~is_named & np.asarray(pc.not_equal(words, "")), header, complaint)
    places = dict.fromkeys([*masks, "splits"], f"{sheet.name}, column {header!r}")
    return as_splits(masks, labels, places) if is_named.any() else ()


def _read_edges(
    tables: Tables, ids: NodeIds, mark: str | None
) -> tuple[Keys, Strengths | None, dict[str, Any]]:
    if tables.edges is None:
        return np.empty(0, np.int64), None, {"edge_rows": None, "weight": None, "unused": []}
    sheet = read_sheet(tables.edges, "edges", [tables.source, tables.target])
    ends = ids.places(sheet, tables.source, tables.target)
    weight = _optional(sheet, tables.weight, "weight")
    taken = set(map(plain_name, (tables.source, tables.target, weight)))
    unused = [header for key, header in sheet.headers.items() if key not in taken]
    about = {"edge_rows": len(ends[0]), "weight": weight, "unused": unused}
    if weight is None:
        return pair_set(*ends), None, about
    weights = Numbers(sheet, [weight], mark).read(weight)
    sheet.refuse(weights < 0, weight, "is negative. Use 0 for no link.")
    is_empty = np.isnan(weights)
    usual = np.median(weights[weights > 0]) if is_empty.any() and (weights > 0).any() else 1.0
    strengths = Strengths.of_edges(
        ends[0], ends[1], np.where(is_empty, usual, weights)
    ).log_scaled()
    return strengths.keys, strengths, about
