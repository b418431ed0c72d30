import copy
import itertools

import dgl
import numpy as np
import pytest
import torch
from torch.distributions.relaxed_bernoulli import LogitRelaxedBernoulli

from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.nn import VGCN, EdgePrior, fit_prior, stored_prior
from dgl_gsl.ops.pairs import decode
from tests import dense

PRIOR = EdgePrior(0.7, 0.2)


class Case:
    """A VGCN with every pair in its support, beside the dense model with the same parameters."""

    def __init__(self, graph, posterior="free", **options):
        self.nodes = graph.num_nodes()
        self.feat = dense.leaf(self.nodes, 4)
        self.labels = torch.arange(self.nodes) % 3
        self.mask = torch.arange(self.nodes) != 1
        options = {"prior": PRIOR, "candidates": self.nodes, "rank": 2, "dropout": 0, **options}
        self.model = dense.randomised(VGCN(graph, self.feat, 5, 3, posterior, **options))
        support = self.model.edges.support
        assert support.num_outside == 0
        self.low, self.high = map(torch.from_numpy, decode(support.keys))
        linked = (dense.adjacency(graph) + dense.adjacency(graph).T)[self.low, self.high] > 0
        self.prior = torch.tensor([0.2, 0.7], dtype=torch.float64)[linked.long()]
        q = self.model.edges.posterior
        if posterior == "free":
            self.logits = self.prior.logit() + q.residual[support.slots]
        else:
            everywhere = q.embedding @ q.embedding.T + q.bias + q.bias[:, None] + q.shift
            self.logits = everywhere[self.low, self.high] + np.log(0.2 / 0.8)

    def probabilities(self, weights):
        """[graphs, N, C] for weights of shape [graphs, pairs]."""
        a = torch.zeros(len(weights), self.nodes, self.nodes, dtype=torch.float64)
        a[:, self.low, self.high] = weights
        a = a + a.mT + torch.eye(self.nodes)
        scale = a.sum(dim=2, keepdim=True).rsqrt()
        a = scale * a * scale.mT
        first, second = self.model.network.weights
        return (a @ (a @ self.feat @ first.T).relu() @ second.T).softmax(dim=2)

    def fits(self, weights):
        of_label = self.probabilities(weights)[:, torch.arange(self.nodes), self.labels]
        return of_label[:, self.mask].log().sum(dim=1)

    def relaxed(self, uniform):
        return ((self.logits + uniform.logit()) / 0.5).sigmoid()

    def seeded_noise(self, samples):
        torch.manual_seed(5)
        uniform = torch.rand(len(self.logits), samples, dtype=torch.float64).T
        torch.manual_seed(5)
        return uniform

    def assert_estimate_is_close_to(self, exact, repeats):
        """Within four standard errors in every coordinate, and those errors are small."""
        parameters = list(self.model.parameters())

        def value_and_gradient(value):
            gradients = torch.autograd.grad(value, parameters)
            return torch.cat([x.detach().flatten() for x in (value, *gradients)])

        terms = (self.model.elbo(self.feat, self.labels, self.mask) for _ in range(repeats))
        draws = torch.stack([value_and_gradient(elbo.log_likelihood) for elbo in terms])
        expected, error = value_and_gradient(exact), draws.std(dim=0) / repeats**0.5
        assert ((draws.mean(dim=0) - expected).abs() <= 4 * error + 1e-4).all()
        of_edges = slice(-len(self.logits), None)
        assert error[of_edges].norm() < 0.05 * expected[of_edges].norm()


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("kl", ["discrete", "relaxed"])
@pytest.mark.parametrize("posterior", ["free", "smooth"])
def test_the_loss_equals_the_dense_models(posterior, kl):
    case = Case(dense.awkward_graph(), posterior, kl=kl, beta=0.3)
    fit = case.fits(case.relaxed(case.seeded_noise(3))).mean()
    rho, prior, gap = case.logits.sigmoid(), case.prior, case.logits - case.prior.logit()
    divergence = {
        "discrete": rho * (rho / prior).log() + (1 - rho) * ((1 - rho) / (1 - prior)).log(),
        "relaxed": gap / (gap / 2).tanh() - 2,
    }[kl].sum()
    dense.assert_same_value_and_gradient(
        case.model.loss(case.feat, case.labels, case.mask),
        -(fit - 0.3 * divergence) / case.mask.sum(),
        [case.feat, *case.model.parameters()],
    )


