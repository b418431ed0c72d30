"""The objective for data with one label, or one row of targets, for each graph."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dgl_gsl.data.molecules import Molecules
from dgl_gsl.training.batches import Batch
from dgl_gsl.training.devices import seeded
from dgl_gsl.training.objectives import matrices_of
from dgl_gsl.training.problem import Problem, graph_on

_GRAPHS_PREDICTED_AT_ONCE = 512


@dataclass(frozen=True)
class GraphObjective:
    """Binary cross-entropy, or squared error on standardised targets, over the known entries.

    The problem's "nodes" are its graphs. `needs_dgl` says that the body runs on DGL's layers.
    """

    model: nn.Module
    problem: Problem
    molecules: Molecules
    needs_dgl: bool

    def decayed_parameters(self) -> list[nn.Parameter]:
        return matrices_of(self.model)

    def loss(self, optimizer: torch.optim.Optimizer) -> Tensor:
        return self.batch_loss(
            Batch(self.problem.train_nodes, 1.0, int(torch.randint(2**62, ()))), optimizer
        )

    def batch_loss(self, batch: Batch, optimizer: torch.optim.Optimizer) -> Tensor:
        with seeded(batch.seed, next(self.model.parameters()).device):
            outputs = self._outputs(batch.members)
        targets = self.problem.labels[batch.members].to(outputs.device)
        known = (~targets.isnan()).sum().clamp(min=1)
        graphs = torch.arange(len(outputs), device=outputs.device)
        return -self.problem.task.log_likelihood(outputs[:, None], graphs, targets).sum() / known

    def predict(self, final: bool) -> Tensor:
        """Until `final`, only the validation graphs are predicted."""
        out = torch.zeros_like(self.problem.labels)
        wanted = torch.arange(len(out)) if final else self.problem.validation.nodes
        for graphs in wanted.split(_GRAPHS_PREDICTED_AT_ONCE) if len(wanted) else ():
            out[graphs] = self._outputs(graphs).cpu()
        return self.problem.task.link(out)

    def _outputs(self, graphs: Tensor) -> Tensor:
        graph, atoms, bonds = self.molecules.take(graphs)
        device = next(self.model.parameters()).device
        graph = graph_on(graph, device) if self.needs_dgl else graph
        return self.model(graph, atoms.to(device), bonds.to(device))
