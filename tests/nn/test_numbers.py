"""Numbers as the targets of VGCN and DIFFormer."""

import dgl
import pytest
import torch

from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.nn import VGCN, DIFFormer
from dgl_gsl.pipeline import MODELS
from dgl_gsl.pipeline.problems import batches_of
from dgl_gsl.repair.proxy import quantile_classes
from dgl_gsl.tasks import Regression
from dgl_gsl.training import Problem, Validation, fit
from tests import dense

NUMBERS = torch.tensor([[10.0, 1], [30, torch.nan], [20, 3], *[[torch.nan] * 2] * 4])
TASK = Regression().fitted_to(NUMBERS)


def test_the_likelihood_the_mean_and_the_spread_follow_the_sampled_outputs():
    feat = torch.randn(7, 5)
    model = VGCN(dense.awkward_graph(), feat, 4, 2, network="pagerank", task=TASK).eval()

    def seeded(call, *arguments):
        torch.manual_seed(1)
        return call(feat, *arguments)

    mean, deviation = torch.tensor([20.0, 2]), torch.tensor([(200 / 3) ** 0.5, 1])
    draws = mean + deviation * seeded(model)
    errors = ((draws - NUMBERS[:, None]) / deviation).square().nansum(dim=(0, 2))
    model.count_step()
    elbo = seeded(model.elbo, NUMBERS, torch.arange(7))
    torch.testing.assert_close(elbo.log_likelihood, -errors.mean())
    assert elbo.penalty == 0
    torch.testing.assert_close(seeded(model.predict, 3), draws.mean(dim=1))
    spread = draws.var(dim=1, correction=0).mean(dim=1).sqrt()
    torch.testing.assert_close(seeded(model.uncertainty, 3), (spread, spread))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"consistency": 1}, "0 for regression"),
        ({"multilabel": True}, "the task is regression"),
        ({"network": "residual", "known_labels": NUMBERS[:, 0]}, r"numbers as a tensor \[7, 2\]"),
        ({"task": "number"}, "an instance of"),
    ],
)
def test_what_does_not_suit_numbers_is_refused(options, cause):
    with pytest.raises((DataError, SettingError), match=cause):
        VGCN(dense.awkward_graph(), torch.randn(7, 5), 4, 2, **{"task": TASK, **options})


def test_a_shown_number_is_an_input_and_its_own_prediction():
    graph, feat, known = dense.awkward_graph(), torch.randn(7, 5), ~NUMBERS.isnan()
    difformer = DIFFormer(5, 4, 2, update="residual", with_labels=True, task=TASK).eval()
    vgcn = VGCN(graph, feat, 4, 2, network="residual", known_labels=NUMBERS, task=TASK).eval()
    torch.testing.assert_close(vgcn.predict(feat)[known], NUMBERS[known])
    for model in (difformer, vgcn.network):
        first, second = (TASK.link(model(graph, feat, known_labels=NUMBERS + x)) for x in (0, 9))
        torch.testing.assert_close(first[known], NUMBERS[known])
        assert not first[3].allclose(second[3])
    at_the_mean, unknown = difformer.label_encoder(torch.stack([TASK.mean, NUMBERS[6]]))
    assert at_the_mean.any()
    assert not unknown.any()


def test_the_priors_classes_are_cut_on_the_training_numbers():
    numbers = torch.tensor([*range(10), -50, 99, torch.nan])
    rows = torch.stack([torch.full_like(numbers, torch.nan), numbers], dim=1)
    expected = [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 0, 4, -1]
    assert quantile_classes(rows, torch.arange(10)).tolist() == expected


@pytest.mark.parametrize(
    ("model", "settings", "batch_size"),
    [
        ("vgcn", {}, None),
        ("vgcn", {"network": "residual", "prior": "fixed"}, 40),
        ("difformer", {"update": "residual"}, None),
    ],
)
def test_a_models_defaults_learn_a_number(model, settings, batch_size):
    """Nodes lie on a line and link to those near them. Their columns tell the place, with noise."""
    nodes, place = torch.arange(80), torch.linspace(-2, 2, 80)[:, None]
    graph = dgl.to_bidirected(
        dgl.graph((nodes[:-2].repeat(2), torch.cat([nodes[1:-1], nodes[2:]])))
    )
    numbers, train, val = 500 + 30 * place, nodes[::2], nodes[1::2]
    known, validation = numbers.index_fill(0, val, torch.nan), Validation(val, numbers[val], "rmse")
    features = place + 0.5 * torch.randn(80, 3)
    problem = Problem(graph, features, known, train, 1, validation, batch_size=batch_size)
    objective = next(MODELS[model](hidden=16, layers=2, **settings).trials(problem, 0)).objective
    fit(objective, validation, epochs=30, lr=0.02, batches=batches_of(problem, 0))
    assert (objective.predict(final=True) - numbers)[val].square().mean().sqrt() < numbers.std() / 3
