"""Writes a GENERATED folder with the layout and the size of an OGB dataset, to measure cost on.

python pipelines/generate_ogb.py ogbn-products generated
python pipelines/generate_ogb.py ogbn-papers100M generated --scale 0.001

Degrees are skewed, and classes are planted in communities. A score on it is no OGB result.
"""

import argparse
import gzip
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.data import DATASETS
from dgl_gsl.data.ogb_folders import split_files
from dgl_gsl.ops.pairs import distinct, ends_of, pair_set

# Classes or tasks, and the shares of the nodes that train, validate and test.
LABELS = {
    "ogbn-arxiv": (40, (0.537, 0.176, 0.287)),
    "ogbn-products": (47, (0.08, 0.016, 0.904)),
    "ogbn-proteins": (112, (0.65, 0.16, 0.19)),
    "ogbn-papers100M": (172, (0.011, 0.001, 0.002)),
}
WITHIN_COMMUNITY = 0.8
FEWEST_NODES = 100
CHUNK = 1 << 20

rng = np.random.default_rng(0)


def draw_edges(nodes: int, count: int, community_size: int, id_of: np.ndarray) -> np.ndarray:
    def draw() -> np.ndarray:
        community = rng.integers(nodes // community_size, size=CHUNK)
        other = np.where(
            rng.random(CHUNK) < WITHIN_COMMUNITY, community, rng.permutation(community)
        )
        hubs_first = (community_size * rng.random(CHUNK) ** 3).astype(int)
        anyone = rng.integers(community_size, size=CHUNK)
        source, target = community * community_size + hubs_first, other * community_size + anyone
        return pair_set(id_of[source], id_of[target])

    keys = np.empty(0, np.int64)
    while len(keys) < count:
        keys = distinct(keys, *(draw() for _ in range(2 + (count - len(keys)) * 5 // 4 // CHUNK)))
    return ends_of(keys[rng.random(len(keys)).argpartition(count - 1)[:count]])


def noisy(centres: np.ndarray, rows: np.ndarray) -> Iterable[np.ndarray]:
    for part in chunks(len(rows), CHUNK // 8):
        means = centres[rows[part]]
        yield (means + rng.standard_normal(means.shape, np.float32)).round(2)


def write_table(path: Path, parts: Iterable[np.ndarray]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wb", compresslevel=1) as file:
        for part in parts:
            columns = part.reshape(len(part), -1).T
            table = pa.table({str(index): column for index, column in enumerate(columns)})
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def write(name: str, root: Path, scale: float) -> None:
    real, (classes, shares) = DATASETS[name], LABELS[name]
    nodes = int(real.num_nodes * scale)
    count = min(int(real.num_edges * scale), nodes**2 // 20)
    size = min(max(2_000, 16 * count // nodes), nodes // 4)
    folder = root / name.replace("-", "_")
    raw = folder / "raw"
    raw.mkdir(parents=True)  # fails rather than touch a real download
    (folder / "RELEASE_v1.txt").write_text("GENERATED data. A score on it is no OGB result.\n")

    id_of = rng.permutation(nodes)
    community, edges = id_of.argsort() // size, draw_edges(nodes, count, size, id_of)
    kinds = max(classes, community.max() + 1) if real.features_on_edges else classes
    kind = np.where(rng.random(nodes) < 0.9, community % kinds, rng.integers(kinds, size=nodes))
    centres = 0.2 * rng.standard_normal((kinds, real.width), np.float32)
    labels = (
        (rng.random((kinds, classes)) < 0.2)[kind].astype(np.int8)
        if real.features_on_edges
        else kind
    )
    features = noisy(centres, kind[edges[:, 0]] if real.features_on_edges else kind)

    parts = np.split(rng.permutation(nodes), (np.cumsum(shares) * nodes).astype(int))
    for path, ids in zip(split_files(real.split).values(), parts, strict=False):
        write_table(folder / path, [ids])
    if real.binary:
        labels = labels.astype(np.float32)
        labels[parts[-1]] = np.nan
        np.savez(raw / "node-label.npz", node_label=labels[:, None])
        sizes = {"num_nodes_list": [nodes], "num_edges_list": [count]}
        np.savez(raw / "data.npz", edge_index=edges.T, node_feat=np.vstack([*features]), **sizes)
        return
    tables = {
        "edge": (edges[part] for part in chunks(count, CHUNK)),
        "edge-feat" if real.features_on_edges else "node-feat": features,
        "node-label": [labels],
        "num-node-list": [np.array([nodes])],
        "num-edge-list": [np.array([count])],
    }
    for table, rows in tables.items():
        write_table(raw / f"{table}.csv.gz", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=LABELS)
    parser.add_argument("root", type=Path)
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the real size")
    arguments = parser.parse_args()
    if DATASETS[arguments.name].num_nodes * arguments.scale < FEWEST_NODES:
        parser.error(f"--scale must leave at least {FEWEST_NODES} nodes")
    try:
        write(arguments.name, arguments.root, arguments.scale)
    except FileExistsError as error:
        parser.error(f"{error.filename} exists, and is left as it is. Choose another root.")
