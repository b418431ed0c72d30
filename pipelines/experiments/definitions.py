"""Which runs each experiment has. `runs.py` says how a case and a model are written."""

from pathlib import Path

from pipelines.experiments import attacks, audits, costs, measures, store
from pipelines.experiments.plain_trees import plain_trees
from pipelines.experiments.runs import Experiment, Run, grid
from pipelines.experiments.wrong_labels import with_wrong_labels

REAL_TABLES = {
    "Flights (macro F1)": "flights",
    "Facebook pages": "facebook",
    "Abstracts †": "abstracts",
    "Bitcoin OTC": "bitcoin_otc",
    "Tolokers † (ROC-AUC)": "tolokers",
}
NUMBERS = {"Flights' latitude (RMSE)": "flights-latitude"}
MANY_LABELS = {
    "Photo": "photo-many",
    "Computers": "computers-many",
    "Tolokers † (ROC-AUC)": "tolokers",
    "Minesweeper (ROC-AUC)": "minesweeper",
}

ATTACKED = {
    "Cora, clean †": "cora-mettack-0",
    "Cora, Mettack": "cora-mettack-0.25",
    "Cora, plausible": "cora-plausible-0.1",
    "Cora, targeted †": "cora-targeted-5",
    "CiteSeer, Mettack": "citeseer-mettack-0.25",
    "CiteSeer, plausible †": "citeseer-plausible-0.1",
    "CiteSeer, targeted": "citeseer-targeted-5",
}
PUBLIC_SPLIT = {
    "Cora, public split": "cora",
    "Cora, 5,000 fakes": "cora-add_5000",
    "Cora, no graph": "cora-nograph",
    "CiteSeer, public split": "citeseer",
    "CiteSeer, 5,000 fakes": "citeseer-add_5000",
    "CiteSeer, no graph": "citeseer-nograph",
}
DAMAGED = ATTACKED | PUBLIC_SPLIT
RIVALS = {"GCN": "gcn", "GCN-Jaccard": attacks.JACCARD}
OWN_ATTACK = {"Before": "cora-mettack-0+victims", "Linked to groups": "cora-mettack-0+groups"}
DEFENCES = {"VGCN": "vgcn", "GCN": "gcn", "MLP, which reads no link": "mlp"}

RECIPES = {  # each title has its case and its recipe
    "Cora": ("cora", "cora"),
    "CiteSeer": ("citeseer", "citeseer"),
    "Actor †": ("actor", "actor"),
    "Chameleon, filtered": ("chameleon_filtered", "chameleon"),
    "Squirrel, filtered": ("squirrel_filtered", "squirrel"),
}

_PRIOR_ALONE = "vgcn network=pagerank learn_posterior=false"
_RESIDUAL = "difformer update=residual"
PARTS = [  # the part, the data, its case, and the model without the part and with it
    (
        "The fitted prior",
        "Cora, 5,000 fakes",
        "cora-add_5000",
        f"{_PRIOR_ALONE} prior=fixed candidates=0",
        _PRIOR_ALONE,
    ),
    (
        "Training the posterior",
        "Cora, 5,000 fakes",
        "cora-add_5000",
        _PRIOR_ALONE,
        "vgcn network=pagerank",
    ),
    (
        "Training the posterior",
        "Minesweeper, `add:1`",
        "minesweeper add:1",
        "vgcn network=residual learn_posterior=false",
        "vgcn network=residual",
    ),
    (
        "Attention",
        "CiteSeer, no graph",
        "citeseer",
        "difformer update=none use_graph=false kernel=none",
        "difformer update=none use_graph=false",
    ),
    ("Attention", "Photo", "photo-many", f"{_RESIDUAL} kernel=none", _RESIDUAL),
    ("Labels as input", "Minesweeper", "minesweeper", f"{_RESIDUAL} known_labels=false", _RESIDUAL),
    (
        "The reference VGCN, over its GCN",
        "Cora, `add:1`",
        "cora add:1",
        "gcn-reference",
        "vgcn-reference prior_observed=0.75 epochs=500",
    ),
]

WRONG_LABELS = {
    "30% at random": "cora-uniform-0.3",
    "30% to the next class": "cora-pair-0.3",
    "Model-labelled": "cora-llm",
}
AGAINST_WRONG_LABELS = {"`auto`": "auto", "`vgcn`, `wrong_labels=keep`": "vgcn wrong_labels=keep"}

FEATURELESS = {"DIFFormer": "difformer batch_size=10000 epochs=12", "`labelprop`": "labelprop"}
MOLECULES = {"DIFFormer": "ogbg-mol", "GCN": "ogbg-mol-gcn"}
MOLECULE_CASES = {
    "molbace (ROC-AUC)": "ogbg-molbace",
    "molbbbp (ROC-AUC)": "ogbg-molbbbp",
    "molesol (RMSE)": "ogbg-molesol",
    "molfreesolv (RMSE)": "ogbg-molfreesolv",
}
FULL_SIZE = {"DIFFormer": "difformer epochs=1", "VGCN": "vgcn epochs=1"}


def _of_auto(cases: dict[str, str]) -> Experiment:
    return Experiment(measures.mixture, grid(cases.values(), ["auto"]))


EXPERIMENTS = {
    "real_tables": _of_auto(REAL_TABLES | NUMBERS),
    "plain_trees": Experiment(plain_trees, grid(REAL_TABLES.values(), ["lightgbm"])),
    "many_labels": _of_auto(MANY_LABELS),
    "damaged": _of_auto(DAMAGED),
    "rivals": Experiment(
        attacks.defended,
        grid(DAMAGED.values(), ["gcn"]) + grid(ATTACKED.values(), [attacks.JACCARD]),
    ),
    "own_attack": Experiment(attacks.defended, grid(OWN_ATTACK.values(), DEFENCES.values())),
    "recipes": Experiment(
        measures.score, [run for case, x in RECIPES.values() for run in grid([case], [x])]
    ),
    "parts": Experiment(
        measures.score,
        list(dict.fromkeys(run for _, _, case, *pair in PARTS for run in grid([case], pair))),
    ),
    "wrong_labels": Experiment(
        with_wrong_labels, grid(WRONG_LABELS.values(), AGAINST_WRONG_LABELS.values())
    ),
    "without_features": Experiment(
        measures.without_features, grid(["ogbn-arxiv"], FEATURELESS.values())
    ),
    "molecules": Experiment(measures.score, grid(MOLECULE_CASES.values(), MOLECULES.values())),
    "full_size": Experiment(
        costs.whole_command, grid(["ogbn-products add:0.1"], FULL_SIZE.values(), seeds=1)
    ),
    **audits.EXPERIMENTS,
}


def files_of(name: str, results: Path) -> list[Path]:
    """Experiments that measure alike share their runs: the first to make one stores it."""
    measure = EXPERIMENTS[name].measure
    alike = (other for other, experiment in EXPERIMENTS.items() if experiment.measure is measure)
    return [path for other in alike if (path := results / f"{other}.csv").exists()]


def stored(name: str, results: Path) -> dict[Run, store.Row]:
    return {Run.of(row): row for path in files_of(name, results) for row in store.read(path)}
