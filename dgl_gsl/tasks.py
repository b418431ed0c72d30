"""From logits to probabilities and to the log-likelihood of labels.

Single-label: labels are class indices, and −1 is unknown. Multi-label: labels are a row of 0s and
1s for each node, and NaN is unknown.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Fused
from dgl_gsl._cpu.jit import row_blocks
from dgl_gsl._runtime.checks import check_node_ids, first_index
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.errors import DataError


def is_labelled(labels: Tensor) -> Tensor:
    return labels >= 0 if labels.ndim == 1 else ~labels.isnan().all(dim=1)


def class_shares(labels: Tensor, num_classes: int) -> Tensor:
    return labels.bincount(minlength=num_classes) / len(labels)


def class_probabilities(logits: Tensor, multilabel: bool) -> Tensor:
    return logits.sigmoid() if multilabel else logits.softmax(dim=-1)


def plain_log_likelihood(logits: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
    """Σ log p(y) over `nodes`, which have these `labels`, for each set: (N, S, C) to (S,)."""
    logits = at_least_float32(logits.index_select(0, nodes))
    if labels.ndim == 1:
        chosen = labels.long()[:, None, None].expand(-1, logits.shape[1], 1)
        return logits.log_softmax(dim=-1).gather(-1, chosen).sum(dim=(0, 2))
    known = ~labels.isnan()
    signs = torch.where(labels > 0, 1, -1)
    return (F.logsigmoid(signs[:, None] * logits) * known[:, None]).sum(dim=(0, 2))


def _sum_blocks(logits: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
    blocks = row_blocks(len(nodes), logits.shape[1:].numel())
    parts = (plain_log_likelihood(logits, nodes[rows], labels[rows]) for rows in blocks)
    return sum(parts, logits.new_zeros(logits.shape[1]))


def _residuals(
    grad: Tensor, needed: Any, logits: Tensor, nodes: Tensor, labels: Tensor
) -> tuple[Tensor]:
    """The gradient of log p(y) is y − p."""
    out, multilabel = buffer_like(logits).zero_(), labels.ndim == 2
    for rows in row_blocks(len(nodes), logits.shape[1:].numel()):
        truth = labels[rows] if multilabel else F.one_hot(labels[rows].long(), logits.shape[2])
        p = class_probabilities(logits.index_select(0, nodes[rows]), multilabel)
        p.sub_(truth[:, None].to(p)).mul_(-grad[:, None])
        out.index_add_(
            0, nodes[rows], p.masked_fill_(truth[:, None].isnan(), 0) if multilabel else p
        )
    return (out,)


log_likelihood = Fused(plain_log_likelihood, _sum_blocks, _residuals)


def entropy(probabilities: Tensor, multilabel: bool) -> Tensor:
    """In nats, for each row; summed over the tasks if `multilabel`."""
    of_yes = torch.special.entr(probabilities).sum(dim=-1)
    return (
        of_yes + torch.special.entr((1 - probabilities).clamp(min=0)).sum(dim=-1)
        if multilabel
        else of_yes
    )


def labelled_nodes(
    labels: Tensor,
    mask: Tensor,
    num_nodes: int,
    num_classes: int | None,
    multilabel: bool,
    place: str = "train_mask",
) -> tuple[Tensor, Tensor]:
    """The labelled nodes that a mask or a list of ids picks, and their labels, checked."""
    labels = torch.as_tensor(labels)
    labels = labels if labels.is_floating_point() else labels.long()
    if not multilabel and labels.shape == (num_nodes, 1):
        labels = labels[:, 0]  # OGB's shape
    wanted = (num_nodes, num_classes) if multilabel else (num_nodes,)
    if labels.shape != wanted:
        raise DataError(f"labels has shape {list(labels.shape)}, but must have {list(wanted)}.")
    nodes = _picked_nodes(torch.as_tensor(mask), num_nodes, place).to(labels.device)
    picked = labels[nodes]
    if multilabel:
        wrong, rule = (picked != 0) & (picked != 1), "0 or 1, or NaN if unknown"
    else:
        wrong = (picked < -1) | (picked >= (num_classes or math.inf)) | (picked % 1 != 0)
        span = "a whole number" if num_classes is None else f"a class from 0 to {num_classes - 1}"
        rule = f"{span}, or -1 if unknown"
    wrong &= ~picked.isnan()
    if wrong.any():
        index = first_index(wrong)
        raise DataError(
            f"labels, row {int(nodes[index[0]])}: {picked[tuple(index)].item()} must be {rule}."
        )
    known = is_labelled(picked)
    if not known.any():
        raise DataError(f"{place} picks no labelled node.")
    return nodes[known], picked[known]


def _picked_nodes(mask: Tensor, num_nodes: int, place: str) -> Tensor:
    # As ids, one 0 or 1 for each node would pick nodes 0 and 1 over and over.
    is_mask = mask.shape == (num_nodes,) and bool(((mask == 0) | (mask == 1)).all())
    if is_mask:
        return mask.nonzero().flatten()
    if mask.ndim != 1 or mask.dtype in (torch.bool, torch.uint8):
        raise DataError(f"{place} has shape {list(mask.shape)}, but must have [{num_nodes}].")
    check_node_ids(mask, num_nodes, place)
    return mask.long()
