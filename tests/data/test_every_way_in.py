"""The same graph gives the same dataset, whichever way it comes in."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp

import dgl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from dgl_gsl.data import Dataset, Tables, load
from dgl_gsl.data.splits import PARTS

pytestmark = pytest.mark.filterwarnings("error::dgl_gsl.errors.DataWarning")


@dataclass
class Case:
    edges: np.ndarray
    weights: np.ndarray
    features: np.ndarray
    labels: np.ndarray
    parts: np.ndarray

    def masks(self, ending="_mask"):
        return {part + ending: self.parts == part for part in PARTS}

    def arrays(self):
        edges = {"edge_index": self.edges.T, "edge_weight": self.weights}
        return {"x": self.features, "y": self.labels, **edges, **self.masks()}

    def frames(self, label="label"):
        nodes = pd.DataFrame(self.features).add_prefix("x").assign(split=self.parts)
        nodes[label] = pd.Series(self.labels).where(self.labels >= 0).astype("Int64")
        edges = pd.DataFrame(self.edges, columns=["source", "target"]).assign(weight=self.weights)
        return nodes.rename_axis("id").reset_index(), edges


@st.composite
def cases(draw):
    """With loops, repeated and two-way edges, zero weights, and lone and unlabelled nodes."""
    count, width, classes = (draw(st.integers(*span)) for span in ((12, 30), (1, 4), (2, 3)))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    edges = np.vstack([[[0, 1], [3, 2]], rng.integers(4, count - 1, size=(count, 2))])
    weights = np.append([0.5, 3], rng.integers(40, size=count) / 4)
    labels = np.append(np.arange(8) % classes, rng.integers(-1, classes, size=count - 8))
    parts = np.append(["train"] * 8, rng.choice([*PARTS, ""], size=count - 8))
    features = rng.permuted(np.arange(count * width) / 8 - 2).reshape(count, width)
    return Case(edges, weights, features, labels, parts)


def as_dgl(case):
    graph = dgl.graph(tuple(torch.tensor(case.edges.T)), num_nodes=len(case.labels))
    arrays = {"feat": case.features, "label": case.labels, **case.masks()}
    graph.ndata.update({key: torch.tensor(values) for key, values in arrays.items()})
    graph.edata["weight"] = torch.tensor(case.weights)
    return graph


def as_networkx(case, label="label"):
    nodes, edges = case.frames(label)
    graph = nx.MultiDiGraph()
    for row in nodes.to_dict("records"):
        graph.add_node(row.pop("id"), **{key: x for key, x in row.items() if pd.notna(x)})
    graph.add_weighted_edges_from(edges.itertuples(index=False))
    return graph


def write_tables(case, folder, suffix):
    folder.mkdir()
    for name, frame in zip(("nodes", "edges"), case.frames(), strict=True):
        getattr(frame, f"to_{suffix}")(folder / f"{name}.{suffix}", index=False)
    return folder


def write_csv_dataset(case, folder):
    folder.mkdir()
    vectors = [",".join(map(str, row)) for row in case.features]
    nodes = pd.DataFrame({"label": case.labels, **case.masks(), "feat": vectors})
    nodes.rename_axis("node_id").to_csv(folder / "nodes.csv")
    edges = case.frames()[1].rename(columns={"source": "src_id", "target": "dst_id"})
    edges.to_csv(folder / "edges.csv", index=False)
    (folder / "meta.yaml").write_text(
        "dataset_name: toy\nedge_data:\n- file_name: edges.csv\n"
        "node_data:\n- file_name: nodes.csv\n"
    )
    return folder


def ways_in(case, folder):
    arrays, count = case.arrays(), len(case.labels)
    np.savez(folder / "g.npz", **arrays)
    dgl.save_graphs(str(folder / "g.bin"), [as_dgl(case)])
    matrix = sp.csc_array((case.weights, case.edges.T), (count, count))
    savemat(folder / "g.mat", {"A": matrix, "X": case.features, "y": case.labels, **case.masks()})
    nx.write_graphml(as_networkx(case), folder / "g.graphml")
    nx.write_gml(as_networkx(case, "group"), folder / "g.gml")
    with pd.ExcelWriter(folder / "g.xlsx") as book:
        for name, frame in zip(("nodes", "edges"), case.frames(), strict=True):
            frame.to_excel(book, sheet_name=name, index=False)
    unknown = Tables(None, missing=["-1"])  # beside 0 and 1 in a table, it might be a class
    ways = {
        **{end: folder / f"g.{end}" for end in ("npz", "bin", "mat", "graphml", "xlsx")},
        **{end: write_tables(case, folder / end, end) for end in ("csv", "parquet")},
        "gml": Tables(folder / "g.gml", label="group"),
        "DGLGraph": as_dgl(case),
        "NetworkX": as_networkx(case),
        "frames": Tables(*case.frames()),
        "CSVDataset": Tables.at(write_csv_dataset(case, folder / "dgl"), roles=unknown),
    }
    if find_spec("torch_geometric"):
        from torch_geometric.data import Data

        ways["PyG"] = Data(**{key: torch.tensor(values) for key, values in arrays.items()})
    return ways


def directed_edges(data):
    """As a set, since a matrix adds up repeated edges."""
    rows = zip(data.links.source.tolist(), data.links.target.tolist(), strict=True)
    return {(source, target) for source, target in rows if source != target}


@settings(max_examples=6, phases=[Phase.generate])
@given(cases())
def test_the_same_graph_gives_the_same_dataset(case):
    expected = Dataset.from_arrays(
        labels=case.labels,
        features=case.features,
        edges=case.edges,
        edge_weights=case.weights,
        **case.masks(""),
    )
    weighty = set(map(tuple, case.edges[(case.weights > 0) & (np.diff(case.edges)[:, 0] != 0)]))
    for way, source in ways_in(case, Path(mkdtemp(dir="."))).items():
        data = load(source)
        assert data.fingerprint() == expected.fingerprint(), way
        assert data.class_names == expected.class_names, way
        assert data.links.directed, way
        assert directed_edges(data) == directed_edges(expected) == weighty, way
