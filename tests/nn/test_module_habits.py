"""What every module owes its caller."""

import copy
import pickle

import dgl
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dgl_gsl.errors import DataError
from dgl_gsl.nn import GAT, GCN, MLP, VGCN, DIFFormer, GraphSAGE, energy, fit_prior
from tests import dense

MODELS = {
    "vgcn-free": lambda graph, feat: VGCN(graph, feat, 8, 3, refresh_every=1),
    "vgcn-smooth": lambda graph, feat: VGCN(graph, feat, 8, 3, "smooth", rank=4, refresh_every=1),
    "vgcn-pagerank": lambda graph, feat: VGCN(
        graph, feat, 8, 3, network="pagerank", prior=fit_prior(graph, feat)
    ),
    "vgcn-separate": lambda graph, feat: VGCN(graph, feat, 8, 3, network="separate"),
    "difformer": lambda graph, feat: DIFFormer(4, 8, 3),
    "difformer-advanced": lambda graph, feat: DIFFormer(4, 8, 3, kernel="advanced"),
    **{
        kind.__name__: lambda graph, feat, k=kind: k(4, 8, 3) for kind in (GCN, GAT, GraphSAGE, MLP)
    },
}
each_model = pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)


def loss_of(model, graph, feat):
    labels = torch.arange(len(feat)) % 3
    if isinstance(model, VGCN):
        return model.loss(feat, labels, labels >= 0)
    return torch.nn.functional.cross_entropy(model(graph, feat), labels)


@each_model
@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("nodes", [1, 5])
@pytest.mark.parametrize("edgeless", [None, "graph"])
def test_no_edges_and_zero_features_give_finite_gradients(build, nodes, edgeless):
    graph, feat = edgeless and dgl.graph(([], []), num_nodes=nodes), torch.zeros(nodes, 4)
    model = build(graph, feat)
    loss_of(model, graph, feat).backward()
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    assert gradients
    assert all(gradient.isfinite().all() for gradient in gradients)


@each_model
@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_the_callers_graph_and_features_stay_as_they_were(build, idtype):
    graph, feat = dense.awkward_graph(idtype), torch.randn(dense.NODES, 4)
    before = feat.clone()
    loss_of(build(graph, feat), graph, feat).backward()
    assert feat.equal(before)
    assert not graph.ndata
    assert not graph.edata
    assert dgl.remove_nodes(graph, [6]).num_nodes() == dense.NODES - 1
    assert [ids.tolist() for ids in graph.edges()] == [dense.SOURCE.tolist(), dense.TARGET.tolist()]
    graph.remove_nodes([0])
    assert graph.batch_num_nodes().tolist() == [dense.NODES - 1]


@each_model
def test_copies_and_pickles_compute_the_same(build):
    graph, feat = dense.awkward_graph(), torch.randn(dense.NODES, 4)
    model, losses = build(graph, feat), set()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model):
        torch.manual_seed(1)
        losses.add(loss_of(twin, graph, feat).item())
    assert len(losses) == 1


@each_model
def test_reset_parameters_reaches_every_parameter(build):
    model = build(dense.awkward_graph(), torch.randn(dense.NODES, 4))
    for parameter in model.parameters():
        parameter.data.fill_(99)
    model.reset_parameters()
    assert all(parameter.abs().max() < 99 for parameter in model.parameters())


@pytest.mark.parametrize("kind", [DIFFormer, GCN, GAT, GraphSAGE])
def test_edge_weights_work_under_autocast(kind):
    model, inputs = kind(4, 8, 3).eval(), (dense.awkward_graph(), torch.randn(7, 4), torch.rand(9))
    with torch.autocast("cpu"):
        outs = model(*inputs), model(inputs[0], inputs[1].bfloat16(), inputs[2])
    for out in outs:
        torch.testing.assert_close(out.float(), model(*inputs), atol=0.1, rtol=0)


@each_model
def test_a_graph_with_restricted_formats_is_refused(build):
    graph, feat = dense.awkward_graph().formats("csc"), torch.randn(dense.NODES, 4)
    with pytest.raises(DataError, match="formats"):
        loss_of(build(graph, feat), graph, feat)


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("name", list(MODELS)[:6])
def test_our_models_run_under_autocast(name):
    graph, feat = dense.awkward_graph(), torch.randn(dense.NODES, 4)
    model = MODELS[name](graph, feat).eval()
    torch.manual_seed(1)
    expected = loss_of(model, graph, feat)
    torch.manual_seed(1)
    with torch.autocast("cpu"):
        loss = loss_of(model, graph, feat)
    loss.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=0.05)


@each_model
@pytest.mark.parametrize(
    ("source", "feat", "message"),
    [
        (-1, torch.ones(3, 4), "sources, row 0: node id -1"),
        (0, torch.ones(2, 4), "2 rows, but the graph has 3 nodes"),
        (0, torch.ones(3, 4).index_fill(0, torch.tensor(2), torch.nan), "row 2, column 0: nan"),
        (0, torch.ones(3, 4, dtype=torch.int64), "floating-point"),
    ],
)
def test_bad_input_is_refused(build, source, feat, message):
    graph = dgl.graph(([source], [1]), num_nodes=3)
    with pytest.raises(DataError, match=message):
        loss_of(build(graph, feat), graph, feat)


@each_model
@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_value_that_turns_bad_after_building_is_refused(build, value):
    graph, feat = dense.awkward_graph(), torch.zeros(dense.NODES, 4)
    model = build(graph, feat)
    feat[6, 1] = value
    for _ in range(5):  # whatever dropout does to it
        with pytest.raises(DataError, match="row 6, column 1"):
            loss_of(model, graph, feat)


@pytest.mark.parametrize(
    ("weight", "message"), [([1.0], "2 edges"), ([1, -1.0], "row 1"), ([torch.inf, 1], "row 0")]
)
def test_bad_edge_weights_are_refused(weight, message):
    with pytest.raises(DataError, match=message):
        DIFFormer(4, 8, 3)(dgl.graph(([0, 1], [1, 0])), torch.ones(2, 4), torch.tensor(weight))


class LargestTensor(TorchDispatchMode):
    entries = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **kwargs or {})
        sizes = [leaf.numel() for leaf in tree_leaves(out) if isinstance(leaf, torch.Tensor)]
        self.entries = max([self.entries, *sizes])
        return out


@each_model
def test_nothing_builds_an_n_by_n_tensor(build):
    nodes = 4000
    graph = dgl.graph(tuple(torch.randint(nodes, (2, 3 * nodes))), num_nodes=nodes)
    feat = torch.randn(nodes, 4)
    with LargestTensor() as largest:
        model = build(graph, feat)
        for _ in range(2):
            loss_of(model, graph, feat).backward()
    assert nodes <= largest.entries < nodes**2 / 10


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("kernel", ["simple", "advanced"])
def test_the_backward_pass_stores_linear_memory(kernel):
    stored, feat = [], torch.randn(3000, 4, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: stored.append(x.numel()), lambda x: x):
        DIFFormer(4, 8, 3, 1, kernel=kernel)(None, feat)
        energy(feat, kernel=kernel)
    assert 3000 < sum(stored) < 3000 * 300
