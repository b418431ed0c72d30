import dgl
import pytest
import torch
import torch.nn.functional as F

from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.features.inputs import similarity_features
from dgl_gsl.nn import DIFFormer, DIFFormerConv, consistency_penalty, node_positions, node_profiles
from tests import dense


def finish(layer, z, message):
    return F.layer_norm(0.7 * z + 0.3 * message, z.shape[1:], layer.norm.weight, layer.norm.bias)


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("has_graph", [False, True])
@pytest.mark.parametrize("are_learned", [False, True])
@pytest.mark.parametrize(("kernel", "heads", "slope"), [("simple", 2, 0.6), ("advanced", 1, 0.47)])
def test_a_layer_with_positions_equals_the_dense_formula(
    kernel, heads, slope, are_learned, has_graph
):
    options = {"slope": slope} if kernel == "simple" else {}
    layer = dense.randomised(DIFFormerConv(4, 4, heads, kernel, tau=0.3, **options))
    graph = dense.awkward_graph() if has_graph else None
    z, positions = dense.leaf(dense.NODES, 4), dense.leaf(dense.NODES, 3)
    positions.requires_grad_(are_learned).data[6] = 0

    value = z + z @ layer.value_change.mean(dim=0).T
    variance = torch.linalg.eigvalsh(torch.cov(dense.unit(positions).T, correction=0)).max()
    attention = dense.rownorm(dense.omega(positions, positions, kernel, slope))
    message = attention @ (value - value.mean(dim=0)) / (slope * variance)
    if has_graph:
        gate = layer.gate_logit.sigmoid()
        message = gate * message + (1 - gate) * dense.normalised(dense.looped(graph)) @ value
    inputs = [z, *[positions] * are_learned, *layer.parameters()]
    ours = layer(graph, z, positions=positions)
    dense.assert_same_value_and_gradient(ours, finish(layer, z, message), inputs)
    rows = layer.attention(graph, z, [3, 0], positions=positions)
    torch.testing.assert_close(rows, attention[[3, 0]])


@pytest.mark.parametrize("has_graph", [False, True])
def test_a_layer_with_no_kernel_is_the_graph_term_alone(has_graph):
    layer, z = dense.randomised(DIFFormerConv(4, 4, kernel="none", tau=0.3)), dense.leaf(7, 4)
    graph, message = None, z + z @ layer.value_change[0].T
    if has_graph:
        graph = dense.awkward_graph()
        message = dense.normalised(dense.looped(graph)) @ message
    expected = finish(layer, z, message)
    dense.assert_same_value_and_gradient(layer(graph, z), expected, [z, *layer.parameters()])


def test_positions_are_the_leading_eigenvectors_in_any_order_of_the_nodes():
    feat = torch.eye(4, 10).repeat(25, 1) * 3 + torch.randn(100, 10)
    graph = dgl.to_bidirected(dgl.remove_self_loop(dgl.rand_graph(100, 40)))
    unit = similarity_features(feat).double()
    nearest = (unit @ unit.T).fill_diagonal_(-1).topk(6).indices
    similar = torch.zeros(100, 100).double().scatter_(1, nearest, 1)
    weights = similar.maximum(similar.T) + 2 * dense.adjacency(graph) + torch.eye(100)
    values, vectors = torch.linalg.eigh(dense.normalised(weights))
    expected = dense.unit((vectors * values)[:, -9:-1])

    order = torch.randperm(100)
    shuffled = dgl.reorder_graph(graph, "custom", permute_config={"nodes_perm": order})
    for found in (
        node_positions(graph, feat, 8),
        node_positions(shuffled, feat[order], 8)[order.argsort()],
    ):
        torch.testing.assert_close(
            (found @ found.T).double(), expected @ expected.T, atol=1e-2, rtol=0
        )


@pytest.mark.parametrize("feat", [torch.ones(1, 3), torch.zeros(5, 3), torch.eye(2)])
def test_degenerate_features_give_finite_logits(feat):
    profiles = node_profiles(None, feat)
    model = DIFFormer(feat.shape[1], 4, 2, with_positions=True, profiles=profiles)
    logits = model(None, feat, positions=node_positions(None, feat), profiles=profiles)
    assert logits.isfinite().all()


def test_profiles_equal_their_formula():
    graph, feat = (
        dgl.to_bidirected(dgl.graph(([0, 0, 1], [1, 2, 3]), num_nodes=5)),
        torch.ones(5, 5),
    )
    links, feat = dense.adjacency(graph), feat.tril().double()
    mean = links / links.sum(dim=1, keepdim=True).clamp(min=1)
    own = torch.stack([links.sum(dim=1), feat.sum(dim=1)], dim=1).log1p()
    reach = dense.normalised(dense.looped(graph)).sum(dim=1, keepdim=True)
    expected = torch.cat([own, mean @ own, mean @ mean @ own, reach], dim=1)
    torch.testing.assert_close(node_profiles(graph, feat), expected)


def test_a_saved_model_keeps_the_scale_and_range_of_its_profiles():
    feat, profiles = dense.leaf(7, 3), dense.leaf(7, 2).detach()
    model = dense.randomised(DIFFormer(3, 4, 2, profiles=profiles))
    other = DIFFormer(3, 4, 2, profiles=profiles + 5).double().eval()
    other.load_state_dict(model.state_dict())
    highest = profiles.amax(dim=0).expand(7, 2)
    at_the_limit = model(None, feat, profiles=highest)
    torch.testing.assert_close(other(None, feat, profiles=highest + 9), at_the_limit)
    assert not torch.allclose(model(None, feat, profiles=profiles), at_the_limit)


def test_inference_in_batches_takes_both():
    graph, feat = dgl.to_bidirected(dgl.rand_graph(40, 90)), torch.randn(40, 5).double()
    given = {"positions": node_positions(graph, feat, 6), "profiles": node_profiles(graph, feat)}
    model = dense.randomised(DIFFormer(5, 4, 3, with_positions=True, profiles=given["profiles"]))
    expected = model(graph, feat, **given)
    torch.testing.assert_close(model.inference(graph, feat, **given, batch_size=7), expected)


def test_misplaced_positions_and_profiles_are_refused():
    feat, plain = torch.randn(4, 3), DIFFormer(3, 4, 2)
    placed = DIFFormer(3, 4, 2, with_positions=True)
    with pytest.raises(DataError, match="each call needs positions"):
        placed(None, feat)
    with pytest.raises(SettingError, match="with_positions=True"):
        plain(None, feat, positions=feat)
    with pytest.raises(DataError, match="each of the 4 nodes"):
        placed(None, feat, positions=feat[:3])
    with pytest.raises(DataError, match="not for blocks or a batch"):
        placed(dgl.batch([dgl.graph(([0], [1]))] * 2), feat, positions=feat)
    with pytest.raises(SettingError, match="built without profiles"):
        plain(None, feat, profiles=feat)
    with pytest.raises(DataError, match="needs them in each call"):
        DIFFormer(3, 4, 2, profiles=feat)(None, feat)


def test_the_penalty_with_a_teacher_and_shares_equals_its_formula():
    logits, teacher, shares = dense.leaf(6, 3), dense.leaf(6, 3), torch.tensor([0.5, 0.3, 0.2])
    taught = teacher.detach().softmax(dim=1)
    target = dense.rownorm((taught * (shares / (taught.mean(dim=0) + 1e-6)).sqrt()) ** 3)
    ours = consistency_penalty(logits, teacher, shares.double())
    dense.assert_same_value_and_gradient(ours, F.cross_entropy(logits, target), [logits, teacher])