@pytest.mark.parametrize("posterior", ["free", "smooth"])
def test_the_importance_weighted_bound_equals_the_dense_one(posterior):
    options = {"kl": "relaxed", "prior_temperature": 0.1, "importance_weighted": True}
    case = Case(dense.awkward_graph(), posterior, beta=0.3, **options)
    uniform = case.seeded_noise(3)
    b = (case.logits + uniform.logit()) / 0.5
    q, p = (
        LogitRelaxedBernoulli(torch.tensor(temperature, dtype=torch.float64), logits=logits)
        for temperature, logits in ((0.5, case.logits), (0.1, case.prior.logit()))
    )
    log_weights = case.fits(b.sigmoid()) - 0.3 * (q.log_prob(b) - p.log_prob(b)).sum(dim=1)
    dense.assert_same_value_and_gradient(
        case.model.loss(case.feat, case.labels, case.mask),
        -log_weights.exp().mean().log() / case.mask.sum(),
        [case.feat, *case.model.parameters()],
    )
    with pytest.raises(SettingError, match="Train on the whole graph"):
        case.model.loss(case.feat, case.labels, case.mask, batch=torch.arange(3))


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize(
    ("network", "options"),
    [
        *((name, {}) for name in ("pagerank", "separate", "gcn", "mlp")),
        ("pagerank", {"propagation_steps": 11, "teleport": 0.4}),
    ],
)
def test_each_network_equals_its_dense_formula(network, options):
    case = Case(dense.awkward_graph(), network=network, bias=True, num_samples=1, **options)
    a = torch.zeros(7, 7, dtype=torch.float64)
    a[case.low, case.high] = case.relaxed(case.seeded_noise(1))[0]
    a, net = a + a.T, case.model.network
    normalised, h = dense.normalised(a + torch.eye(7)), case.feat
    for depth, (weight, bias) in enumerate(zip(net.weights, net.biases, strict=True)):
        h = (h.relu() if depth else h) @ weight.T
        if network == "separate":
            h = h[:, : len(bias)] + a @ h[:, len(bias) :] / a.sum(1, keepdim=True).clamp(min=1)
        h = (normalised @ h if network == "gcn" else h) + bias
    z, teleport = h, options.get("teleport", 0.15)
    for _ in range(options.get("propagation_steps", 8) if network == "pagerank" else 0):
        z = (1 - teleport) * normalised @ z + teleport * h
    ours = case.model(case.feat)[:, 0]
    dense.assert_same_value_and_gradient(ours, z, [case.feat, *case.model.parameters()])


@pytest.mark.usefixtures("each_path")
def test_leaving_out_negligible_pairs_changes_no_value_or_gradient():
    case = Case(dense.awkward_graph(), beta=0)
    off = 30.0 * (torch.arange(len(case.logits)) % 3 > 0)
    case.model.edges.posterior.residual.data[case.model.edges.support.slots] -= off
    case.logits = case.logits - off
    expected = -case.fits(case.relaxed(case.seeded_noise(3))).mean() / case.mask.sum()
    ours = case.model.loss(case.feat, case.labels, case.mask)
    dense.assert_same_value_and_gradient(ours, expected, list(case.model.parameters()))


def test_the_consistency_penalty_equals_its_formula_after_warming_up():
    case = Case(dense.awkward_graph(), consistency=2.0, refresh_every=0)
    assert case.model.elbo(case.feat, case.labels, case.mask).penalty == 0
    for _ in range(50):
        case.model.train().loss(case.feat, case.labels, case.mask)
    p = case.probabilities(case.relaxed(case.seeded_noise(3)))
    target = dense.rownorm(p.detach().mean(dim=0) ** 3)
    expected = 2.0 * (1 / 7) * -(target * p.log()).sum(dim=2).mean()
    ours = case.model.elbo(case.feat, case.labels, case.mask).penalty
    dense.assert_same_value_and_gradient(ours, expected, list(case.model.parameters()))


def test_uncertainty_is_the_entropy_and_the_mutual_information():
    case = Case(dense.awkward_graph(), num_samples=8)
    p = case.probabilities(case.relaxed(case.seeded_noise(8))).detach()
    total = -(p.mean(dim=0) * p.mean(dim=0).log()).sum(dim=1)
    information = (p * (p / p.mean(dim=0)).log()).sum(dim=2).mean(dim=0)
    torch.testing.assert_close(case.model.uncertainty(case.feat, 8), (total, information))


