"""Records what a release promises: its run folders, its interface and its manual's examples.

With RELEASE a checkout of that release, run this from the root of today's checkout:

    OMP_NUM_THREADS=1 PYTHONPATH=RELEASE:. python -P -m tests.released.record

Never record with later code to make a test pass: users' folders do not change either.
"""

import json
import os
import re
import shutil
from contextlib import chdir, suppress
from importlib import import_module
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from torch.optim.optimizer import register_optimizer_step_pre_hook

import dgl_gsl
from dgl_gsl.data import DATASETS
from dgl_gsl.pipeline import MODELS, predict, run
from dgl_gsl.transforms import CORRUPTIONS
from tests.released import interface

HERE = Path(__file__).resolve().parent
RELEASE = Path(dgl_gsl.__file__).resolve().parents[1]


def case(data, model, corrupt=(), **settings):
    settings = {"hidden": 8, "epochs": 30, "lr": 0.03, **settings}
    arguments = {"model": model, "corrupt": corrupt, "settings": settings}
    if data.startswith("ogbg"):
        return {"data": data, "root": "data", **arguments}
    return {"data": f"data/{data}", **arguments}


FINISHED = {
    "vgcn-auto": case("arrays.npz", "vgcn"),
    "vgcn-tables": case("tables", "vgcn", network="pagerank"),
    "vgcn-separate": case("arrays.npz", "vgcn", network="separate"),
    "vgcn-gcn-corrupted": case("arrays.npz", "vgcn", ["add:0.5", "remove:0.1"], network="gcn"),
    "vgcn-mlp": case("arrays.npz", "vgcn", network="mlp"),
    "vgcn-fixed": case(
        "arrays.npz", "vgcn", network="gcn", prior="fixed", candidates=2, refresh_every=5
    ),
    "vgcn-smooth": case(
        "arrays.npz", "vgcn", network="gcn", prior="fixed", posterior="smooth", rank=4
    ),
    "vgcn-score": case("arrays.npz", "vgcn", network="gcn", gradient="score"),
    "vgcn-batches": case("arrays.npz", "vgcn", network="pagerank", batch_size=30),
    "vgcn-multilabel": case("multilabel.npz", "vgcn", network="gcn"),
    "vgcn-featureless": case("featureless.npz", "vgcn", network="pagerank"),
    "difformer-positions": case("few-labels.npz", "difformer"),
    "difformer-profiles": case("words.npz", "difformer"),
    "difformer-tables": case("tables", "difformer", heads=2),
    "difformer-advanced": case("arrays.npz", "difformer", kernel="advanced", layers=2),
    "difformer-joint": case(
        "arrays.npz", "difformer", graph_term="joint", layers=2, weight_decay=0.001
    ),
    "difformer-batches": case("arrays.npz", "difformer", batch_size=30, layers=2),
    "difformer-multilabel": case("multilabel.npz", "difformer", layers=2, weight_decay=0.001),
    "difformer-regression": case("ogbg-molesol", "difformer", layers=2),
    "gcn-tables": case("tables", "gcn"),
    "gcn-label-features": case("many-labels.npz", "gcn"),
    "gcn-molecules": case("ogbg-molhiv", "gcn", batch_size=8),
    "gat": case("arrays.npz", "gat", heads=2),
    "sage": case("arrays.npz", "sage", ["rewire:0.2"], fanout=3),
    "mlp": case("words.npz", "mlp"),
}
GROWN = ["vgcn-tables", "difformer-tables", "gcn-tables"]
INTERRUPTED = {
    "vgcn": case("arrays.npz", "vgcn", network="pagerank", checkpoint_every=5),
    "difformer": case("few-labels.npz", "difformer", layers=2, checkpoint_every=5),
}

