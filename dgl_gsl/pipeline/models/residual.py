"""The defaults of a residual network, which DIFFormer and VGCN share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dgl_gsl.training import Problem

FEW_LABELS, PLENTY_OF_LABELS = 1_000, 10_000
_WIDE_INPUT = 256
_FEWEST_LAYERS, _MOST_LAYERS = 4, 8


def residual_shape(nodes: int, pairs: int, features: int) -> dict[str, int]:
    """A wide input needs wide states, and a sparse graph more steps to spread over."""
    from dgl_gsl.ops.propagation import steps_to_spread

    layers = max(steps_to_spread(nodes, pairs, _MOST_LAYERS), _FEWEST_LAYERS) if pairs else 2
    return {"hidden": 128 if features >= _WIDE_INPUT else 64, "layers": layers}


def residual_defaults(problem: Problem, hidden: int | None) -> dict[str, Any]:
    """`hidden` is the user's width, if any."""
    from dgl_gsl.tasks import Categorical

    values: dict[str, Any] = {"lr": 0.02, "schedule": "one-cycle", "weight_decay": 0.0}
    if problem.molecules is not None:
        # Dropout shifts the scale of the outputs, which matters to a number and not to a class.
        values["dropout"] = 0.5 if isinstance(problem.task, Categorical) else 0.1
        return values | {"hidden": 64, "layers": 4, "lr": 0.003, "epochs": 60}
    own = problem.features if problem.evidence is None else problem.evidence.columns.inputs
    nodes, features = own.shape
    pairs = problem.with_likely_pairs().graph.num_edges() // 2
    values |= residual_shape(nodes, pairs, features)
    values["lr"] *= min(64 / (hidden or values["hidden"]), 1)  # Adam moves wider states further
    # With many features the labels are soon learned by heart; with few, they are hard to fit.
    is_wide = features >= _WIDE_INPUT
    values |= {"dropout": 0.5, "epochs": 200} if is_wide else {"dropout": 0.2, "epochs": 300}
    if problem.label_free is not None:  # the evidence has gathered from afar already
        values |= {"layers": min(values["layers"], _FEWEST_LAYERS), "epochs": 200}
        values |= {} if isinstance(problem.task, Categorical) else {"dropout": 0.1}
    if problem.has_words:  # beside words, labels as input cost more than they earn
        return values | {"input_dropout": 0.3, "known_labels": False}
    # With folds, the features hold the labels already.
    takes_labels = pairs > 0 and not problem.folds
    return values | {"input_dropout": 0.0, "known_labels": takes_labels}
