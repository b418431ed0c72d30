"""The Cora, CiteSeer and PubMed citation graphs, from Planetoid's raw ind.* files."""

import os
from pathlib import Path

import numpy as np

from dgl_gsl.data.arrays import as_integers, as_node_ids, as_numbers
from dgl_gsl.data.cache import cached
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.download import download_folder, require_files
from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.numeric_csv import read_matrix
from dgl_gsl.data.pickles import read_pickle
from dgl_gsl.data.splits import mask_of
from dgl_gsl.errors import DataError

_PARTS = ("allx", "ally", "tx", "ty", "y", "graph", "test.index")
_VALIDATION_NODES = 500


def load_planetoid(name: str, root: Path, *, archive: str | None = None) -> Dataset:
    """A citation graph with its public split. `archive` is DGL's name for it, if that differs."""
    paths = _find_files(name, archive or name, root)
    return cached(name, paths, lambda _: _read(name, dict(zip(_PARTS, paths, strict=True))))


def _find_files(name: str, archive: str, root: Path) -> list[Path]:
    def files(stem: str) -> list[str]:
        return [f"ind.{stem}.{part}" for part in _PARTS]

    def count_present(folder: Path, stem: str) -> int:
        return sum((folder / file).is_file() for file in files(stem))

    # DGL adds a hash of the download address to its folder's name.
    folders = [root / name, root, root / "planetoid", *sorted(root.glob(f"{archive}*"))]
    places = [(folder, stem) for folder in folders for stem in (name, archive)]
    folder, stem = max(places, key=lambda place: count_present(*place))
    if not count_present(folder, stem) and not folder.exists():
        base, stem = os.environ.get("DGL_REPO") or "https://data.dgl.ai", archive
        download_folder(f"{base.rstrip('/')}/dataset/{archive}.zip", folder, files(stem))
    return require_files(folder, files(stem))


def _read(name: str, paths: dict[str, Path]) -> Dataset:
    places = {part: str(path) for part, path in paths.items()}
    allx, ally, tx, ty, y = (_read_matrix(paths[part]) for part in _PARTS[:5])
    edges = _read_edges(paths["graph"])
    test = as_integers(read_matrix(paths["test.index"], columns=1), places["test.index"]).ravel()
    for part, matrix, shape in (
        ("ally", ally, (len(allx), y.shape[1])),
        ("tx", tx, (len(test), allx.shape[1])),
        ("ty", ty, (len(test), y.shape[1])),
    ):
        if matrix.shape != shape:
            raise DataError(
                f"{places[part]}: the shape is {list(matrix.shape)}, but the files beside it "
                f"call for {list(shape)}. Take all the files from one source."
            )

    # CiteSeer skips some ids among its test nodes. They keep zero features and no label.
    num_nodes = max(len(allx), int(test.max(initial=0)) + 1)
    require_memory(4 * num_nodes * allx.shape[1], places["test.index"])
    nodes = np.arange(num_nodes)
    rows = np.concatenate([nodes[: len(allx)], as_node_ids(test, num_nodes, places["test.index"])])
    features = np.zeros((num_nodes, allx.shape[1]), dtype=np.float32)
    features[rows] = np.concatenate([allx, tx])
    one_hot = np.concatenate([ally, ty])
    labels = np.full(num_nodes, -1)
    labels[rows] = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1)
    return Dataset.from_arrays(
        name,
        features=features,
        labels=labels,
        edges=edges,
        directed=False,  # the files list each citation both ways
        train=nodes < len(y),
        val=(nodes >= len(y)) & (nodes < min(len(y) + _VALIDATION_NODES, len(allx))),
        test=mask_of(test, num_nodes, places["test.index"]),
        places={"edges": places["graph"], "splits": places["test.index"]},
    )


def _read_matrix(path: Path) -> np.ndarray:
    return np.atleast_2d(as_numbers(read_pickle(path), str(path)))


def _read_edges(path: Path) -> list[tuple[int, int]]:
    neighbours = read_pickle(path)
    try:
        return [(node, other) for node, others in neighbours.items() for other in others]
    except (AttributeError, TypeError) as error:
        raise DataError(f"{path} is no dict of neighbour lists. Fetch the file again.") from error
