"""Labels of any task as rows of numbers, which can be averaged, regressed on and tested."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dgl_gsl.evidence.fitted import Fitted, Tensors
from dgl_gsl.tasks import Task

_MOST_COLUMNS = 48


@dataclass(frozen=True)
class Targets:
    """A row for each of `nodes`. Over the training nodes, the rows have mean 0 and length 1."""

    nodes: Tensor
    rows: Tensor

    @classmethod
    def of(
        cls, task: Task, nodes: Tensor, labels: Tensor, outputs: int, fitted: Fitted
    ) -> "Targets":
        """The first call with `fitted` must be the one for the training nodes."""
        rows = task.as_rows(labels, outputs).double()
        if labels.ndim == 2:
            rows[labels.isnan()] = torch.nan
        known = fitted.keep("targets", lambda: _fit(rows))
        return cls(nodes, ((rows - known["mean"]).nan_to_num() @ known["axes"]).float())

    def __len__(self) -> int:
        return len(self.nodes)

    def take(self, which: Tensor) -> "Targets":
        return Targets(self.nodes[which], self.rows[which])

    def at_most(self, count: int) -> "Targets":
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        return self if len(self) <= count else self.take(order[:count].sort().values)

    def joined(self, other: "Targets") -> "Targets":
        return Targets(torch.cat([self.nodes, other.nodes]), torch.cat([self.rows, other.rows]))

    def on_all(self, num_nodes: int) -> Tensor:
        """With zeros for the other nodes, and a last column that is 1 for these."""
        out = self.rows.new_zeros(num_nodes, self.rows.shape[1] + 1)
        out[self.nodes, :-1], out[self.nodes, -1] = self.rows, 1
        return out


def _fit(rows: Tensor) -> Tensors:
    mean = rows.nanmean(dim=0).nan_to_num()
    centred, width = (rows - mean).nan_to_num(), rows.shape[1]
    axes = torch.eye(width, dtype=rows.dtype)
    if width > _MOST_COLUMNS:  # a random map keeps every class apart, the rare ones too
        generator = torch.Generator().manual_seed(0)
        axes = torch.randn(width, _MOST_COLUMNS, generator=generator, dtype=rows.dtype)
    length = (centred @ axes).square().sum(dim=1).mean().sqrt()
    return {"mean": mean, "axes": axes / (length if length > 0 else 1)}
