"""The defaults of a residual network, which DIFFormer and VGCN share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dgl_gsl.training import Problem

FEW_LABELS, PLENTY_OF_LABELS = 1_000, 10_000
_WIDE_INPUT, _HIDDEN = 256, 64
_FEWEST_EPOCHS, _EPOCHS_IF_EASY, _MOST_EPOCHS = 60, 90, 300
_WORK_FOR_THE_MOST_EPOCHS = 25_000  # in nodes
_VALIDATIONS = 12  # the fewest in a training, if it has so many epochs
_FEWEST_LAYERS, _MOST_LAYERS = 4, 8


def residual_shape(nodes: int, pairs: int) -> dict[str, int]:
    """A sparse graph needs more steps to spread over: 14 / ln(mean degree), from 4 to 8."""
    from dgl_gsl.ops.propagation import steps_to_spread

    layers = max(steps_to_spread(nodes, pairs, _MOST_LAYERS), _FEWEST_LAYERS) if pairs else 2
    return {"hidden": _HIDDEN, "layers": layers}


def residual_defaults(
    problem: Problem, hidden: int | None, epochs: int | None, pairs_a_node: int
) -> dict[str, Any]:
    """Muon on a one-cycle schedule, or Adam for molecules, with none of the aids for few labels.

    `hidden` and `epochs` are the user's, if any. `pairs_a_node` pairs cost as much as a node.
    Inputs that are wide, or that hold all the evidence, get at most 90 epochs.
    """
    from dgl_gsl.tasks import Categorical

    is_of_classes = isinstance(problem.task, Categorical)
    values: dict[str, Any] = {"schedule": "one-cycle"}
    if problem.molecules is not None:
        # Dropout shifts the scale of the outputs, which matters to a number and not to a class.
        values |= {"dropout": 0.5 if is_of_classes else 0.1, "weight_decay": 0.0}
        return values | {"hidden": 64, "layers": 4, "lr": 0.003, "epochs": 60}
    own = problem.features if problem.evidence is None else problem.evidence.columns.inputs
    nodes, features = own.shape
    pairs = problem.with_likely_pairs().graph.num_edges() // 2
    values |= residual_shape(nodes, pairs) | {"epochs": _epochs_for(nodes + pairs / pairs_a_node)}
    values |= {"optimizer": "muon", "dropout": 0.3 if is_of_classes else 0.1, "weight_decay": 1e-4}
    values["lr"] = 0.02 * min(_HIDDEN / (hidden or _HIDDEN), 1)  # it moves wider states further
    has_gathered = problem.label_free is not None  # the evidence has, from afar
    if has_gathered:
        values["layers"] = min(values["layers"], _FEWEST_LAYERS)
    if has_gathered or features >= _WIDE_INPUT:  # the labels are soon learned by heart
        values["epochs"] = min(values["epochs"], _EPOCHS_IF_EASY)
    values["validate_every"] = min(max((epochs or values["epochs"]) // _VALIDATIONS, 1), 5)
    if problem.has_words:  # beside words, labels as input cost more than they earn
        return values | {"input_dropout": 0.3, "known_labels": False}
    # With folds, the features hold the labels already.
    takes_labels = pairs > 0 and not problem.folds
    input_dropout = 0.05 if is_of_classes and not has_gathered else 0.0
    return values | {"input_dropout": input_dropout, "known_labels": takes_labels}


def _epochs_for(work: float) -> int:
    """300 (25,000 / work)^⅔, from 60 to 300.

    The last epochs earn little, so a graph on which they are dear gets fewer. It may still gain a
    little from more.
    """
    epochs = 10 * round(_MOST_EPOCHS * (_WORK_FOR_THE_MOST_EPOCHS / work) ** (2 / 3) / 10)
    return min(max(epochs, _FEWEST_EPOCHS), _MOST_EPOCHS)
