import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_gsl.ops.attention import attention_sums, divide_by_row_sums
from dgl_gsl.ops.kernels import make_kernel
from tests import dense

KERNELS = [("simple", 1.0), ("simple", 0.3), ("advanced", 1.0)]


def check_against_dense(kernel, slope, sizes, width=3):
    sizes = torch.tensor(sizes)
    owner = torch.repeat_interleave(sizes)
    q, k, v = (dense.leaf(len(owner), 2, width) for _ in range(3))
    q.data[0] = k.data[-1] = 0
    omega = torch.stack([dense.omega(q[:, h], k[:, h], kernel, slope) for h in range(2)], dim=1)
    omega = omega * (owner[:, None, None] == owner)
    expected = torch.cat([torch.einsum("ihj,jhf->ihf", omega, v), omega.sum(2, keepdim=True)], 2)
    ours = torch.cat(attention_sums(make_kernel(kernel, slope), q, k, v, sizes), dim=2)
    dense.assert_same_value_and_gradient(ours, expected, (q, k, v))


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize(("kernel", "slope"), KERNELS)
@pytest.mark.parametrize("sizes", [[1], [1100], [600, 3, 520]], ids=str)
def test_sums_match_the_dense_formula_across_tiles(kernel, slope, sizes, monkeypatch):
    monkeypatch.setattr("dgl_gsl.ops.attention._TILE_ENTRIES", {"cpu": 1 << 19})
    check_against_dense(kernel, slope, sizes)


@pytest.mark.parametrize("width", [1, 64, 130])
def test_the_advanced_kernel_is_exact_to_rounding_at_any_width(width):
    check_against_dense("advanced", 1.0, [150], width)
    q = torch.randn(150, 1, width)
    ours = attention_sums(make_kernel("advanced"), q, q, q)[1].flatten()
    expected = dense.omega(q[:, 0].double(), q[:, 0].double(), "advanced").sum(dim=1)
    torch.testing.assert_close(ours.double(), expected, rtol=2e-6, atol=0)


@given(st.sampled_from(KERNELS), st.lists(st.integers(0, 20), min_size=1, max_size=8).filter(sum))
def test_sums_match_the_dense_formula_in_any_batch(kernel, sizes):
    check_against_dense(*kernel, sizes)


def test_a_row_of_zeros_in_omega_gives_zeros():
    q, v = torch.ones(3, 1, 1), torch.randn(3, 1, 2)
    out = divide_by_row_sums(*attention_sums(make_kernel("simple"), q, -q, v))
    torch.testing.assert_close(out, torch.zeros_like(v), atol=1e-3, rtol=0)