WHOLE_MODULES = "nn", "transforms", "data", "pipeline", "report"
ERRORS = "GslError DataError SettingError DownloadError RunFolderError TrainingError"
# The manual shows their fields, but nobody is told to build one.
NOT_BUILT = {"nn:Elbo", "data:Dataset", "pipeline:ModelSettings", "pipeline:Step"}
# Their later parameters are not in the manual.
FIRST_PARAMETERS = {"pipeline:State": 1, "training:SupervisedObjective": 3}
METHODS = {
    "nn:VGCN": "loss elbo predict predict_on_mean_graph uncertainty posterior_graph sample refresh",
    "nn:DIFFormer": "forward inference embed attention",
    **{
        f"nn:{name}": "forward"
        for name in ("DIFFormerConv", "GCN", "GAT", "GraphSAGE", "MLP", "GraphPredictor")
    },
    **{
        f"transforms:{name}": "apply __call__"
        for name in ("AddEdges", "RemoveEdges", "RewireEdges", "Dice")
    },
    "transforms:Corruption": "apply choose __call__",
    "transforms:EdgeChanges": "between",
    "transforms:RepairGraph": "__call__",
    "transforms:KNNGraph": "__call__",
    "data:Dataset": "from_arrays fingerprint choose_split",
    "pipeline:ModelSettings": "build network_arguments",
    "pipeline:Pipeline": "__call__",
}
ATTRIBUTES = {
    "state": "seed dataset split changes model objective features probabilities fit chosen audit "
    "scores test_score folder result",
    "fit": "history",
    "dataset": "graph strengths node_ids reading features labels class_names splits metric "
    "ogb_name note molecules num_classes",
    "split": "train val test",
    "changes": "added removed added_pairs removed_pairs",
    "objective": "node_inputs",
    "problem": "features num_classes looped_graph for_a_step",
    "prior": "audit",
    "audit": "suspects missing fake_share observed",
    "elbo": "log_likelihood kl penalty loss",
}


def links(labels, rng):
    """Mostly within classes."""
    odds = np.where(labels[:, None] == labels, 12.0, 1.0)
    return np.argwhere(np.triu(rng.random(odds.shape) < 4.5 * odds / odds.sum(1).mean(), 1))


def write_arrays(rng):
    def save(name, **arrays):
        np.savez_compressed(f"data/{name}.npz", **arrays)

    def masks(nodes, train, val):
        part = np.digitize(np.arange(nodes), [train, train + val])
        return {f"{name}_mask": part == i for i, name in enumerate(("train", "val", "test"))}

    labels = np.arange(60) % 3
    edges = links(labels, rng)
    feat = (2 * np.eye(3, 6)[labels] + rng.normal(size=(60, 6))).astype(np.float32)
    words = rng.random((60, 36)) < np.where(np.arange(36) % 3 == labels[:, None], 0.3, 0.03)
    tasks = np.stack([labels == 0, labels != 1, feat[:, 5] > 0], 1)
    save("arrays", labels=labels, features=feat, edges=edges)
    save("few-labels", labels=labels, features=feat, edges=edges, **masks(60, 12, 18))
    save("words", labels=labels, features=words.astype(np.float32), edges=edges)
    save("multilabel", labels=tasks.astype(np.float32), features=feat, edges=edges)
    save("featureless", labels=labels, edges=edges)
    labels = np.arange(130) % 2
    save("many-labels", labels=labels, edges=links(labels, rng), **masks(130, 104, 14))


def write_tables(rng):
    place = np.arange(90)
    labels = np.where(place % 12 == 0, 2, place % 2)
    ids = np.array([f"n{i:03}" for i in place])
    regions = np.where(rng.random(90) < 0.7, labels, rng.integers(3, size=90))
    nodes = pd.DataFrame(
        {
            "id": ids,
            "label": np.where(place % 19 == 5, "", np.array(["buyer", "seller", "bot"])[labels]),
            "age": np.where(place % 11 == 3, np.nan, rng.normal(30 + 10 * labels, 5).round()),
            "spend": np.exp(rng.normal(3 + labels, 2)).round(2),
            "region": np.array(["north", "south", "east"])[regions],
        }
    )
    nodes.loc[88, "region"] = "west"  # a category that the run never sees
    pairs = links(labels, rng)
    edges = pd.DataFrame(ids[pairs], columns=["source", "target"])
    edges["weight"] = rng.integers(1, 9, len(pairs))
    is_old = (pairs.max(1) < 78) & (np.arange(len(pairs)) % 25 > 0)
    # In another order, so that old nodes can be found only by their ids.
    grown = nodes.iloc[rng.permutation(90)].drop(columns="label")
    for name, tables in {"tables": (nodes[:78], edges[is_old]), "grown": (grown, edges)}.items():
        Path("data", name).mkdir()
        for stem, table in zip(("nodes", "edges"), tables, strict=True):
            table.to_csv(f"data/{name}/{stem}.csv", index=False)


