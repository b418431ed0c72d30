"""The audit with no labels: how it ranks fakes, the share it states, rings, missing links, cost.

A case is data, then any damage of `planting.py`, as in "photo degree:0.3" or "facebook clique".
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import networkx as nx
import numpy as np
import pandas as pd
import torch

from dgl_gsl.auditing import audit_dataset
from dgl_gsl.data import Dataset, load
from dgl_gsl.ops.overlap import adamic_adar, shared_neighbours
from dgl_gsl.ops.pairs import Keys, contains, decode, ends_of, pairs_of, sample_free_pairs
from dgl_gsl.ops.ranking import area_under_roc
from dgl_gsl.pipeline.result import peak_memory_mb
from dgl_gsl.repair import fit_prior
from pipelines.experiments import planting
from pipelines.experiments.new_nodes import write
from pipelines.experiments.planting import ACCOUNTS, Ring
from pipelines.experiments.runs import Experiment, Folders, Run, grid
from pipelines.experiments.store import Row

RANKED = {
    "Yeast (DIP), as measured": "yeast",
    "Cora, 5,000 fakes": "cora-add_5000",
    "CiteSeer, 5,000 fakes": "citeseer-add_5000",
    "Cora, Mettack 25%": "cora-mettack-0.25",
    "PolBlogs, Mettack 25%": "polblogs-mettack-0.25",
    "Photo, fakes by degree": "photo degree:0.3",
    "Photo, fakes at victims": "photo victims:0.05",
    "Photo, fakes between look-alikes": "photo alike:0.1",
    "Flights, fakes by degree": "flights degree:0.3",
    "Abstracts, uniform fakes": "abstracts uniform:0.3",
    "Bitcoin OTC, uniform fakes": "bitcoin_otc uniform:0.3",
    "Cora's papers and words, two-sided": "cora-words across:0.2",
}
WITH_MEANINGLESS = {
    "Cora": "cora",
    "Cora, 2,000 fakes": "cora-add_2000",
    "Cora, 5,000 fakes": "cora-add_5000",
    "CiteSeer, 2,000 fakes": "citeseer-add_2000",
    "CiteSeer, 5,000 fakes": "citeseer-add_5000",
}
CLEAN = {
    "Actor": "actor",
    "Facebook": "facebook",
    "Flights": "flights",
    "Barabási–Albert": "barabasi-albert",
    "Bitcoin OTC": "bitcoin_otc",
    "Squirrel": "squirrel_filtered",
    "Minesweeper": "minesweeper",
}
# The first four shaped the design. The next five led to one change. The last two were held back.
RINGS = {
    "clique": Ring(among=1.0),
    "sparse": Ring(among=0.25, cover=5, popular=50),
    "targets": Ring(targets=5, cover=5, popular=20),
    "some-targets": Ring(targets=10, to_targets=0.6, popular=0),
    "both": Ring(among=0.3, targets=4, cover=2, popular=200),
    "same-cover": Ring(among=0.8, popular=3),
    "heavy-cover": Ring(among=0.5, cover=20, popular=200),
    "few-targets": Ring(targets=3, cover=8, popular=0),
    "one-cover": Ring(among=0.5, cover=1),
    "many-targets": Ring(targets=15, to_targets=0.4, cover=4, popular=30),
    "loose": Ring(among=0.2, targets=2, cover=6, popular=0),
}
RING_GRAPHS = {"Facebook": "facebook", "Bitcoin OTC": "bitcoin_otc"}
MISSING = {"Cora": "cora", "CiteSeer": "citeseer"}
COSTS = {"`audit_dataset`": "audit", "The prior's fit, without its audit": "prior"}
_TOP_LINKS, _TOP_NODES, _HITS_AT = 100, 50, 100


def fakes(run: Run, folders: Folders) -> Row:
    data, is_real, is_scored = _with_truth(run, folders)
    audit = audit_dataset(data, seed=run.seed)
    least, most = audit.fake_share_interval or (None, None)
    row: Row = {"share": audit.fake_share, "least": least, "most": most}
    row |= {"withheld": audit.withheld, "true_share": float(1 - is_real[is_scored].mean())}
    if not is_real.all():
        real = audit.real_probability[audit.observed].numpy()
        for name, scores in {"audit": real, **_rivals(data, pairs_of(data.graph))}.items():
            row[name] = area_under_roc(scores[is_scored], is_real[is_scored])
    if run.case in WITH_MEANINGLESS.values():
        again = audit_dataset(planting.with_meaningless_columns(data, run.seed), seed=run.seed)
        tops = (x.keys[x.top(True, _TOP_LINKS)] for x in (audit, again))
        row["suspects_kept"] = len(np.intersect1d(*tops))
        if audit.fake_share is not None and again.fake_share is not None:
            row["share_moved"] = abs(again.fake_share - audit.fake_share)
    return row


def rings(run: Run, folders: Folders) -> Row:
    """How many accounts are among the most suspect nodes, and among those of the least overlap."""
    tables = (next(Path(run.source(folders)).glob(f"{name}.*")) for name in ("nodes", "edges"))
    nodes, edges = planting.with_ring(
        *map(pd.read_csv, tables), RINGS[run.case.split()[1]], run.seed
    )
    with TemporaryDirectory() as scratch:
        data = load(write(Path(scratch, "data"), nodes, edges))
    is_planted = np.isin(data.node_ids.to_pylist(), nodes.id.tail(ACCOUNTS).astype(str))
    keys = pairs_of(data.graph)
    overlap = np.bincount(np.concatenate(decode(keys)), np.tile(_rivals(data, keys)["jaccard"], 2))
    scores = {
        "audit": audit_dataset(data, seed=run.seed).node_suspicion.numpy(),
        "jaccard": -overlap / np.maximum(data.graph.in_degrees().numpy(), 1),
    }
    return {
        name: int(is_planted[np.argsort(-x, kind="stable")[:_TOP_NODES]].sum())
        for name, x in scores.items()
    }


def missing_links(run: Run, folders: Folders) -> Row:
    """Of the links, 85% are shown and 10% tested, against as many random pairs. 5% stay unused."""
    data, rng = run.load(folders).dataset, np.random.default_rng(run.seed)
    keys = pairs_of(data.graph)
    count = len(keys) // 10
    tested, _, shown = np.split(rng.permutation(keys), [count, count + len(keys) // 20])
    asked = np.append(tested, sample_free_pairs(data.num_nodes, keys, count, rng))
    data = Dataset.from_arrays(features=data.features, edges=ends_of(np.sort(shown)))
    audit = audit_dataset(data, seed=run.seed, pairs=ends_of(asked))
    scores = {"audit": audit.real_probability.numpy()[audit.places_of(ends_of(asked))]}
    return {
        name: float((x[:count] > np.sort(x[count:])[-_HITS_AT]).mean())
        for name, x in (scores | _rivals(data, asked)).items()
    }


def cost(run: Run, folders: Folders) -> Row:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(_cost, run, folders).result()


def _cost(run: Run, folders: Folders) -> Row:
    state = run.load(folders)
    data, split, started = state.dataset, state.split, process_time()
    if run.model == "audit":
        audit_dataset(data)
    else:
        fit_prior(data.graph, data.features, data.labels, split.train, split.val, context=None)
    return {"cpu_seconds": process_time() - started, "gigabytes": peak_memory_mb() * 2**20 / 1e9}


def _rivals(data: Dataset, keys: Keys) -> dict[str, np.ndarray]:
    """Jaccard's overlap is smoothed: (shared + 2) / (dᵤ + dᵥ − shared)."""
    linked, degree = pairs_of(data.graph), data.graph.in_degrees().numpy()
    shared = shared_neighbours(linked, data.num_nodes, keys).numpy()
    either = np.maximum(degree[ends_of(keys)].sum(axis=1) - shared, 1)
    weighted = adamic_adar(linked, torch.ones(len(linked)), data.num_nodes, keys).numpy()
    return {"jaccard": (shared + 2) / either, "adamic_adar": weighted}


