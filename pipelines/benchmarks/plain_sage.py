"""The peer of a whole run: GraphSAGE in plain DGL, with no part of dgl_gsl.

python pipelines/benchmarks/plain_sage.py CASE.npz

Three layers, 64 wide, with LayerNorm. It trains for 200 epochs on the file's first split, and
prints the test score of the best on validation: ROC-AUC for two classes, and otherwise accuracy.
"""

import sys
from itertools import pairwise

import dgl
import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

_WIDTH, _EPOCHS = 64, 200


class Sage(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        sides = pairwise([features, _WIDTH, _WIDTH, classes])
        self.layers = nn.ModuleList(dgl.nn.SAGEConv(*side, "mean") for side in sides)
        norm = nn.LayerNorm(_WIDTH, elementwise_affine=False)
        self.between = nn.Sequential(norm, nn.ReLU(), nn.Dropout(0.5))

    def forward(self, graph: dgl.DGLGraph, h: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            h = layer(graph, self.between(h) if depth else h)
        return h


def score_of(logits: Tensor, labels: Tensor) -> float:
    if logits.shape[1] == 2:
        return roc_auc_score(labels, logits.diff()[:, 0])
    return float(logits.argmax(dim=1).eq(labels).double().mean())


def main(path: str) -> None:
    with np.load(path) as arrays:
        names = "node_features", "node_labels", "edges", "train_masks", "val_masks", "test_masks"
        feat, labels, edges, *masks = (torch.from_numpy(arrays[name]) for name in names)
    graph = dgl.to_bidirected(dgl.graph(edges.unbind(dim=1), num_nodes=len(labels)))
    train, val, test = (mask[0] for mask in masks)
    torch.manual_seed(0)
    model, best = Sage(feat.shape[1], int(labels.max()) + 1), -np.inf
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-5)
    for _ in range(_EPOCHS):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model.train()(graph, feat)[train], labels[train]).backward()
        optimizer.step()
        with torch.no_grad():
            logits = model.eval()(graph, feat)
        if (score := score_of(logits[val], labels[val])) > best:
            best, of_test = score, logits[test]
    print(f"{100 * score_of(of_test, labels[test]):.1f}")


if __name__ == "__main__":
    main(sys.argv[1])
