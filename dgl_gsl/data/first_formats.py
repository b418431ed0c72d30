"""Data as runs of format 1 read it.

Every label was a class, and every column numbers or categories. Of arrays, only a few keys were
read, and of their weights only PyG's. Features were dense at any size.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import dgl

from dgl_gsl.data import keys
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.file_formats import format_of
from dgl_gsl.data.npz import open_npz
from dgl_gsl.data.other_libraries import comes_from
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.data.sources import as_tables, load


def as_first_read(
    source: Any, classes: list[str], reading: Mapping[str, Any] | None = None
) -> Dataset | None:
    """None if `source` is read as it ever was. Each of the run's `classes` stays one.

    With no `reading`, which only a finished run has, the columns are fitted as they were then.
    """
    if (tables := as_tables(source)) is not None:
        from dgl_gsl.data.sheets.loading import load_tables  # slow to import

        unfitted = {"encodings": None, "decimal_mark": None}
        return load_tables(tables, {**(reading or unfitted), "classes": classes})
    if isinstance(source, Dataset):
        return None if source.sparse_features is None else source.with_dense_features()
    if (held := _keys_of(source)) is None:
        return None
    is_weighted = comes_from(source, "torch_geometric") and "edge_weight" in held
    read = keys.FIRST_KEYS | {"edge_weight"} if is_weighted else keys.FIRST_KEYS
    ignored = [key for key in held if key.lower() not in read]
    stored = {key.lower().replace("indptr", "*") for key in held}
    edges = next((key for key in keys.EDGES.keys if key in stored & read), "source")
    dataset = load(Tables(source, source=edges, ignore=ignored, real=classes))
    dataset = replace(dataset.with_dense_features(), texts={})
    return dataset if is_weighted else replace(dataset, strengths=None, links=None)


def _keys_of(source: Any) -> list[str] | None:
    if isinstance(source, str | Path) and format_of(path := Path(source).expanduser()) == "npz":
        with open_npz(path) as file:
            return file.keys
    if comes_from(source, "torch_geometric"):
        return list(source.keys())
    if isinstance(source, dgl.data.DGLDataset) and len(source) == 1:
        source = source[0]
    is_plain = isinstance(source, dgl.DGLGraph) and source.is_homogeneous
    return [*source.ndata, *source.edata] if is_plain else None
