"""One prediction for each graph of a batch, from categorical features such as a molecule's."""

from collections.abc import Sequence

import dgl
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgl_gsl._runtime.checks import first_index, graph_sizes
from dgl_gsl.errors import DataError
from dgl_gsl.nn.arguments import check_counts
from dgl_gsl.nn.modes import reset


class CategoryEncoder(nn.Module):
    """hᵢ = Σₖ Vₖ[xᵢₖ]: one learned vector for each column, which has `sizes[k]` categories.

    These are the atom and bond encoders of Hu et al. (2020), "Open Graph Benchmark".
    Shapes: integers (N, len(sizes)) to (N, width).

    >>> CategoryEncoder([5, 2], width=8)(torch.tensor([[4, 0], [1, 1], [0, 1]])).shape
    torch.Size([3, 8])
    """

    def __init__(self, sizes: Sequence[int], width: int) -> None:
        super().__init__()
        self.sizes: Tensor
        self.register_buffer("sizes", torch.tensor(sizes), persistent=False)
        self.vectors = nn.Parameter(torch.empty(sum(sizes), width))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.vectors, std=len(self.sizes) ** -0.5)

    def forward(self, categories: Tensor) -> Tensor:
        if categories.is_floating_point() or categories.shape[1:] != self.sizes.shape:
            raise DataError(f"The features must be integers, in {len(self.sizes)} columns.")
        if (is_bad := (categories < 0) | (categories >= self.sizes)).any():
            row, column = first_index(is_bad)
            raise DataError(
                f"The features, row {row}, column {column}: categories run from 0 to "
                f"{int(self.sizes[column]) - 1}, but this is {int(categories[row, column])}."
            )
        firsts = self.sizes.cumsum(0) - self.sizes
        return F.embedding_bag(categories + firsts, self.vectors, mode="sum")


class GraphPredictor(nn.Module):
    """A model of molecules: atom and bond encoders, a `body`, mean pooling and a linear map.

        hᵢ = atom(i) + ½ Σⱼ bond(j → i),    Aᵢⱼ = 2 sigmoid(gate(j → i))
        y = W meanᵢ ReLU(body(graph, H, A))ᵢ + b,    over each graph's nodes

    The body maps `(graph, feat, edge_weight)` to states, `width` wide in and out, as `DIFFormer`
    and the baselines do. Encoders and pooling follow Hu et al. (2020), "Open Graph Benchmark".
    Shapes: integers (N, len(atom_sizes)) and (E, len(bond_sizes)) to (graphs, out_feats).

    >>> from dgl_gsl.nn import GCN
    >>> model = GraphPredictor(GCN(8, 8, 8), 8, 1, atom_sizes=[5], bond_sizes=[2])
    >>> graphs = dgl.batch([dgl.graph(([0, 1], [1, 0])), dgl.graph(([0], [1]))])
    >>> model(graphs, torch.randint(5, (4, 1)), torch.randint(2, (3, 1))).shape
    torch.Size([2, 1])
    """

    def __init__(
        self,
        body: nn.Module,
        width: int,
        out_feats: int,
        atom_sizes: Sequence[int],
        bond_sizes: Sequence[int],
    ) -> None:
        super().__init__()
        check_counts(width=width, out_feats=out_feats)
        self.atoms = CategoryEncoder(atom_sizes, width)
        self.bonds = CategoryEncoder(bond_sizes, width + 1)
        self.body, self.output = body, nn.Linear(width, out_feats)

    def reset_parameters(self) -> None:
        reset(*self.children())

    def forward(self, graph: dgl.DGLGraph, atoms: Tensor, bonds: Tensor) -> Tensor:
        of_bonds, device = self.bonds(bonds), atoms.device
        h = self.atoms(atoms).index_add(0, graph.edges()[1].to(device), of_bonds[:, :-1], alpha=0.5)
        states = self.body(graph, h, 2 * of_bonds[:, -1].sigmoid()).relu()
        # DGL's segment_reduce would need a DGL build for the states' device.
        sizes = graph_sizes(graph).to(device)
        totals = states.new_zeros(len(sizes), states.shape[1])
        totals = totals.index_add(0, torch.repeat_interleave(sizes), states)
        return self.output(totals / sizes.clamp(min=1)[:, None])
