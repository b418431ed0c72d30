"""Many small graphs with categorical features, stored end to end."""

from dataclasses import dataclass
from functools import cached_property

import dgl
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Molecules:
    """atoms: int64 [N, A] categories, graph after graph.
    ends, bonds: int64 [E, 2] and [E, B], each bond once, with atom ids that restart in each graph.
    atom_counts, bond_counts: for each graph.
    atom_sizes, bond_sizes: the number of categories in each column.
    """

    atoms: Tensor
    ends: Tensor
    bonds: Tensor
    atom_counts: Tensor
    bond_counts: Tensor
    atom_sizes: tuple[int, ...]
    bond_sizes: tuple[int, ...]

    def take(self, graphs: Tensor) -> tuple[dgl.DGLGraph, Tensor, Tensor]:
        """A DGL batch of these graphs, with each bond both ways; its atoms; its bonds."""
        atom_counts, bond_counts = self.atom_counts[graphs], self.bond_counts[graphs]
        atom_rows = _runs(self._atom_starts[graphs], atom_counts)
        bond_rows = _runs(self._bond_starts[graphs], bond_counts)
        ends = self.ends[bond_rows] + _starts(atom_counts).repeat_interleave(bond_counts)[:, None]
        graph = dgl.graph((ends.flatten(), ends.flip(1).flatten()), num_nodes=len(atom_rows))
        graph.set_batch_num_nodes(atom_counts)
        graph.set_batch_num_edges(2 * bond_counts)
        return graph, self.atoms[atom_rows], self.bonds[bond_rows].repeat_interleave(2, dim=0)

    @cached_property
    def _atom_starts(self) -> Tensor:
        return _starts(self.atom_counts)

    @cached_property
    def _bond_starts(self) -> Tensor:
        return _starts(self.bond_counts)


def _starts(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts


def _runs(firsts: Tensor, counts: Tensor) -> Tensor:
    """`counts[k]` consecutive integers from each `firsts[k]`."""
    return torch.arange(int(counts.sum())) + (firsts - _starts(counts)).repeat_interleave(counts)
