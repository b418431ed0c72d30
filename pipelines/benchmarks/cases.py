"""What is timed against what. Unless a name says otherwise, models are 64 wide."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from dgl_gsl.data import Dataset, load

# isort: split
import contenders as c
from graphs import many_small
from measure import Contender

Source = Callable[[], Dataset]


@dataclass(frozen=True)
class Case:
    name: str
    data: Source
    ours: Contender
    peer: Contender
    rounds: int = 3


def all_cases(root: str | None, photo_file: str | None) -> dict[str, list[Case]]:
    arxiv, cora = partial(load, "ogbn-arxiv", root), partial(load, "cora", root)
    photo = [partial(load, photo_file)] if photo_file else []
    small_graphs = partial(many_small, 256)

    def transformers(name: str, data: Source, residual: bool = False) -> Case:
        ours = partial(c.difformer, residual=residual)
        return Case(name, data, ours, partial(c.sgformer, csr=True))

    return {
        "DIFFormer against SGFormer": [
            transformers("arxiv", arxiv),
            transformers("arxiv, residual", arxiv, residual=True),
            transformers("generated: a batch of 256 small graphs", small_graphs),
            transformers("generated: the same batch, residual", small_graphs, residual=True),
            *(transformers("Photo", data) for data in photo),
            transformers("Cora", cora),
        ],
        "VGCN on three sampled graphs, against DGL's GCN on one": [
            Case("arxiv, VGCN", arxiv, c.vgcn, c.dgl_gcn),
            Case("Cora, VGCN", cora, c.vgcn, c.dgl_gcn),
        ],
    }
