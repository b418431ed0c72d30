import pytest
import torch

from dgl_gsl._runtime.memo import constant_inputs
from dgl_gsl.ops.dropout import add_dropped, dropout, dropout_linear, linear
from tests import dense


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_keeps_the_right_share_independently(rate):
    first, second = (dropout(torch.ones(400, 256), rate) > 0 for _ in range(2))
    keep = 1 - rate
    assert first.double().mean() == pytest.approx(keep, abs=0.006)
    for together in (first & second, first[1:] & first[:-1], first[:, 1:] & first[:, :-1]):
        assert together.double().mean() == pytest.approx(keep**2, abs=0.006)


def test_dropout_is_a_scaled_mask_in_value_and_gradient():
    x = dense.leaf(30, 20)
    ours = dropout(x.T, 0.3)
    dense.assert_same_value_and_gradient(ours, x.T * (ours != 0) / 0.7, [x])


def test_torchs_seed_governs_dropout():
    draws = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        draws.append(dropout(torch.ones(200), 0.5))
    assert draws[0].equal(draws[1])
    assert not draws[0].equal(draws[2])


@pytest.mark.parametrize("density", [0.0, 0.02, 1.0])
def test_encoding_matches_the_dense_formula(density):
    x = torch.randn(50, 200, dtype=torch.float64) * (torch.rand(50, 200) < density)
    x[0, 0] = 1
    x[3] = 0
    weight = dense.leaf(6, 200)
    torch.manual_seed(1)
    dropped = dropout_linear(x, torch.eye(200, dtype=torch.float64), 0.25)
    torch.manual_seed(1)
    ours = dropout_linear(x, weight, 0.25)
    torch.testing.assert_close(dropped, x * (dropped != 0) / 0.75)
    torch.testing.assert_close(ours, dropped @ weight.T)
    unchanged = dropout_linear(x, weight, 0.25, training=False)
    dense.assert_same_value_and_gradient(unchanged, x @ weight.T, [weight])


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("rate", [0, 0.3])
def test_dropout_linear_is_dropout_then_a_linear_map(rate, relu):
    x, weight, bias = dense.leaf(109, 2, 6), dense.leaf(4, 6), dense.leaf(4)
    torch.manual_seed(1)
    dropped = dropout(x, rate, relu=relu)
    torch.manual_seed(1)
    ours = dropout_linear(x, weight, rate, bias=bias, relu=relu)
    masked = (x.relu() if relu else x) * (dropped != 0) / (1 - rate)
    dense.assert_same_value_and_gradient(dropped, masked, [x])
    dense.assert_same_value_and_gradient(ours, masked @ weight.T + bias, [x, weight, bias])


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("rate", [0, 0.3])
def test_the_end_of_a_residual_layer_matches_its_formula(rate):
    z, x = dense.leaf(40, 2, 6), dense.leaf(40, 1, 6)
    ours = add_dropped(z, x.expand_as(z), rate, training=True, gain=1.5)
    kept = ours != z
    assert kept[(x > 0).expand_as(z)].double().mean() == pytest.approx(1 - rate, abs=0.1)
    dense.assert_same_value_and_gradient(ours, z + 1.5 * x.relu() * kept / (1 - rate), [z, x])


@pytest.mark.parametrize("shape", [(1, 1, 1), (97, 17, 33), (200, 64, 5), (7, 130, 64)])
def test_a_linear_map_of_any_shape_matches_torchs(shape):
    rows, before, after = shape
    x, weight, bias = dense.leaf(rows, before), dense.leaf(after, before), dense.leaf(after)
    expected = x @ weight.T + bias
    dense.assert_same_value_and_gradient(linear(x, weight, bias), expected, [x, weight, bias])


def test_a_linear_map_of_no_rows_has_no_gradient():
    weight = dense.leaf(2, 3)
    linear(dense.leaf(0, 3), weight).sum().backward()
    assert weight.grad.equal(torch.zeros_like(weight))


def test_a_linear_map_refuses_rows_of_another_width():
    with pytest.raises(RuntimeError, match=r"weights \[3, 4\] cannot take rows \[5, 6\]"):
        linear(torch.ones(5, 6), torch.ones(3, 4))


def test_a_large_result_can_be_changed_in_place():
    x = torch.ones(1 << 21, requires_grad=True)
    out = dropout(x, 0.5)
    out.mul_(3).sum().backward()
    assert x.grad.equal(out)


def test_nothing_about_a_tensor_is_remembered_after_its_constant_block():
    x, weight = torch.eye(50), torch.randn(3, 50)
    with constant_inputs():
        torch.testing.assert_close(dropout_linear(x, weight, 0), weight.T)
    x.numpy()[:] *= 2
    torch.testing.assert_close(dropout_linear(x, weight, 0), 2 * weight.T)
