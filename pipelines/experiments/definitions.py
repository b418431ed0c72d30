"""Which runs each experiment has. `runs.py` says how a case and a model are written."""

from pathlib import Path

from pipelines import forecast
from pipelines.experiments import attacks, audits, costs, measures, store
from pipelines.experiments.command_line import QUARTER_BATCHES, TWO_WORKERS, on_a_machine
from pipelines.experiments.new_nodes import from_tables
from pipelines.experiments.runs import Experiment, Run, grid
from pipelines.experiments.wrong_labels import with_wrong_labels

ATTENTION = {
    "With the graph: no attention": "difformer kernel=none",
    "With the graph: simple kernel": "difformer",
    "With the graph: advanced kernel": "difformer kernel=advanced",
    "With the graph: simple kernel, learned queries and keys": "difformer positions=0",
    "No graph: no attention": "difformer kernel=none use_graph=false",
    "No graph: no attention, one layer": "difformer kernel=none use_graph=false layers=1 tau=0.1",
    "No graph: simple kernel": "difformer use_graph=false",
    "No graph: advanced kernel": "difformer kernel=advanced use_graph=false",
    "No graph: simple kernel, learned queries and keys": "difformer use_graph=false positions=0",
}
ATTENTION_CASES = {"Cora": "cora", "CiteSeer": "citeseer", "Digits": "digits"}
UNDER_DAMAGE = {"No attention": "difformer kernel=none", "Simple kernel": "difformer"}
UNDER_DAMAGE_CASES = {"Cora, `add:1`": "cora add:1", "CiteSeer, `add:1`": "citeseer add:1"}
ENERGY = {"With the graph": "difformer", "With no graph": "difformer use_graph=false"}

RECIPES = [  # the graph's name, its case, and the recipe
    ("Cora", "cora", "cora"),
    ("Cora", "cora", "cora-difformer"),
    ("CiteSeer", "citeseer", "citeseer"),
    ("Actor", "actor", "actor"),
    ("Chameleon, filtered", "chameleon_filtered", "chameleon"),
    ("Squirrel, filtered", "squirrel_filtered", "squirrel"),
    ("Actor", "actor", "actor profiles=false"),
    ("Chameleon, filtered", "chameleon_filtered", "chameleon profiles=false"),
    ("Squirrel, filtered", "squirrel_filtered", "squirrel profiles=false"),
]

REFERENCE_PRIORS = [f"vgcn-reference prior_observed={x} epochs=500" for x in (0.25, 0.5, 0.75)]
REFERENCE = ["gcn-reference", "vgcn-reference prior_observed=0.75", "vgcn-authors"]
REFERENCE_CASES = {"Cora": "cora", "Cora, `add:1`": "cora add:1"}

CITATIONS = {"Cora": "cora", "CiteSeer": "citeseer"}
FACTORS = (0, 0.25, 0.5, 1, 2)
CORRUPTION = {
    "VGCN": "vgcn",
    "DIFFormer": "difformer",
    "GCN": "gcn",
    "GAT": "gat",
    "GraphSAGE": "sage",
}

CORA = {
    "GCN": "gcn",
    "GAT": "gat",
    "GraphSAGE": "sage",
    "DIFFormer": "difformer",
    "DIFFormer, 8 layers": "difformer layers=8",
    "DIFFormer, 16 layers": "difformer layers=16",
}

_DAMAGE = {
    "none": "",
    "add 5,000": "-add_5000",
    "remove 2,000": "-remove_2000",
    "Mettack": "-mettack-0.25",
    "no graph": "-nograph",
}
BAD_GRAPHS = {
    **{(g, d): case + ending for g, case in CITATIONS.items() for d, ending in _DAMAGE.items()},
    ("Photo", "none"): "photo",
    ("Photo", "add:1.0"): "photo add:1",
}

LEFT_ALONE = {
    "VGCN": "vgcn",
    "DIFFormer": "difformer",
    "GCN": "gcn",
    "GraphSAGE": "sage",
    "MLP": "mlp",
}
LEFT_ALONE_CASES = {
    "Actor": "actor",
    "Chameleon, filtered": "chameleon_filtered",
    "Squirrel, filtered": "squirrel_filtered",
    "Minesweeper (ROC-AUC)": "minesweeper",
    "PolBlogs (no features)": "polblogs-mettack-0",
}

STAGES = {
    "`network`: `pagerank` with its penalty, on the observed graph": (
        "vgcn network=pagerank prior=fixed candidates=0 learn_posterior=false"
    ),
    "`prior`: the fitted prior": "vgcn network=pagerank learn_posterior=false",
    "`posterior`: the posterior is trained too": "vgcn network=pagerank",
}
STAGE_CASES = {"Cora": "cora", "Cora, add 5,000": "cora-add_5000"}