def test_prediction_is_the_mean_of_the_probabilities_even_in_training_mode():
    case = Case(dense.awkward_graph(), num_samples=8, dropout=0.5)
    expected = case.probabilities(case.relaxed(case.seeded_noise(8))).mean(dim=0)
    torch.testing.assert_close(case.model.train().predict(case.feat, 8), expected)


@pytest.mark.parametrize(("samples", "repeats"), [(2000, 40), (2, 4000)])
def test_the_score_function_gradient_agrees_with_enumeration(samples, repeats):
    case = Case(dgl.graph(([0, 1], [1, 2])), gradient="score", num_samples=samples)
    graphs = torch.tensor(list(itertools.product([0.0, 1.0], repeat=3)), dtype=torch.float64)
    chance = torch.distributions.Bernoulli(logits=case.logits).log_prob(graphs).sum(dim=1).exp()
    case.assert_estimate_is_close_to(chance @ case.fits(graphs), repeats)


def test_the_reparameterised_gradient_agrees_with_integration():
    case = Case(dgl.graph(([0, 1], [1, 2])), num_samples=2000)
    points, widths = (torch.from_numpy(x) / 2 for x in np.polynomial.legendre.leggauss(40))
    uniform = torch.cartesian_prod(*[points + 0.5] * 3)
    volume = torch.cartesian_prod(*[widths] * 3).prod(dim=1)
    case.assert_estimate_is_close_to(volume @ case.fits(case.relaxed(uniform)), 40)


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_samples_come_up_as_often_as_the_posterior_graph_says(idtype):
    model = Case(dense.awkward_graph(idtype)).model
    learned = model.posterior_graph()
    probability = dense.adjacency(learned, learned.edata["probability"])
    observed = dense.adjacency(learned, learned.edata["observed"].double())
    given = dense.adjacency(dense.awkward_graph()).fill_diagonal_(0)
    assert observed.bool().equal(given + given.T > 0)
    samples = torch.stack([dense.adjacency(model.sample()) for _ in range(600)])
    assert samples.equal(samples.mT)
    torch.testing.assert_close(samples.mean(dim=0), probability, atol=0.08, rtol=0)
    relaxed = model.sample(relaxed=True)
    assert 0 < relaxed.edata["weight"].min() < relaxed.edata["weight"].max() <= 1
    assert learned.idtype == relaxed.idtype == idtype


def two_clusters():
    labels = torch.arange(40) % 2
    source = torch.randint(40, (120,))
    target = (source + 2 * torch.randint(20, (120,)) + (torch.arange(120) < 30)) % 40
    return (
        dgl.graph((source, target), num_nodes=40),
        torch.randn(40, 6) + labels[:, None] - 0.5,
        labels,
    )


@pytest.mark.parametrize("options", [{}, {"gradient": "score", "num_samples": 16}], ids=str)
def test_training_lowers_the_belief_in_edges_across_classes(options):
    graph, feat, labels = two_clusters()
    model = VGCN(graph, feat, 8, 2, prior=EdgePrior(0.5), beta=0.01, dropout=0, **options)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(120):
        optimizer.zero_grad()
        model.loss(feat, labels, torch.ones(40, dtype=torch.bool)).backward()
        optimizer.step()
    learned = model.posterior_graph()
    source, target = learned.edges()
    across, observed = labels[source] != labels[target], learned.edata["observed"]
    belief = learned.edata["probability"]
    assert belief[observed & across].mean() < belief[observed & ~across].mean() - 0.15


def test_only_training_calls_refresh_the_support():
    graph, feat, labels = two_clusters()
    model = VGCN(graph, feat, 8, 2, refresh_every=2)
    model.edges.posterior.residual.data.fill_(-1)

    def support_after(calls):
        for _ in range(calls):
            model.loss(feat, labels, torch.arange(10))
        return model.edges.support.keys.tolist()

    first = support_after(0)
    model.eval()
    assert support_after(5) == first
    model.train()
    assert support_after(2) == first
    assert support_after(1) != first


def test_masks_ids_and_unlabelled_nodes_give_one_loss():
    graph, feat, labels = two_clusters()
    model, mask = VGCN(graph, feat, 8, 2), torch.arange(40) < 10
    spellings = [
        (labels, mask),
        (labels.byte(), mask.byte()),
        (labels.numpy(), list(range(10))),
        (labels, mask.long()),
        (labels[:, None], torch.arange(10)),
        (torch.where(mask, labels, -1), torch.ones(40, dtype=torch.bool)),
        (torch.where(mask, labels, torch.nan), torch.arange(40)),
    ]
    losses = set()
    for spelling in spellings:
        torch.manual_seed(0)
        losses.add(copy.deepcopy(model).loss(feat, *spelling).item())
    assert len(losses) == 1


