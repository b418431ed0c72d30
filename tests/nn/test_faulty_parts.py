"""A kernel or a network of the user's that cannot work is refused when the model is built."""

import pytest
import torch

from dgl_gsl.errors import SettingError
from dgl_gsl.nn import VGCN, DIFFormer, Kernel, SimpleKernel, diffusion_step


class Formula(Kernel):
    def __init__(self, formula):
        super().__init__()
        self.formula = formula

    def weights(self, dots):
        return self.formula(dots)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda dots: dots**3, "negative"),
        (lambda dots: (200 * dots).exp(), "not finite"),
        (lambda dots: dots.softmax(dim=-1), "entry by entry"),
        (lambda dots: dots.exp().sum(dim=-1), "shape"),
    ],
)
def test_a_faulty_kernel_is_refused(formula, message):
    with pytest.raises(SettingError, match=f"Formula.weights .*{message}"):
        DIFFormer(4, 8, 2, kernel=Formula(formula))


def test_a_kernel_may_drop_weights_in_training():
    kernel = Formula(torch.nn.Sequential(torch.nn.Softplus(), torch.nn.Dropout(0.5)))
    assert DIFFormer(4, 8, 2, kernel=kernel).layers[0].kernel.formula.training


def test_the_unlearned_step_takes_a_kernel_of_your_own():
    z = torch.randn(6, 4)
    expected = diffusion_step(z, slope=0.5)
    torch.testing.assert_close(diffusion_step(z, kernel=SimpleKernel(0.5)), expected)


def test_a_network_that_takes_no_edge_weights_is_refused():
    with pytest.raises(SettingError, match=r"Linear.forward must take \(graph, feat, edge_weight"):
        VGCN(None, torch.randn(6, 4), 8, 2, network=torch.nn.Linear(4, 2))
