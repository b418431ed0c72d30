"""Graph in, graph out: seeded corruptions, the repair, and graphs of nearest neighbours."""

from dgl_gsl.transforms.add import AddEdges
from dgl_gsl.transforms.changes import EdgeChanges
from dgl_gsl.transforms.corruption import Corruption
from dgl_gsl.transforms.dice import Dice
from dgl_gsl.transforms.knn import KNNGraph
from dgl_gsl.transforms.remove import RemoveEdges
from dgl_gsl.transforms.repair import RepairGraph
from dgl_gsl.transforms.rewire import RewireEdges

CORRUPTIONS: dict[str, type[Corruption]] = {
    "add": AddEdges,
    "remove": RemoveEdges,
    "rewire": RewireEdges,
    "dice": Dice,
}

__all__ = [
    "CORRUPTIONS",
    "AddEdges",
    "Corruption",
    "Dice",
    "EdgeChanges",
    "KNNGraph",
    "RemoveEdges",
    "RepairGraph",
    "RewireEdges",
]
