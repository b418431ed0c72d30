"""Dense float64 formulas, written apart from the package, and the awkward graph they run on."""

import dgl
import torch

# A duplicate (0 → 1), one-way edges, a self-loop (2), and an isolated node (6).
SOURCE = torch.tensor([0, 0, 1, 1, 2, 2, 3, 4, 5])
TARGET = torch.tensor([1, 1, 0, 2, 2, 3, 0, 5, 4])
NODES = 7


def awkward_graph(idtype=torch.int64):
    return dgl.graph((SOURCE.to(idtype), TARGET.to(idtype)), num_nodes=NODES)


def leaf(*shape, positive=False):
    draw = torch.rand if positive else torch.randn
    return draw(*shape, dtype=torch.float64).requires_grad_()


def adjacency(graph, weight=None):
    source, target = (ids.long() for ids in graph.edges())
    weight = torch.ones(len(source), dtype=torch.float64) if weight is None else weight
    empty = torch.zeros(graph.num_nodes(), graph.num_nodes(), dtype=torch.float64)
    return empty.index_put((target, source), weight, accumulate=True)


def looped(graph, weight=None):
    return adjacency(graph, weight) + (adjacency(graph).diag() == 0).double().diag()


def normalised(matrix):
    scale = matrix.sum(dim=1).rsqrt().diag()
    return scale @ matrix @ scale


def unit(x):
    norm = x.norm(dim=-1, keepdim=True)
    return x / (norm + (norm == 0))


def omega(query, key, kernel, slope=1.0):
    dots = unit(query) @ unit(key).T
    return 1 + slope * dots if kernel == "simple" else dots.sigmoid()


def rownorm(matrix):
    return matrix / matrix.sum(dim=1, keepdim=True)


def same_graph(graph):
    owner = torch.repeat_interleave(graph.batch_num_nodes())
    return owner[:, None] == owner


def assert_same_value_and_gradient(ours, expected, inputs, **tolerance):
    torch.testing.assert_close(ours, expected, **tolerance)
    probe = torch.randn_like(expected)
    gradients = [
        torch.autograd.grad(out, list(inputs), probe, retain_graph=True, materialize_grads=True)
        for out in (ours, expected)
    ]
    assert any(gradient.abs().sum() > 0 for gradient in gradients[1])
    torch.testing.assert_close(*gradients, **tolerance)


def randomised(module):
    """Move each parameter off its start, where zeros and ones could hide a mistake."""
    module = module.double().eval()
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.5 * torch.randn_like(parameter))
    return module
