"""OGB's node classification datasets, read from their raw files.

OGB's own classes are not used: they prompt, can delete a folder, and do not count rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.mapped import is_large
from dgl_gsl.data.arrays import Array, as_integers, as_node_ids, as_numbers, refuse
from dgl_gsl.data.cache import Spill, cached
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.memory import require_memory_for_graph
from dgl_gsl.data.npz import open_npz
from dgl_gsl.data.numeric_csv import read_chunks, read_matrix, require_count
from dgl_gsl.data.ogb_folders import find_files, read_masks, read_note, split_files


@dataclass(frozen=True)
class OgbLoader:
    """One ogbn-* dataset. The sizes are the published ones, for use before files are read."""

    name: str
    archive: str
    split: str
    num_nodes: int
    num_edges: int
    width: int
    features_on_edges: bool = False
    binary: bool = False
    directed: bool = False

    def __call__(self, root: Path) -> Dataset:
        def check_size() -> None:
            require_memory_for_graph(self.num_nodes, self.num_edges, self.name)

        archive = f"nodeproppred/{self.archive}"
        folder, paths = find_files(root, self.name, archive, self._files(), check_size)
        dataset = cached(self.name, list(paths.values()), lambda spill: self._read(paths, spill))
        return replace(dataset, ogb_name=self.name, note=read_note(folder))

    def _files(self) -> dict[str, str]:
        if self.binary:
            return dict.fromkeys(("edges", "features"), "raw/data.npz") | {
                "labels": "raw/node-label.npz",
                **split_files(self.split),
            }
        return {
            "edges": "raw/edge.csv.gz",
            "features": f"raw/{'edge' if self.features_on_edges else 'node'}-feat.csv.gz",
            "labels": "raw/node-label.csv.gz",
            "num_nodes": "raw/num-node-list.csv.gz",
            "num_edges": "raw/num-edge-list.csv.gz",
            **split_files(self.split),
        }

    def _read(self, paths: dict[str, Path], spill: Spill) -> Dataset:
        arrays = (self._read_binary if self.binary else self._read_csv)(paths, spill)
        masks, places = read_masks(paths, len(arrays["labels"]))
        arrays.update(masks)
        return Dataset.from_arrays(
            self.name,
            **arrays,
            metric="rocauc" if self.features_on_edges else "accuracy",
            task="tags" if self.features_on_edges else "classes",
            places=places,
            directed=self.directed,
        )

    def _read_csv(self, paths: dict[str, Path], spill: Spill) -> dict[str, Any]:
        num_nodes, num_edges = (
            _as_size(read_matrix(paths[size]), str(paths[size]))
            for size in ("num_nodes", "num_edges")
        )
        require_memory_for_graph(num_nodes, num_edges, self.name)
        labels = read_matrix(paths["labels"], rows=num_nodes, dtype=np.float32)
        edges = read_matrix(paths["edges"], rows=num_edges, columns=2)
        edges = as_node_ids(edges, num_nodes, str(paths["edges"]))
        features: Array
        if self.features_on_edges:
            values = read_matrix(paths["features"], rows=num_edges, dtype=np.float32)
            features = mean_over_edges(values, edges, num_nodes, str(paths["features"]))
        else:
            chunks = read_chunks(paths["features"], num_nodes, dtype=np.float32)
            features = self._gather(chunks, num_nodes, spill)
        return {"labels": labels, "edges": edges, "features": features}

    def _read_binary(self, paths: dict[str, Path], spill: Spill) -> dict[str, Any]:
        with open_npz(paths["edges"]) as file:
            num_nodes, num_edges = (
                _as_size(file.read(key), file.place(key))
                for key in ("num_nodes_list", "num_edges_list")
            )
            require_memory_for_graph(num_nodes, num_edges, self.name)
            edges = file.read("edge_index").T
            features = self._gather(file.read_chunks("node_feat"), num_nodes, spill)
            require_count(len(edges), num_edges, "edges", file.place("edge_index"))
            require_count(len(features), num_nodes, "rows", file.place("node_feat"))
        with open_npz(paths["labels"]) as file:
            labels = file.read("node_label")
            require_count(len(labels), num_nodes, "rows", file.place("node_label"))
        return {"labels": labels, "edges": edges, "features": features}

    def _gather(self, chunks: Iterable[np.ndarray], num_nodes: int, spill: Spill) -> Tensor:
        tensors = (torch.from_numpy(np.array(chunk, np.float32, order="C")) for chunk in chunks)
        return spill(tensors) if is_large(num_nodes, self.width) else torch.cat(list(tensors))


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