MANY_LABELS_CASES = {
    "Photo": "photo-many",
    "Computers": "computers-many",
    "Tolokers (ROC-AUC)": "tolokers",
    "Minesweeper (ROC-AUC)": "minesweeper",
}
NO_LABELS = "difformer update=residual known_labels=false"
MANY_LABELS = {
    "DIFFormer": "difformer",
    "VGCN": "vgcn",
    "DIFFormer, no attention": "difformer update=residual kernel=none",
    "DIFFormer, no labels as input": NO_LABELS,
    "Label propagation": measures.LABEL_PROPAGATION,
}
MANY_LABELS_RECIPES = {case: case.removesuffix("-many") for case in MANY_LABELS_CASES.values()}
FROZEN, TRAINED = "vgcn network=residual learn_posterior=false", "vgcn network=residual"
POSTERIOR = {title: (case, TRAINED) for title, case in MANY_LABELS_CASES.items()} | {
    "Photo, `add:1`": ("photo-many add:1", TRAINED),
    "Computers, `add:1`": ("computers-many add:1", TRAINED),
    "Tolokers, `add:1`": ("tolokers add:1", TRAINED),
    "Minesweeper, `add:1`": ("minesweeper add:1", TRAINED),
}

REAL_TABLES = {
    "Flights (macro F1)": "flights",
    "Facebook pages": "facebook",
    "Abstracts": "abstracts",
    "Bitcoin OTC": "bitcoin_otc",
    "Tolokers (ROC-AUC)": "tolokers",
    "Flights' latitude (RMSE)": "flights-latitude",
}
MIXED_BENCHMARKS = {
    "Cora": "cora",
    "CiteSeer": "citeseer",
    "Cora, add 5,000": "cora-add_5000",
    "Cora, Mettack": "cora-mettack-0.25",
    "CiteSeer, Mettack": "citeseer-mettack-0.25",
    "Cora, no graph": "cora-nograph",
    "Chameleon, filtered": "chameleon_filtered",
    "Squirrel, filtered": "squirrel_filtered",
    "PolBlogs (no features)": "polblogs-mettack-0",
    "Actor": "actor",
    "Minesweeper (ROC-AUC)": "minesweeper",
    "Photo": "photo",
    "Photo, many labels": "photo-many",
    "Computers, many labels": "computers-many",
}

ATTACKS = {
    "Cora, clean": "cora-mettack-0",
    "Cora, Mettack": "cora-mettack-0.25",
    "Cora, plausible": "cora-plausible-0.1",
    "Cora, targeted": "cora-targeted-5",
    "CiteSeer, plausible": "citeseer-plausible-0.1",
    "CiteSeer, targeted": "citeseer-targeted-5",
}
RIVALS = {"GCN": "gcn", "GCN-Jaccard": attacks.JACCARD}
OWN_ATTACK = {"Before": "cora-mettack-0+victims", "Linked to groups": "cora-mettack-0+groups"}
DEFENCES = {"VGCN": "vgcn", **RIVALS, "MLP, which reads no link": "mlp"}

OURS = {"VGCN": "vgcn", "DIFFormer": "difformer"}
WRONG_LABELS = {
    "`auto`": "auto",
    "`vgcn`": "vgcn",
    "`vgcn`, `wrong_labels=keep`": "vgcn wrong_labels=keep",
}
WRONG_LABELS_CASES = {
    "30% at random": "cora-uniform-0.3",
    "30% to the next class": "cora-pair-0.3",
    "Model-labelled": "cora-llm",
}
FORECAST_CASES = {"England COVID": "england_covid", "Chickenpox": "chickenpox"}

FEATURELESS = {
    "Label propagation, seeds 0 to 2": measures.LABEL_PROPAGATION,
    "DIFFormer, seeds 0 to 2": "difformer batch_size=10000 epochs=12",
    "DIFFormer at its defaults, on the whole graph": "difformer",
    "VGCN, seed 0": "vgcn batch_size=10000 epochs=12",
}
FEATURELESS_CASES = {"As given": "ogbn-arxiv", "`add:1.0`": "ogbn-arxiv add:1"}
MOLECULES = {"DIFFormer": "ogbg-mol", "GCN": "ogbg-mol-gcn"}
MOLECULE_CASES = {
    "molbace (ROC-AUC)": "ogbg-molbace",
    "molbbbp (ROC-AUC)": "ogbg-molbbbp",
    "molesol (RMSE)": "ogbg-molesol",
    "molfreesolv (RMSE)": "ogbg-molfreesolv",
}
BATCHES = [
    "difformer epochs=150",
    "difformer batch_size=20000 epochs=20",
    "difformer batch_size=20000 epochs=70",
    "vgcn network=separate epochs=120",
    "vgcn network=separate batch_size=20000 epochs=20",
    "vgcn network=separate batch_size=20000 epochs=60",
]
MACHINES = {"Whole graph": "", "Batches of a quarter": QUARTER_BATCHES, "Two workers": TWO_WORKERS}
MACHINE_CASES = {
    "Cora": "cora",
    "CiteSeer, add 2,000": "citeseer-add_2000-2",
    "Photo": "photo",
    "Minesweeper (ROC-AUC)": "minesweeper",
}
FULL_SIZE = {"DIFFormer": "difformer epochs=1", "VGCN": "vgcn epochs=1"}
FULL_SIZE_CASES = {
    "Products: 2.4M nodes, 62M pairs": "ogbn-products add:0.1",
    "Proteins: 133k nodes, 40M pairs, 112 tasks": "ogbn-proteins add:0.1",
}


