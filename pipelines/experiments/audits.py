"""The audit with no labels: how it ranks fakes, the share it states, rings and missing links.

A case is data, then any damage of `planting.py`, as in "photo degree:0.3" or "facebook clique".
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from dgl_gsl.auditing import audit_dataset
from dgl_gsl.data import Dataset, load
from dgl_gsl.ops.overlap import adamic_adar, shared_neighbours
from dgl_gsl.ops.pairs import Keys, contains, decode, ends_of, pairs_of, sample_free_pairs
from dgl_gsl.ops.ranking import area_under_roc
from pipelines.experiments import planting
from pipelines.experiments.planting import ACCOUNTS, Ring
from pipelines.experiments.runs import Experiment, Folders, Run, grid
from pipelines.experiments.store import Row

GRAPHS = {
    "Yeast (DIP) †": "yeast",
    "Cora, 5,000 fakes": "cora-add_5000",
    "CiteSeer, 5,000 fakes": "citeseer-add_5000",
    "Cora, Mettack": "cora-mettack-0.25",
    "PolBlogs, Mettack": "polblogs-mettack-0.25",
    "Photo, fakes by degree": "photo degree:0.3",
    "Photo, at victims": "photo victims:0.05",
    "Photo, between look-alikes": "photo alike:0.1",
    "Bitcoin OTC, uniform": "bitcoin_otc uniform:0.3",
    "Cora's words, two-sided": "cora-words across:0.2",
    "Cora, clean": "cora",
    "Facebook, clean": "facebook",
    "Actor, clean": "actor",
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
MISSING = {"Cora †": "cora", "CiteSeer": "citeseer"}
_TOP_NODES, _HITS_AT = 50, 100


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
    return row


def rings(run: Run, folders: Folders) -> Row:
    """How many accounts are among the most suspect nodes, and among those of the least overlap."""
    tables = (next(Path(run.source(folders)).glob(f"{name}.*")) for name in ("nodes", "edges"))
    nodes, edges = planting.with_ring(
        *map(pd.read_csv, tables), RINGS[run.case.split()[1]], run.seed
    )
    with TemporaryDirectory() as scratch:
        for name, table in (("nodes", nodes), ("edges", edges)):
            table.to_csv(f"{scratch}/{name}.csv", index=False)
        data = load(scratch)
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
    if name == "cora-words":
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


_RINGS = [f"{graph} {shape}" for graph in RING_GRAPHS.values() for shape in RINGS]
EXPERIMENTS = {
    "audit_fakes": Experiment(fakes, grid(GRAPHS.values(), ["audit"])),
    "audit_rings": Experiment(rings, grid(_RINGS, ["audit"])),
    "audit_missing": Experiment(missing_links, grid(MISSING.values(), ["audit"])),
}
