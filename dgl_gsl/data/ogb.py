"""OGB's node classification datasets, read from their raw files.

OGB's own classes are not used: they prompt, can delete a folder, and do not count rows.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np

from dgl_gsl.data.arrays import Array, as_integers, as_node_ids, as_numbers, refuse
from dgl_gsl.data.cache import cached
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.download import download_folder, require_files
from dgl_gsl.data.memory import require_memory_for_graph
from dgl_gsl.data.npz import open_npz
from dgl_gsl.data.splits import PARTS, mask_of
from dgl_gsl.data.tables import read_table, require_count

SPLIT_NAMES = dict(zip(PARTS, ("train", "valid", "test"), strict=True))
_NOTE_LENGTH = 200


@dataclass(frozen=True)
class OgbLoader:
    """One ogbn-* dataset. The sizes are the published ones, used only before a download."""

    name: str
    archive: str
    split: str
    num_nodes: int
    num_edges: int
    width: int
    features_on_edges: bool = False
    binary: bool = False

    def __call__(self, root: Path) -> Dataset:
        folder_name = self.name.replace("-", "_")
        given_directly = root.name == folder_name and (root / "raw").is_dir()
        folder = root if given_directly else root / folder_name
        files = self._files()
        if not folder.exists():
            require_memory_for_graph(self.num_nodes, self.num_edges, self.width, self.name)
            base = os.environ.get("DGL_GSL_OGB_URL") or "https://snap.stanford.edu/ogb/data"
            url = f"{base.rstrip('/')}/nodeproppred/{self.archive}.zip"
            download_folder(url, folder, list(files.values()))
        sources = require_files(folder, list(files.values()))
        paths = dict(zip(files, sources, strict=True))
        dataset = cached(self.name, sources, lambda: self._read(paths))
        return replace(dataset, ogb_name=self.name, note=_read_note(folder / "RELEASE_v1.txt"))

    def _files(self) -> dict[str, str]:
        splits = {part: f"split/{self.split}/{stem}.csv.gz" for part, stem in SPLIT_NAMES.items()}
        if self.binary:
            return dict.fromkeys(("edges", "features"), "raw/data.npz") | {
                "labels": "raw/node-label.npz",
                **splits,
            }
        return {
            "edges": "raw/edge.csv.gz",
            "features": f"raw/{'edge' if self.features_on_edges else 'node'}-feat.csv.gz",
            "labels": "raw/node-label.csv.gz",
            "num_nodes": "raw/num-node-list.csv.gz",
            "num_edges": "raw/num-edge-list.csv.gz",
            **splits,
        }

    def _read(self, paths: dict[str, Path]) -> Dataset:
        places = {role: str(path) for role, path in paths.items()}
        arrays = self._read_binary(paths) if self.binary else self._read_csv(paths)
        for part in PARTS:
            ids = read_table(paths[part], columns=1)
            arrays[part] = mask_of(ids, len(arrays["labels"]), places[part])
        places["splits"] = str(paths["train"].parent)
        return Dataset.from_arrays(self.name, **arrays, places=places)

    def _read_csv(self, paths: dict[str, Path]) -> dict[str, Any]:
        num_nodes, num_edges = (
            _as_size(read_table(paths[size]), str(paths[size]))
            for size in ("num_nodes", "num_edges")
        )
        require_memory_for_graph(num_nodes, num_edges, self.width, self.name)
        labels = read_table(paths["labels"], rows=num_nodes, dtype=np.float32)
        edges = read_table(paths["edges"], rows=num_edges, columns=2)
        edges = as_node_ids(edges, num_nodes, str(paths["edges"]))
        rows = num_edges if self.features_on_edges else num_nodes
        features = read_table(paths["features"], rows=rows, dtype=np.float32)
        if self.features_on_edges:
            features = mean_over_edges(features, edges, num_nodes, str(paths["features"]))
        return {"labels": labels, "edges": edges, "features": features}

    def _read_binary(self, paths: dict[str, Path]) -> dict[str, Any]:
        with open_npz(paths["edges"]) as file:
            num_nodes, num_edges = (
                _as_size(file.read(key), file.place(key))
                for key in ("num_nodes_list", "num_edges_list")
            )
            require_memory_for_graph(num_nodes, num_edges, self.width, self.name)
            edges, features = file.read("edge_index").T, file.read("node_feat")
            require_count(len(edges), num_edges, "edges", file.place("edge_index"))
            require_count(len(features), num_nodes, "rows", file.place("node_feat"))
        with open_npz(paths["labels"]) as file:
            labels = file.read("node_label")
            require_count(len(labels), num_nodes, "rows", file.place("node_label"))
        return {"labels": labels, "edges": edges, "features": features}


def mean_over_edges(values: Array, edges: np.ndarray, num_nodes: int, place: str) -> np.ndarray:
    """For each node, the mean of `values` [E, D] over the edges at it; zeros if there are none."""
    values = as_numbers(values, place)
    refuse(~np.isfinite(values), values, place, "is not finite. Fill in or drop such values.")

    def total(weights: np.ndarray | None) -> np.ndarray:
        source, target = (np.bincount(end, weights, num_nodes) for end in edges.T)
        return source + target

    sums = np.array([total(column) for column in values.T]).reshape(-1, num_nodes)
    return (sums / total(None).clip(min=1)).T


def _as_size(declared: np.ndarray, place: str) -> int:
    require_count(declared.size, 1, "entries", place)
    return as_integers(declared, place).item()


def _read_note(path: Path) -> str | None:
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return shorten(text, _NOTE_LENGTH, placeholder=" ...") or None
