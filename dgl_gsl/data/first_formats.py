"""Arrays and graphs as runs of formats 1 and 2 read them: by a few keys, and nothing else."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import dgl

from dgl_gsl.data.file_formats import format_of
from dgl_gsl.data.keys import FIRST_KEYS
from dgl_gsl.data.npz import open_npz
from dgl_gsl.data.other_libraries import comes_from
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.data.sources import load


def as_first_read(source: Any, classes: list[str], weighted: bool) -> Any:
    """A dataset, or `source` itself if it is read as it ever was.

    Each of the run's `classes` was one, whatever it looks like. Of all weights,
    only PyG's were read, and then the run was `weighted`.
    """
    held = _keys_of(source)
    if held is None:
        return source
    read = FIRST_KEYS | {"edge_weight"} if weighted else FIRST_KEYS
    ignored = [key for key in held if key.lower() not in read]
    dataset = load(Tables(source, ignore=ignored, real=classes))
    return dataset if weighted else replace(dataset, strengths=None, links=None)


def _keys_of(source: Any) -> list[str] | None:
    if isinstance(source, str | Path) and format_of(path := Path(source).expanduser()) == "npz":
        with open_npz(path) as file:
            return file.keys
    if comes_from(source, "torch_geometric"):
        return list(source.keys())
    if isinstance(source, dgl.data.DGLDataset) and len(source) == 1:
        source = source[0]
    return [*source.ndata, *source.edata] if isinstance(source, dgl.DGLGraph) else None