def corrupted(case: str, factor: float) -> str:
    return f"{case} add:{factor}" if factor else case


def _is_cheap_and_graphless(model: str) -> bool:
    return "use_graph=false" in model and "advanced" not in model


def _accuracy(runs: list[Run]) -> Experiment:
    return Experiment(measures.accuracy, runs)


_SWEEP = [corrupted(case, factor) for case in CITATIONS.values() for factor in FACTORS]
_MANY_LABELS = grid(MANY_LABELS_CASES.values(), MANY_LABELS.values(), 3)
_ATTENTION = grid(ATTENTION_CASES.values(), ATTENTION.values(), 10)
_FEATURELESS = grid(FEATURELESS_CASES.values(), FEATURELESS.values(), 3)

EXPERIMENTS = {
    "corruption": _accuracy(grid(_SWEEP, CORRUPTION.values(), 3)),
    "reference": _accuracy(
        grid(REFERENCE_CASES.values(), REFERENCE, 3) + grid(["cora"], REFERENCE_PRIORS, 3)
    ),
    "recipes": _accuracy([run for _, case, x in RECIPES for run in grid([case], [x], 10)]),
    "cora": _accuracy(grid(["cora"], CORA.values(), 5)),
    "bad_graphs": _accuracy(grid(BAD_GRAPHS.values(), ["vgcn"], 5)),
    "left_alone": _accuracy(grid(LEFT_ALONE_CASES.values(), LEFT_ALONE.values(), 5)),
    "ablation": _accuracy(grid(STAGE_CASES.values(), STAGES.values(), 3)),
    "many_labels": _accuracy(  # with words, the default takes no labels either
        [run for run in _MANY_LABELS if run.model != NO_LABELS or "many" not in run.case]
        + [run for case, x in MANY_LABELS_RECIPES.items() for run in grid([case], [x], 3)]
    ),
    "posterior": _accuracy(
        [run for case, x in POSTERIOR.values() for run in grid([case], [FROZEN, x], 3)]
    ),
    "attention": _accuracy(
        [run for run in _ATTENTION if run.seed < 5 or _is_cheap_and_graphless(run.model)]
    ),
    "under_damage": _accuracy(grid(UNDER_DAMAGE_CASES.values(), UNDER_DAMAGE.values(), 3)),
    "real_tables": Experiment(measures.mixture, grid(REAL_TABLES.values(), ["auto"], 3)),
    "mixture": Experiment(measures.mixture, grid(MIXED_BENCHMARKS.values(), ["auto"], 3)),
    "wrong_labels": Experiment(
        with_wrong_labels, grid(WRONG_LABELS_CASES.values(), WRONG_LABELS.values(), 3)
    ),
    "attacks": Experiment(measures.mixture, grid(ATTACKS.values(), ["auto"], 3)),
    "attack_rivals": Experiment(attacks.defended, grid(ATTACKS.values(), RIVALS.values(), 3)),
    "own_attack": Experiment(attacks.defended, grid(OWN_ATTACK.values(), DEFENCES.values(), 3)),
    "energy": Experiment(measures.energies, grid(["cora"], ENERGY.values(), 3)),
    "new_nodes": Experiment(from_tables, grid(["cora"], OURS.values(), 5)),
    "forecast": Experiment(
        measures.forecasting, grid(FORECAST_CASES.values(), forecast.MODELS, forecast.SEEDS)
    ),
    "without_features": Experiment(
        measures.without_features,
        [run for run in _FEATURELESS if run.seed == 0 or not run.model.startswith("vgcn")],
    ),
    "molecules": _accuracy(grid(MOLECULE_CASES.values(), MOLECULES.values(), 3)),
    "batches": Experiment(costs.whole_command, grid(["ogbn-arxiv"], BATCHES, 1)),
    "machines": Experiment(
        on_a_machine,
        grid(
            MACHINE_CASES.values(), [x + how for x in OURS.values() for how in MACHINES.values()], 3
        ),
    ),
    "prior_cost": Experiment(costs.prior_cost, grid(["ogbn-arxiv add:1"], ["vgcn"], 1)),
    "full_size": Experiment(
        costs.whole_command, grid(FULL_SIZE_CASES.values(), FULL_SIZE.values(), 1)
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
