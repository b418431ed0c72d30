"""DIFFormer inside a plain DGL training loop, on digits, with its graph and without."""

import torch
import torch.nn.functional as F

from dgl_gsl.data import load
from dgl_gsl.nn import DIFFormer


def main() -> None:
    data = load("digits")
    feat, labels, split = data.features / 16, data.labels, data.choose_split(seed=0)

    for name, graph in (("with the graph", data.graph), ("attention alone", None)):
        torch.manual_seed(0)
        model = DIFFormer(feat.shape[1], hidden_feats=64, out_feats=data.num_classes)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for _ in range(100):
            optimizer.zero_grad()
            F.cross_entropy(model(graph, feat)[split.train], labels[split.train]).backward()
            optimizer.step()

        model.eval()
        with torch.no_grad():
            hits = model(graph, feat).argmax(dim=1) == labels
            attended = model.attention(graph, feat, nodes=torch.tensor([0]))[0].topk(5).indices
        print(f"{name}, test accuracy: {hits[split.test].float().mean():.1%}")
        print(
            f"  node 0, a {labels[0]}, attends most to nodes of class {labels[attended].tolist()}"
        )


if __name__ == "__main__":
    main()
