import dgl
import pytest
import torch

from dgl_gsl.ops.pairs import graph_of, pairs_of
from dgl_gsl.pipeline import predict, run
from dgl_gsl.structure import EdgeDistribution, EdgePrior, posteriors
from tests import dense, toy

PRIOR = EdgePrior(0.75, 1e-5)
REFERENCE = {"start_logit": -20.0, "kl": "relaxed", "temperature": 0.1}


def started(nodes, edges, **options):
    torch.manual_seed(0)
    graph = dgl.graph(tuple(torch.randint(nodes, (2, edges))), num_nodes=nodes)
    distribution = EdgeDistribution(graph, torch.randn(nodes, 3), "smooth", prior=PRIOR, **options)
    return distribution, dense.adjacency(graph_of(pairs_of(graph), nodes)) > 0


def dense_probabilities(distribution, linked):
    """Of the edges, and of all other pairs."""
    state = {name: x.double() for name, x in distribution.posterior.state_dict().items()}
    z, b = state["embedding"], state["bias"]
    rho = (z @ z.T + b + b[:, None] + state["start"] + state["shift"]).sigmoid()
    return rho[linked], rho[~linked & ~torch.eye(len(z), dtype=torch.bool)]


@pytest.mark.parametrize(
    ("nodes", "edges", "options"),
    [
        (300, 600, {"rank": 1000, **REFERENCE}),  # hubs hold every edge
        (300, 600, {"rank": 180, **REFERENCE}),  # hubs hold some
        (300, 600, {}),
        (200, 3000, {}),
        (10, 500, {}),  # complete
    ],
)
def test_the_start_holds_the_priors_graph(nodes, edges, options):
    distribution, linked = started(nodes, edges, **options)
    for _ in range(2):
        on_edges, elsewhere = dense_probabilities(distribution, linked)
        assert (on_edges - 0.75).abs().mean() < 0.06
        assert elsewhere.sum() < 0.02 * on_edges.sum()
        assert not distribution.posterior.bias.any()
        distribution.reset_parameters()


def test_with_no_edges_every_pair_starts_at_the_unobserved_prior():
    _, elsewhere = dense_probabilities(*started(30, 0, **REFERENCE))
    torch.testing.assert_close(elsewhere, torch.full_like(elsewhere, 1e-5), rtol=0.01, atol=0)


def test_adam_on_the_relaxed_kl_keeps_the_graph():
    distribution, linked = started(400, 800, rank=160, **REFERENCE)
    optimizer = torch.optim.Adam(distribution.parameters(), lr=0.01)
    for _ in range(100):
        optimizer.zero_grad()
        distribution.kl(distribution.logits()).backward()
        optimizer.step()
    assert dense_probabilities(distribution, linked)[0].quantile(0.05) > 0.6


def test_weights_hold_z_itself_whatever_the_kl():
    (saved, _), (loaded, _) = started(40, 60, **REFERENCE), started(40, 60, start_at_prior=False)
    loaded.load_state_dict(saved.state_dict())
    assert loaded.logits().equal(saved.logits())


def test_loading_a_run_does_not_fit_the_start(tmp_path, monkeypatch):
    settings = {"prior_observed": 0.75, "epochs": 1}
    run(
        toy.write(),
        recipe="vgcn-reference",
        settings=settings,
        out=tmp_path / "run",
        progress=False,
    )
    monkeypatch.setattr(posteriors, "factorise", lambda *_: pytest.fail("fitted again"))
    predict(tmp_path / "run")
