"""VGCN inside a plain DGL training loop, on digits with a fake link for each real one."""

import torch

from dgl_gsl.data import load
from dgl_gsl.nn import VGCN, fit_prior
from dgl_gsl.transforms import AddEdges


def main() -> None:
    torch.manual_seed(0)
    data = load("digits")
    graph = AddEdges(1.0)(data.graph)  # any DGLGraph
    feat, labels, split = data.features / 16, data.labels, data.choose_split(seed=0)

    prior = fit_prior(graph, feat, labels, split.train, split.val)
    model = VGCN(graph, feat, 64, data.num_classes, prior=prior, network="pagerank")
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(100):
        optimizer.zero_grad()
        model.loss(feat, labels, split.train, optimizer).backward()
        optimizer.step()

    hits = model.predict(feat).argmax(dim=1) == labels
    learned = model.posterior_graph()
    print(f"test accuracy: {hits[split.test].float().mean():.1%}")
    share = prior.audit.withheld or f"{prior.audit.fake_share:.1%}"
    print(f"estimated share of fakes: {share}")
    print(f"expected links: {learned.edata['probability'].sum() / 2:,.0f}")
    print(f"links in one sample: {model.sample().num_edges() // 2:,}")


if __name__ == "__main__":
    main()
