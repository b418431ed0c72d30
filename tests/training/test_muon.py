import pytest
import torch

from dgl_gsl.nn import DIFFormer
from dgl_gsl.training.muon import Muon, hidden_matrices, orthogonalised


@pytest.mark.parametrize("shape", [(1, 8, 30), (3, 30, 8), (2, 2, 4, 16)])
@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e6])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_their_values(shape, scale):
    matrices = scale * torch.randn(shape)
    left, _, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    inner = left.mT @ orthogonalised(matrices).double() @ right.mT
    values = inner.diagonal(dim1=-2, dim2=-1)
    torch.testing.assert_close(inner, values.diag_embed(), atol=1e-3, rtol=0)
    assert 0.65 < values.min() <= values.max() < 1.25


def test_a_gradient_of_zero_moves_nothing():
    assert not orthogonalised(torch.zeros(1, 3, 4)).any()


def test_matrices_follow_the_formula_and_the_rest_follow_adam():
    matrix, vector = (torch.randn(x, dtype=torch.float64, requires_grad=True) for x in ((4, 9), 5))
    twin, expected = vector.detach().clone().requires_grad_(), matrix.detach().clone()
    groups = [{"params": [vector]}, {"params": [matrix], "orthogonal": True}]
    ours = Muon(groups, 0.1, weight_decay=0.2)
    adam, momentum = torch.optim.Adam([twin], 0.1, (0.9, 0.99), weight_decay=0.2), 0
    for _ in range(3):
        matrix.grad, vector.grad = torch.randn_like(matrix), torch.randn_like(vector)
        twin.grad, gradient = vector.grad, matrix.grad + 0.2 * expected
        momentum = 0.9 * momentum + 0.1 * gradient
        expected -= 0.1 * 0.35 * 3 * orthogonalised((0.9 * momentum + 0.1 * gradient)[None])[0]
        ours.step()
        adam.step()
    torch.testing.assert_close((matrix, vector), (expected, twin))


def test_the_output_layer_is_left_to_adam():
    model = DIFFormer(5, 4, 3, update="residual")
    hidden = hidden_matrices(model)
    assert {model.encoder.weight, model.layers[0].value_change} <= hidden
    assert hidden.isdisjoint([model.output.weight, model.encoder.bias])
