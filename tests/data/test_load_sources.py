from pathlib import Path

import dgl
import pytest
import torch

from dgl_gsl.data import load
from dgl_gsl.errors import DataError, SettingError


def toy_graph(**ndata):
    graph = dgl.graph(([0, 1, 2, 2], [1, 0, 2, 1]), num_nodes=4, idtype=torch.int32)
    graph.ndata.update({name: torch.as_tensor(values) for name, values in ndata.items()})
    return graph


class Graphs(dgl.data.DGLDataset):
    def __init__(self, *items, name="toy"):
        self.items = items
        super().__init__(name, raw_dir="unused")

    def process(self):
        pass

    def __getitem__(self, index):
        return self.items[index]

    def __len__(self):
        return len(self.items)


class OgbStyle(list):
    name = "ogbn-proteins"

    def get_idx_split(self):
        return {
            "train": torch.tensor([1, 0]),
            "valid": torch.tensor([2]),
            "test": torch.tensor([3]),
        }


def test_digits_has_few_labels_and_a_homophilous_graph():
    data = load("Digits")
    source, target = data.graph.edges()
    assert data.features.shape == (1797, 64)
    assert data.graph.in_degrees().min() == 10
    assert (data.labels[source] == data.labels[target]).float().mean() > 0.9
    for split in data.splits:
        assert data.labels[split.train].bincount().tolist() == [10] * 10
        assert data.labels[split.val].bincount().tolist() == [30] * 10
        assert split.test.sum() == 1397
    assert not torch.equal(data.splits[0].train, data.splits[1].train)
    assert load(data) is data


def test_a_graph_is_read_and_left_unchanged(pairs_in):
    graph = toy_graph(
        feat=torch.eye(4, dtype=torch.bfloat16, requires_grad=True),
        label=[0, 1, 1, -1],
        train_mask=torch.tensor([1, 1, 0, 1], dtype=torch.uint8),
        valid_mask=[False, False, True, False],
    )
    data = load(graph)
    assert pairs_in(data) == [(0, 1), (1, 2)]
    assert (data.graph.idtype, len(data.graph.ndata)) == (torch.int64, 0)
    assert torch.equal(data.features, torch.eye(4))
    assert data.splits[0].train.tolist() == [True, True, False, False]
    assert data.splits[0].val.tolist() == [False, False, True, False]
    assert graph.ndata["train_mask"].tolist() == [1, 1, 0, 1]


def test_dgl_masks_hold_a_split_in_each_column():
    data = load(Graphs(toy_graph(label=[0, 1, 0, 1], train_mask=torch.ones(4, 4).triu())))
    assert (data.name, data.ogb_name) == ("toy", None)
    assert [int(split.train.sum()) for split in data.splits] == [1, 2, 3, 4]


def test_an_ogb_style_dataset_gives_labels_splits_and_edge_features():
    graph = dgl.graph(([0, 1, 1, 2], [1, 0, 2, 1]), num_nodes=4)
    graph.edata["feat"] = torch.tensor([[2.0], [2.0], [4.0], [4.0]])
    data = load(OgbStyle([(graph, torch.tensor([[0, 1], [1, 1], [1, 0], [0, 0]]))]))
    assert (data.ogb_name, data.metric) == ("ogbn-proteins", "rocauc")
    assert data.features.flatten().tolist() == [2, 3, 4, 0]
    assert data.splits[0].val.tolist() == [False, False, True, False]


def test_ogbs_labels_are_classes_however_seldom_they_repeat():
    labels = torch.arange(30)[:, None] ** 2
    assert load(OgbStyle([(dgl.rand_graph(30, 60), labels)])).num_classes == 30


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("corra", SettingError, "Did you mean 'cora'"),
        ("ogbn_arxiv", SettingError, "Did you mean 'ogbn-arxiv'"),
        ("ogbn-mag", SettingError, "not supported"),
        ("ogbg-ppa", SettingError, "not supported"),
        ("absent.npz", DataError, "absent.npz does not exist"),
        (Path("cora"), DataError, "cora does not exist"),
        (".", DataError, "is a folder"),
        (torch.eye(3), DataError, "Cannot load a Tensor"),
        (toy_graph(label=[0, 1, 0, -3]), DataError, r"ndata\['label'\], row 3"),
        (toy_graph(label=[0, 1, 0, 1], embedding=torch.eye(4)), DataError, "'embedding'"),
        (Graphs(toy_graph(), toy_graph()), DataError, "holds 2 graphs"),
        (OgbStyle([(toy_graph(), torch.arange(5))]), DataError, "5 labels for 4 nodes"),
        (OgbStyle([({}, torch.arange(4))]), DataError, "must be a DGLGraph"),
    ],
)
def test_bad_sources(source, error, message):
    with pytest.raises(error, match=message):
        load(source)