def write_molecules(stem, scale):
    """Chains of 1 to 6 atoms, whose label follows the kind of atom."""
    graphs = np.arange(60)
    sizes, kind = 1 + graphs // 2 % 6, graphs % 2
    tables = {
        "raw/edge": [[i, i + 1] for size in sizes for i in range(size - 1)],
        "raw/node-feat": np.eye(1, 9, dtype=int) * kind.repeat(sizes)[:, None],
        "raw/edge-feat": np.arange(3 * (sizes - 1).sum()).reshape(-1, 3) % 2,
        "raw/graph-label": scale * np.where(graphs % 7 == 0, 1 - kind, kind),
        "raw/num-node-list": sizes,
        "raw/num-edge-list": sizes - 1,
        "split/scaffold/train": graphs[:36],
        "split/scaffold/valid": graphs[36:48],
        "split/scaffold/test": graphs[48:],
    }
    for name, table in tables.items():
        path = Path(f"data/ogbg_mol{stem}/{name}.csv.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        undated = {"method": "gzip", "mtime": 0}
        pd.DataFrame(table).to_csv(path, header=False, index=False, compression=undated)


def interrupt(arguments, out):
    steps = count()

    def hook(*_):
        if any(Path(out).glob("checkpoint/*training*")) and next(steps) == 7:
            raise KeyboardInterrupt

    with register_optimizer_step_pre_hook(hook), suppress(KeyboardInterrupt):
        run(**arguments, out=out, progress=False)
    assert not Path(out, "result.json").exists()


def record_runs():
    Path("data").mkdir()
    rng = np.random.default_rng(0)
    write_arrays(rng)
    write_tables(rng)
    write_molecules("hiv", 1)
    write_molecules("esol", 3.0)
    for name, arguments in FINISHED.items():
        run(**arguments, out=f"finished/{name}", progress=False)
    for name in GROWN:
        predict(f"finished/{name}", "data/grown", out=f"grown/{name}.csv")
    for name, arguments in INTERRUPTED.items():
        interrupt(arguments, f"interrupted/{name}")
    for path in Path().rglob("*.json"):
        text = path.read_text(encoding="utf-8")
        path.write_text(text.replace(f"{Path.cwd()}{os.sep}", ""), encoding="utf-8")
    cases = {"finished": FINISHED, "grown": GROWN, "interrupted": INTERRUPTED}
    write_json(Path("cases.json"), cases)


def record_interface():
    names = [f"{m}:{name}" for m in WHOLE_MODULES for name in import_module(f"dgl_gsl.{m}").__all__]
    names += ["training:SupervisedObjective", "ops.pairs:encode", "ops.pairs:decode", "cli:main"]
    names += [f"{owner}.{name}" for owner, listed in METHODS.items() for name in listed.split()]
    signatures = {
        name: interface.parameters_of(value)[: FIRST_PARAMETERS.get(name)]
        for name in names
        if callable(value := interface.resolve(name)) and name not in NOT_BUILT
    }
    passed_on = interface.parameters_of(interface.resolve("structure:EdgeDistribution"))
    own = {parameter["name"] for parameter in signatures["nn:VGCN"]}
    objects = interface.returned_objects()
    snapshot = {
        "names": names,
        "errors": ERRORS.split(),
        "signatures": signatures,
        "vgcn_keywords": {
            p["name"]: p["default"] for p in passed_on if "default" in p and p["name"] not in own
        },
        "attributes": {
            owner: {
                name: interface.parameters_of(value)
                if hasattr(value := getattr(objects[owner], name), "__self__")
                else None
                for name in listed.split()
            }
            for owner, listed in ATTRIBUTES.items()
        },
        "registries": {"transforms:CORRUPTIONS": [*CORRUPTIONS], "data:DATASETS": [*DATASETS]},
        "settings": {model: interface.defaults_of(model) for model in MODELS},
        "state_dicts": {
            name: interface.shapes_of(build()) for name, build in interface.modules().items()
        },
    }
    write_json(HERE / "interface.json", snapshot)


def record_manual():
    for page in (RELEASE / "README.md", *sorted(RELEASE.glob("docs/*.md"))):
        blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        for number, block in enumerate(blocks, 1):
            path = HERE / "manual" / page.stem / f"{number:02}.py.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block, encoding="utf-8")


def write_json(path, content):
    # An innermost mapping or list to a line keeps the file short enough to read.
    text = json.dumps(content, indent=1)
    text = re.sub(r"[\[{][^\[\]{}]*[\]}]", lambda found: " ".join(found[0].split()), text)
    path.write_text(text + "\n", encoding="utf-8")


def main():
    if HERE.is_relative_to(RELEASE):
        raise SystemExit("This is today's code. Put a checkout of the release on PYTHONPATH.")
    with TemporaryDirectory() as home, TemporaryDirectory() as work, chdir(work):
        os.environ["DGL_GSL_HOME"] = home
        record_interface()
        record_manual()
        record_runs()
        shutil.rmtree(HERE / "stored", ignore_errors=True)
        shutil.copytree(work, HERE / "stored", ignore=shutil.ignore_patterns("*.lock"))
        (HERE / "stored").chmod(0o755)  # it took the mode of a private folder


if __name__ == "__main__":
    main()
