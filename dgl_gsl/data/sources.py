"""The named datasets, and `load`, which sends each kind of source to its reader."""

import os
import warnings
from collections.abc import Callable, Sized
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dgl

from dgl_gsl._runtime.home import home
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.digits import load_digits
from dgl_gsl.data.file_formats import format_of, not_read
from dgl_gsl.data.graphs import from_dgl_dataset, from_graph, read_saved_graph
from dgl_gsl.data.matlab import describes_people, read_matlab
from dgl_gsl.data.npz import read_npz
from dgl_gsl.data.ogb import OgbLoader
from dgl_gsl.data.ogb_molecules import MOLECULE_LOADERS
from dgl_gsl.data.other_libraries import comes_from, from_pyg
from dgl_gsl.data.planetoid import load_planetoid
from dgl_gsl.data.sheets.tables import Tables, is_table_file
from dgl_gsl.errors import DataError, DataWarning, SettingError, describe_unknown, require_setting

_OGB_LOADERS = (
    OgbLoader("ogbn-arxiv", "arxiv", "time", 169_343, 1_166_243, 128, directed=True),
    OgbLoader("ogbn-products", "products", "sales_ranking", 2_449_029, 61_859_140, 100),
    OgbLoader(
        "ogbn-proteins", "proteins", "species", 132_534, 39_561_252, 8, features_on_edges=True
    ),
    # Its direction is not kept, as that would take another 13 GB.
    OgbLoader(
        "ogbn-papers100M", "papers100M-bin", "time", 111_059_956, 1_615_685_872, 128, binary=True
    ),
)

_FILE_READERS: dict[str, Callable[[Path, Tables], Dataset]] = {
    "npz": read_npz,
    "Matlab": read_matlab,
    "DGL": read_saved_graph,
}

# A loader takes the root folder.
DATASETS: dict[str, Callable[[Path], Dataset]] = {
    "digits": load_digits,
    "cora": partial(load_planetoid, "cora", archive="cora_v2"),
    "citeseer": partial(load_planetoid, "citeseer"),
    "pubmed": partial(load_planetoid, "pubmed"),
    **{loader.name: loader for loader in _OGB_LOADERS},
    **{loader.name: loader for loader in MOLECULE_LOADERS},
}


def load(
    source: Any, root: str | os.PathLike[str] | None = None, *, task: str | None = None
) -> Dataset:
    """Load a name in `DATASETS`, a file of a graph, tables, or a graph of DGL, PyG or NetworkX.

    `root` is where a named dataset's files are, or are downloaded to. A `Dataset` is returned
    as it is; of any other source, each of the `notices` is raised as a `DataWarning`. `task` says
    what the labels are: classes, tags or number.
    """
    if isinstance(source, Dataset):
        return source
    dataset = _read(source, root, task)
    for notice in dataset.notices:
        warnings.warn(notice, DataWarning, stacklevel=2)
    return dataset


def _read(source: Any, root: str | os.PathLike[str] | None, task: str | None) -> Dataset:
    if (tables := as_tables(source)) is not None:
        from dgl_gsl.data.sheets.loading import load_tables  # slow to import

        return load_tables(tables if task is None else tables.with_columns({"task": task}))
    if isinstance(source, str) and not _is_path(source):
        folder = home() / "datasets" if root is None else Path(root).expanduser()
        dataset = DATASETS[_known_name(source)](folder)
        own = "number" if dataset.metric == "rmse" else "tags" if dataset.multilabel else "classes"
        require_setting(task in (None, own), "task", task, f"{own} for {dataset.name}")
        return dataset
    options = source if isinstance(source, Tables) else Tables(source)
    if options.edges is not None:
        raise SettingError(
            "The data holds its own edges. Leave out --edges; to say which key has them, add "
            "--columns source=KEY."
        )
    return _read_arrays(options.nodes, replace(options, task=task or options.task))


def _read_arrays(source: Any, options: Tables) -> Dataset:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.exists():
            raise DataError(f"{path} does not exist. Give a folder of tables, or a file.")
        if (format := format_of(path)) is None:
            raise not_read(path)
        return _FILE_READERS[format](path, options)
    if comes_from(source, "torch_geometric"):
        return from_pyg(source, options)
    if isinstance(source, dgl.DGLGraph):
        return from_graph(source, options)
    if _is_dgl_dataset(source):
        return from_dgl_dataset(source, options)
    raise DataError(
        f"Cannot load a {type(source).__name__}. Give a name, a path, Tables, or a graph of DGL, "
        "PyG or NetworkX; for arrays, call Dataset.from_arrays."
    )


def as_tables(source: Any) -> Tables | None:
    """None unless `source` is read as tables, as graphs whose nodes have attributes are too."""
    if holds_arrays(source.nodes if isinstance(source, Tables) else source):
        return None
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        path = Path(source).expanduser()
        if format_of(path) is not None:
            return Tables(path)
        return Tables.at(path) if path.is_dir() or is_table_file(path) else None
    if comes_from(source, "pandas") or comes_from(source, "networkx"):
        return Tables(source)
    return source if isinstance(source, Tables) else None


def holds_arrays(source: Any) -> bool:
    """Whether `source` is a file or a graph with arrays by name, whose features are as given."""
    if isinstance(source, str | os.PathLike):
        format = format_of(path := Path(source).expanduser())
        return format in _FILE_READERS and not (format == "Matlab" and describes_people(path))
    is_graph = isinstance(source, dgl.DGLGraph) or comes_from(source, "torch_geometric")
    return is_graph or _is_dgl_dataset(source)


def _is_dgl_dataset(source: Any) -> bool:
    is_ogbs = isinstance(source, Sized) and hasattr(source, "get_idx_split")
    return is_ogbs or isinstance(source, dgl.data.DGLDataset)


def _is_path(text: str) -> bool:
    if text.lower() in map(str.lower, DATASETS):
        return False
    path = Path(text)
    return bool(text) and (bool(path.suffix) or path.name != text or path.exists())


def _known_name(text: str) -> str:
    for name in DATASETS:
        if name.lower() == text.lower():
            return name
    if text.lower().startswith(("ogbn-mag", "ogbg-ppa", "ogbg-code", "ogbl-")):
        raise SettingError(
            f"{text} is not supported: the task must be to classify the nodes of one graph with "
            f"one node type, or to predict the properties of molecules. "
            f"Choose from: {', '.join(DATASETS)}."
        )
    raise SettingError(f"{describe_unknown('dataset', text, DATASETS)} Or give a path.")
