import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_gsl.nn import diffusion_step, energy
from tests import dense

KERNELS = [("simple", 1.0), ("simple", 0.4), ("advanced", 1.0)]
each_kernel = pytest.mark.parametrize(("kernel", "slope"), KERNELS)


def delta(u, kernel, slope):
    if kernel == "simple":
        return (1 + slope) * u - slope * u**2 / 4
    return u - 2 * torch.log(1 + torch.exp(u / 2 - 1))


def unit_cloud(seed, nodes=60, offset=0.0):
    torch.manual_seed(seed)
    return dense.unit(torch.randn(nodes, 6, dtype=torch.float64) + offset)


@each_kernel
def test_the_energy_equals_the_dense_formula(kernel, slope):
    z, anchor = dense.leaf(150, 4), dense.leaf(150, 4)
    z.data[3] = 0
    u = (dense.unit(z)[:, None] - dense.unit(z)).square().sum(dim=2)
    expected = (z - anchor).square().sum() + 0.3 * delta(u, kernel, slope).sum()
    ours = energy(z, anchor, kernel, weight=0.3, slope=slope)
    dense.assert_same_value_and_gradient(ours, expected, (z, anchor))


@each_kernel
def test_the_step_equals_the_dense_formula(kernel, slope):
    z = dense.leaf(20, 4)
    expected = 0.7 * z + 0.3 * dense.rownorm(dense.omega(z, z, kernel, slope)) @ z
    dense.assert_same_value_and_gradient(diffusion_step(z, 0.3, kernel, slope=slope), expected, [z])


@given(st.sampled_from(KERNELS), st.integers(0, 999), st.integers(3, 80), st.floats(0, 2))
def test_a_small_step_on_unit_rows_lowers_the_energy(kernel, seed, nodes, offset):
    name, slope = kernel
    z = unit_cloud(seed, nodes, offset)
    for _ in range(5):
        stepped = diffusion_step(z, 0.01, name, slope=slope)
        assert energy(stepped, z, name, slope=slope) < energy(z, z, name, slope=slope)
        z = dense.unit(stepped)


def energies_across_steps(kernel, slope, tau, weight):
    z, values = unit_cloud(0), []
    for _ in range(12):
        before, z = z, dense.unit(diffusion_step(z, tau, kernel, slope=slope))
        values.append(energy(z, before, kernel, weight=weight, slope=slope))
    return torch.stack(values)


@each_kernel
@pytest.mark.parametrize("tau", [0.01, 0.1, 0.5])
def test_the_energy_falls_across_steps_when_the_penalty_counts(kernel, slope, tau):
    assert (energies_across_steps(kernel, slope, tau, weight=1).diff() < 0).all()


@each_kernel
def test_neither_claim_holds_when_the_step_outweighs_the_penalty(kernel, slope):
    assert (energies_across_steps(kernel, slope, 0.5, weight=1e-5).diff() > 0).any()
    z = unit_cloud(0)
    after, before = (
        energy(state, z, kernel, weight=1e-5, slope=slope)
        for state in (diffusion_step(z, 0.5, kernel, slope=slope), z)
    )
    assert after > before