def _with_truth(run: Run, folders: Folders) -> tuple[Dataset, np.ndarray, np.ndarray]:
    """The data; and for each of its pairs, whether it is real, and whether that is known."""
    name, *damage = run.case.split()
    if name == "yeast":
        return _yeast(folders.cases / name)
    added = np.empty(0, np.int64)
    if name == "barabasi-albert":
        data = Dataset.from_arrays(edges=list(nx.barabasi_albert_graph(5_000, 4, run.seed).edges))
    elif name == "cora-words":
        words = load("cora", folders.root).features
        data = Dataset.from_arrays(edges=words.nonzero() + torch.tensor([0, len(words)]))
    else:
        state = run._replace(case=name).load(folders)
        data, added = state.dataset, added if state.changes is None else state.changes.added
    real = np.setdiff1d(pairs_of(data.graph), added)
    for kind, rate in (spec.split(":") for spec in damage):
        data = planting.with_fakes(data, kind, float(rate), run.seed)
    is_real = contains(real, pairs_of(data.graph))
    return data, is_real, np.ones_like(is_real)


def _yeast(folder: Path) -> tuple[Dataset, np.ndarray, np.ndarray]:
    """A link is scored if both ends are in some complex, and counts as real if they share one."""
    data = load(folder / "dip.csv.gz")
    complexes = pd.read_csv(folder / "complexes.csv.gz").groupby("protein").complex.agg(set)
    of_node = [complexes.get(name, set()) for name in data.node_ids.to_pylist()]
    ends = [(of_node[a], of_node[b]) for a, b in ends_of(pairs_of(data.graph))]
    return data, *np.array([(bool(a & b), bool(a and b)) for a, b in ends]).T


_FAKES = dict.fromkeys([*RANKED.values(), *WITH_MEANINGLESS.values(), *CLEAN.values()])
_RINGS = [f"{graph} {shape}" for graph in RING_GRAPHS.values() for shape in RINGS]
EXPERIMENTS = {
    "audit_fakes": Experiment(fakes, grid(_FAKES, ["audit"], 3)),
    "audit_rings": Experiment(rings, grid(_RINGS, ["audit"], 3)),
    "audit_missing": Experiment(missing_links, grid(MISSING.values(), ["audit"], 3)),
    "audit_cost": Experiment(cost, grid(["ogbn-arxiv"], COSTS.values(), 1)),
}