def test_class_weights_act_as_in_torchs_cross_entropy():
    graph, feat, labels = two_clusters()
    model, nodes = VGCN(graph, feat, 8, 2, beta=0).eval(), torch.arange(13)
    weight = torch.tensor([0.2, 3.0])
    torch.manual_seed(1)
    ours = model.loss(feat, labels, nodes, class_weight=weight)
    torch.manual_seed(1)
    by_sample = model(feat)[nodes].unbind(dim=1)
    losses = [torch.nn.functional.cross_entropy(x, labels[nodes], weight) for x in by_sample]
    dense.assert_same_value_and_gradient(ours, sum(losses) / 3, list(model.parameters()))


@pytest.mark.parametrize("posterior", ["free", "shared", "smooth"])
@pytest.mark.parametrize("kind", ["fixed", "no candidates", "more candidates", "listed", "fitted"])
def test_saved_weights_load_under_their_stored_prior(kind, posterior):
    graph, feat, _ = two_clusters()
    listed = {"pairs": torch.tensor([[0, 39]]), "probabilities": torch.tensor([0.3])}
    options = {
        "fixed": dict,
        "no candidates": lambda: {"candidates": 0},
        "more candidates": lambda: {"candidates": 30},
        "listed": lambda: {"prior": EdgePrior(**listed), "candidates": 1},
        "fitted": lambda: {"prior": fit_prior(graph, feat)},
    }[kind]()
    saved = dense.randomised(VGCN(graph, feat, 8, 2, posterior, **options))
    saved.refresh()
    loaded = VGCN(graph, feat, 8, 2, posterior, prior=stored_prior(saved.state_dict())).double()
    loaded.load_state_dict(saved.state_dict())
    torch.testing.assert_close(*(x.predict_on_mean_graph(feat.double()) for x in (loaded, saved)))


@pytest.mark.parametrize(
    ("call", "third"),
    [("forward", 0), ("forward", 1), ("predict", 0), ("uncertainty", 0), ("loss", 1)],
)
def test_a_graph_in_a_call_is_refused_with_the_right_call(call, third):
    graph, feat, labels = two_clusters()
    with pytest.raises(DataError, match=r"write model\(feat\)"):
        getattr(VGCN(graph, feat, 8, 2), call)(graph, feat, *[labels] * third)


def test_multilabel_loss_is_binary_cross_entropy_on_known_entries():
    graph, feat, _ = two_clusters()
    model, labels = (
        VGCN(graph, feat, 8, 3, multilabel=True).eval(),
        torch.randint(2, (40, 3)).float(),
    )
    labels[0, 1] = torch.nan
    torch.manual_seed(1)
    ours = model.elbo(feat, labels, torch.arange(40)).log_likelihood
    torch.manual_seed(1)
    p = model(feat).sigmoid()
    expected = (labels[:, None] * p.log() + (1 - labels[:, None]) * (1 - p).log()).nansum() / 3
    torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"importance_weighted": True}, "Set kl=relaxed"),
        ({"posterior": "smoth"}, "Did you mean 'smooth'"),
        ({"gradient": "score", "num_samples": 1}, "2 or more"),
        ({"temperature": 0}, "temperature must be above 0"),
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"teleport": 0.2}, "unless the network is"),
        ({"network": "pagerank", "propagation_steps": 0}, "1 or more"),
        ({"network": torch.nn.Linear}, "an instance of"),
        ({"prior": 0.5}, "an EdgePrior"),
        ({"candidates": -1}, "candidates"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(SettingError, match=message):
        VGCN(dense.awkward_graph(), torch.randn(7, 2), 4, 2, **options)


@pytest.mark.parametrize(
    ("labels", "mask", "message"),
    [
        ([0, 1, 2, 0, 0, 0, 0], [True] * 7, "row 2: 2 must be a class from 0 to 1"),
        ([0, 1], [True] * 7, "labels has shape"),
        ([0] * 7, [True] * 3, "train_mask has shape"),
        ([0] * 7, [2, -1], "node id -1"),
        ([-1] * 7, [True] * 7, "no labelled node"),
    ],
)
def test_bad_labels_are_refused(labels, mask, message):
    feat = torch.randn(7, 2)
    with pytest.raises(DataError, match=message):
        VGCN(dense.awkward_graph(), feat, 4, 2).loss(feat, torch.tensor(labels), torch.tensor(mask))
