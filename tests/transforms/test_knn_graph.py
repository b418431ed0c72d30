import sys

import dgl
import pytest
import torch

from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.transforms import KNNGraph


def test_nearest_neighbours_replace_the_edges():
    graph = dgl.graph(([0, 4], [2, 4]), idtype=torch.int32)
    graph.ndata["h"] = torch.tensor([[1, 0], [9, 1], [0, 1], [1, 9], [0, 0]])
    result = KNNGraph(1, feat_name="h")(graph)
    assert sorted(torch.stack(result.edges(), 1).tolist()) == [[0, 1], [1, 0], [2, 3], [3, 2]]
    assert result.idtype == torch.int32
    assert torch.equal(result.ndata["h"], graph.ndata["h"])
    assert graph.num_edges() == 2


def test_bad_input_is_refused():
    graph = dgl.graph(([0], [1]))
    with pytest.raises(SettingError, match="k must be"):
        KNNGraph(0)
    with pytest.raises(DataError, match="no 'feat'"):
        KNNGraph(1)(graph)
    graph.ndata["feat"] = torch.tensor([[1.0], [float("nan")]])
    with pytest.raises(DataError, match="row 1"):
        KNNGraph(1)(graph)


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a DataLoader fork")
def test_it_works_in_a_forked_loader_after_the_parent_has_used_it():
    graph = dgl.graph(([], []), num_nodes=20)
    graph.ndata["feat"] = torch.randn(20, 3)
    expected = KNNGraph(3)(graph).num_edges()
    options = {"batch_size": None, "num_workers": 1, "timeout": 60}
    loader = torch.utils.data.DataLoader(
        [0], collate_fn=lambda _: KNNGraph(3)(graph).num_edges(), **options
    )
    assert list(loader) == [expected]
