"""Our models and their peers, each as a user's own loop would run it."""

from collections.abc import Callable

from dgl_gsl.data import Dataset
from dgl_gsl.nn import VGCN, DIFFormer, EdgePrior
from dgl_gsl.ops.pairs import ends_of, pairs_of, sample_free_pairs

# isort: split
import dgl
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

Work = Callable[[], object]

_TRANSFORMER_DROPOUT = 0.2
_GCN_DROPOUT, _CANDIDATE_PRIOR = 0.5, 1e-5
_AS_IN_THE_PIPELINE = {"update": "residual", "attention_layers": 1}


def difformer(data: Dataset, device: str, residual: bool = False) -> Work:
    """The module's default layer, or the `residual` one as the pipeline builds it."""
    x, layer = _features(data, device), _AS_IN_THE_PIPELINE if residual else {}
    model = DIFFormer(x.shape[1], 64, data.num_classes, 3, dropout=_TRANSFORMER_DROPOUT, **layer)

    def graph() -> dgl.DGLGraph:
        if data.graph.batch_size == 1:
            return data.graph
        fresh = dgl.graph(data.graph.edges(), num_nodes=len(x))  # as each batch of a loader is
        fresh.set_batch_num_nodes(data.graph.batch_num_nodes())
        return fresh

    return _supervised(model, lambda: model(graph(), x), data, device)


def sgformer(data: Dataset, device: str, csr: bool = False) -> Work:
    from torch_geometric.nn.models import SGFormer

    x = _features(data, device)
    batch = torch.repeat_interleave(data.graph.batch_num_nodes()).to(device)
    rate = _TRANSFORMER_DROPOUT
    model = SGFormer(x.shape[1], 64, data.num_classes, 1, 1, rate, 3, rate)
    edges = _edges_for(model, data, device, csr)
    return _supervised(model, lambda: model(x, edges, batch), data, device, F.nll_loss)


def pyg_gcn(data: Dataset, device: str, csr: bool = False) -> Work:
    from torch_geometric.nn.models import GCN

    x = _features(data, device)
    model = GCN(x.shape[1], 64, 2, data.num_classes, dropout=_GCN_DROPOUT)
    edges = _edges_for(model, data, device, csr)
    return _supervised(model, lambda: model(x, edges), data, device)


def _edges_for(model: nn.Module, data: Dataset, device: str, csr: bool) -> Tensor:
    """With `csr`, the layers also keep Â, unless each step would bring another batch of graphs."""
    from torch_geometric.nn import GCNConv
    from torch_geometric.utils import to_torch_csr_tensor

    edges = torch.stack(data.graph.edges()).to(device)
    if not csr:
        return edges
    for layer in model.modules():
        if isinstance(layer, GCNConv):
            layer.cached = data.graph.batch_size == 1
    return to_torch_csr_tensor(edges.long(), size=data.num_nodes)


def dgl_gcn(data: Dataset, device: str) -> Work:
    """With dropout between its layers only, as in DGL's own example."""
    x, graph = _features(data, device), dgl.add_self_loop(data.graph).to(device)
    model = nn.ModuleList(map(dgl.nn.GraphConv, (x.shape[1], 64), (64, data.num_classes)))

    def logits() -> Tensor:
        return model[1](graph, F.dropout(model[0](graph, x).relu(), _GCN_DROPOUT))

    return _supervised(model, logits, data, device)


def vgcn(data: Dataset, device: str) -> Work:
    """Three sampled graphs, on a support of the observed pairs and as many candidates."""
    x, observed = _features(data, device), pairs_of(data.graph)
    candidates = sample_free_pairs(len(x), observed, len(observed), np.random.default_rng(0))
    pairs = torch.from_numpy(ends_of(candidates))
    prior = EdgePrior(pairs=pairs, probabilities=torch.full((len(pairs),), _CANDIDATE_PRIOR))
    model = VGCN(data.graph, x, 64, data.num_classes, prior=prior, dropout=_GCN_DROPOUT).to(device)
    labels, train = _labels(data, device)
    return _stepper(model, lambda: model.loss(x, labels, train))


def _supervised(
    model: nn.Module,
    logits: Callable[[], Tensor],
    data: Dataset,
    device: str,
    loss: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy,
) -> Work:
    model.to(device)
    labels, train = _labels(data, device)
    return _stepper(model, lambda: loss(logits()[train], labels[train]))


def _stepper(model: nn.Module, loss: Callable[[], Tensor]) -> Work:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def _features(data: Dataset, device: str) -> Tensor:
    assert data.features is not None
    return data.features.to(device)


def _labels(data: Dataset, device: str) -> tuple[Tensor, Tensor]:
    return data.labels.to(device), data.choose_split(0).train.nonzero().flatten().to(device)
