"""Our models and their peers, each as a user's own loop would run it."""

from collections.abc import Callable
from tempfile import TemporaryDirectory

from dgl_gsl.data import Dataset
from dgl_gsl.nn import VGCN, DIFFormer, EdgePrior
from dgl_gsl.ops.attention import attention_sums, divide_by_row_sums
from dgl_gsl.ops.kernels import AdvancedKernel
from dgl_gsl.ops.pairs import ends_of, pairs_of, sample_free_pairs
from dgl_gsl.pipeline import run

# isort: split
import dgl
import numpy as np
import torch
import torch.nn.functional as F
from dense_vgcn import DenseVGCN
from torch import Tensor, nn

Work = Callable[[], object]

_TRANSFORMER_DROPOUT = 0.2
_GCN_DROPOUT = 0.5
_AS_IN_THE_PIPELINE = {"update": "residual", "attention_layers": 1}


def difformer(
    data: Dataset,
    device: str,
    hidden: int = 64,
    heads: int = 1,
    training: bool = True,
    residual: bool = False,
) -> Work:
    """The module's default layer, or the `residual` one as the pipeline builds it."""
    x, layer = _features(data, device), _AS_IN_THE_PIPELINE if residual else {}
    shape = x.shape[1], hidden, data.num_classes, 3, heads
    model = DIFFormer(*shape, dropout=_TRANSFORMER_DROPOUT, **layer)

    def graph() -> dgl.DGLGraph:
        if data.graph.batch_size == 1:
            return data.graph
        fresh = dgl.graph(data.graph.edges(), num_nodes=len(x))  # as each batch of a loader is
        fresh.set_batch_num_nodes(data.graph.batch_num_nodes())
        return fresh

    return _supervised(model, lambda: model(graph(), x), data, device, training)


def sgformer(
    data: Dataset,
    device: str,
    hidden: int = 64,
    heads: int = 1,
    training: bool = True,
    csr: bool = False,
) -> Work:
    from torch_geometric.nn.models import SGFormer

    x = _features(data, device)
    batch = torch.repeat_interleave(data.graph.batch_num_nodes()).to(device)
    rate = _TRANSFORMER_DROPOUT
    model = SGFormer(x.shape[1], hidden, data.num_classes, 1, heads, rate, 3, rate)
    edges = _edges_for(model, data, device, csr)
    return _supervised(model, lambda: model(x, edges, batch), data, device, training, F.nll_loss)


def pyg_gcn(data: Dataset, device: str, csr: bool = False) -> Work:
    from torch_geometric.nn.models import GCN

    x = _features(data, device)
    model = GCN(x.shape[1], 64, 2, data.num_classes, dropout=_GCN_DROPOUT)
    edges = _edges_for(model, data, device, csr)
    return _supervised(model, lambda: model(x, edges), data, device, training=True)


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


def dgl_gcn(
    data: Dataset,
    device: str,
    layers: int = 2,
    dropout: float = _GCN_DROPOUT,
    training: bool = True,
) -> Work:
    """With dropout between its layers only, as in DGL's own example."""
    x, graph = _features(data, device), dgl.add_self_loop(data.graph).to(device)
    widths = [x.shape[1], *[64] * (layers - 1), data.num_classes]
    model = nn.ModuleList(map(dgl.nn.GraphConv, widths[:-1], widths[1:]))

    def logits() -> Tensor:
        h = model[0](graph, x)
        for layer in model[1:]:
            h = layer(graph, F.dropout(h.relu(), dropout, model.training))
        return h

    return _supervised(model, logits, data, device, training)


def vgcn(
    data: Dataset,
    device: str,
    dropout: float = _GCN_DROPOUT,
    candidate_prior: float = 1e-5,
    training: bool = True,
) -> Work:
    """Three sampled graphs, on a support of the observed pairs and as many candidates."""
    x, observed = _features(data, device), pairs_of(data.graph)
    candidates = sample_free_pairs(len(x), observed, len(observed), np.random.default_rng(0))
    pairs = torch.from_numpy(ends_of(candidates))
    prior = EdgePrior(pairs=pairs, probabilities=torch.full((len(pairs),), candidate_prior))
    model = VGCN(data.graph, x, 64, data.num_classes, prior=prior, dropout=dropout).to(device)
    if not training:
        return lambda: model.predict_on_mean_graph(x)
    labels, train = _labels(data, device)
    return _stepper(model, lambda: model.loss(x, labels, train))


def dense_vgcn(data: Dataset, device: str) -> Work:
    x, (labels, train) = _features(data, device), _labels(data, device)
    adjacency = torch.zeros(len(x), len(x)).index_put(data.graph.edges(), torch.ones(()))
    model = DenseVGCN(adjacency, (x.shape[1], 64, data.num_classes), _GCN_DROPOUT, 3).to(device)
    return _stepper(model, lambda: model.loss(x, labels, train))


def advanced_kernel(data: Dataset, device: str, dense: bool = False) -> Work:
    """Forward and backward through D⁻¹ σ(Q Kᵀ) V, at width 64."""
    q, k, v = (torch.randn(data.num_nodes, 64, device=device).requires_grad_() for _ in range(3))

    def attend() -> Tensor:
        if dense:
            omega = (F.normalize(q) @ F.normalize(k).T).sigmoid()
            return omega @ v / omega.sum(dim=1, keepdim=True)
        one_head = (x[:, None] for x in (q, k, v))
        return divide_by_row_sums(*attention_sums(AdvancedKernel(), *one_head))

    return lambda: torch.autograd.grad(attend().square().sum(), (q, k, v))


def whole_run(data: Dataset, device: str, model: str, **settings: int | str) -> Work:
    """Training, evaluation, and writing the run folder."""

    def work() -> None:
        with TemporaryDirectory() as out:
            run(data, model, settings=settings, device=device, out=out, progress=False)

    return work


def _supervised(
    model: nn.Module,
    logits: Callable[[], Tensor],
    data: Dataset,
    device: str,
    training: bool,
    loss: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy,
) -> Work:
    model.to(device).train(training)
    if not training:
        return torch.no_grad()(logits)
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
