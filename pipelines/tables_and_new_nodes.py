"""Does a graph score the same from CSV files, and on nodes that training never saw?

python pipelines/tables_and_new_nodes.py cora --root data --models vgcn,difformer

The files have text ids and shuffled rows. The withheld nodes are a tenth of all, none of which
train or validate, and the last two columns score the test nodes among them.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from dgl_gsl.data import Dataset, load
from dgl_gsl.errors import exit_on_error
from dgl_gsl.pipeline import predict, run
from dgl_gsl.report.tables import markdown_table, summary

COLUMNS = ["model", "as loaded", "from CSV", "present in training", "added afterwards"]


def as_frames(data: Dataset, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    ids, parts = (
        np.array([f"node-{i}" for i in range(data.num_nodes)]),
        vars(data.choose_split(seed)),
    )
    nodes = pd.DataFrame(data.features.numpy()).assign(
        id=ids,
        label=np.take([*data.class_names, ""], data.labels),
        split=np.select([mask.numpy() for mask in parts.values()], list(parts), ""),
    )
    edges = pd.DataFrame(ids[np.column_stack(data.graph.edges())], columns=["source", "target"])
    return nodes.sample(frac=1, random_state=seed), edges.sample(frac=1, random_state=seed)


def write(folder: Path, nodes: pd.DataFrame, edges: pd.DataFrame) -> Path:
    folder.mkdir()
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges[edges.source.isin(nodes.id) & edges.target.isin(nodes.id)].to_csv(
        folder / "edges.csv", index=False
    )
    return folder


def scores(data: Dataset, model: str, seed: int, scratch: Path) -> list[float]:
    nodes, edges = as_frames(data, seed)
    withheld = nodes[nodes.split.isin(["test", ""])].head(len(nodes) // 10)
    whole, rest = (
        write(scratch / "whole", nodes, edges),
        write(scratch / "rest", nodes.drop(withheld.index), edges),
    )
    sources = {"loaded": data, "csv": whole, "before": rest}
    runs = [run(source, model, seed=seed, out=scratch / name) for name, source in sources.items()]
    truth = withheld[withheld.split == "test"].set_index("id").label
    tables = (predict(state.folder, whole).set_index("node") for state in runs[1:])
    return [
        runs[0].test_score,
        runs[1].test_score,
        *((t.prediction[truth.index] == truth).mean() for t in tables),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--root")
    parser.add_argument("--models", default="vgcn,difformer")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()

    data, rows = load(arguments.data, arguments.root), []
    for model in arguments.models.split(","):
        found = []
        for seed in range(arguments.seeds):
            with TemporaryDirectory() as scratch:
                found.append(scores(data, model, seed, Path(scratch)))
        rows.append([model, *map(summary, zip(*found, strict=True))])
    print(markdown_table(COLUMNS, rows))


if __name__ == "__main__":
    with exit_on_error():
        main()
