"""From a run to its row of scores."""

from dataclasses import replace
from itertools import accumulate

from dgl_gsl.evaluation import METRICS
from dgl_gsl.nn import diffusion_step, energy
from dgl_gsl.pipeline import Evaluate, Pipeline, State
from dgl_gsl.pipeline.problems import validation_of
from dgl_gsl.training import Fit
from dgl_gsl.transforms import EdgeChanges
from pipelines import forecast
from pipelines.experiments.runs import Folders, Run
from pipelines.experiments.store import Row

# isort: split
import dgl
import torch

LABEL_PROPAGATION = "label-propagation"
_AUDIT = ("fake_auroc", "estimated_fake_share", "true_fake_share", "missing_precision_at_100")


def accuracy(run: Run, folders: Folders) -> Row:
    state = run.load(folders)
    if run.model == LABEL_PROPAGATION:
        return _label_propagation(state)
    state = replace(state, changes=state.changes or EdgeChanges())  # so the true share is 0
    return scores_of(Pipeline(run.train(), Evaluate())(state))


def scores_of(state: State) -> Row:
    scores = state.scores
    return {
        "validation": scores["val_score"],
        "test": scores["test_score"],
        "calibration_error": scores["test"].get("calibration_error"),
        **{name: x for name, x in scores.get("audit", {}).items() if name in _AUDIT},
        "network": state.chosen.get("network"),
        "update": state.chosen.get("update"),
        "best_epoch": state.fit.best.epoch,
        "note": state.dataset.note,
    }


def mixture(run: Run, folders: Folders) -> Row:
    """`auto`, and the test score of each member that it did not drop."""
    state = Pipeline(run.train(), Evaluate())(run.load(folders))
    fit, validation = state.fit, validation_of(state.dataset, state.split)
    row = scores_of(state) | {"coverage": state.scores["test"].get("coverage")}
    for name, predictions in state.members.items():
        alone = replace(state, fit=Fit.of(predictions, validation, fit.history, fit.best))
        row[name] = Evaluate()(alone).test_score
    return row | {"evidence": state.chosen["evidence"]}


def without_features(run: Run, folders: Folders) -> Row:
    """The data's features are thrown away, so the result is real even if they are stand-ins."""
    state = run.load(folders)
    state = replace(state, dataset=replace(state.dataset, features=None, note=None))
    if run.model == LABEL_PROPAGATION:
        return _label_propagation(state)
    return scores_of(Pipeline(run.train(), Evaluate())(state))


def _label_propagation(state: State) -> Row:
    """The variant that is best on validation."""
    data, split = state.dataset, state.split
    known = torch.nn.functional.one_hot(data.labels.clamp(min=0)).float() * split.train[:, None]

    def score(reach: torch.Tensor, mask: torch.Tensor) -> float:
        shares = torch.nn.functional.normalize(reach[mask], p=1)
        return METRICS[data.metric](shares, data.labels[mask])

    variants = (
        dgl.nn.LabelPropagation(50, alpha, reset=reset)(data.graph, known, split.train)
        for alpha in (0.5, 0.9, 0.99)
        for reset in (False, True)
    )
    best = max(variants, key=lambda reach: score(reach, split.val))
    return {"validation": score(best, split.val), "test": score(best, split.test)}


def energies(run: Run, folders: Folders) -> Row:
    """Per pair of nodes, after each trained layer and each unlearned step from the same start."""
    state = Pipeline(run.train(), Evaluate())(run.load(folders))
    model, depths = state.model, range(len(state.model.layers) + 1)
    graph, positions = state.objective.graph, state.objective.node_inputs.get("positions")
    with torch.no_grad():
        trained = [model.embed(graph, state.features, positions=positions, depth=k) for k in depths]
        unlearned = accumulate(depths[1:], lambda z, _: diffusion_step(z), initial=trained[0])
        return scores_of(state) | {
            name: [float(energy(z)) / len(z) ** 2 for z in states]
            for name, states in (("trained", trained), ("unlearned", unlearned))
        }


def forecasting(run: Run, folders: Folders) -> Row:
    parts = forecast.read(folders.temporal / f"{run.case}.json")
    validation, test = forecast.errors(parts, run.model, run.seed)
    return {"validation": validation, "test": test}
