from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_gsl.data import Dataset, Split, draw_split
from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.transforms import AddEdges


def toy(**changes):
    arrays = {"labels": [0, 1] * 10, "edges": [[0, 1]], "features": torch.eye(20)}
    return Dataset.from_arrays(**arrays | changes)


@given(st.lists(st.integers(-1, 4), max_size=80), st.integers(0, 2**40))
def test_a_drawn_split_is_stratified_and_covers_the_labelled_nodes(labels, seed):
    labels = torch.tensor([*labels, 5, 6, 6])
    split = draw_split(labels, seed)
    assert torch.equal(split.train.int() + split.val.int() + split.test.int(), (labels >= 0).int())
    for label in labels[labels >= 0].unique():
        members = labels == label
        assert split.train[members].any()
        assert (
            split.val[members].sum() == split.test[members].sum() == round(int(members.sum()) / 5)
        )


def test_a_drawn_split_depends_on_the_seed_alone():
    data = toy()
    assert torch.equal(data.choose_split(1).test, data.choose_split(1).test)
    assert not torch.equal(data.choose_split(1).test, data.choose_split(2).test)


def test_multi_label_nodes_are_drawn_as_one_class():
    labels = torch.cat([torch.eye(10), torch.full((3, 10), float("nan"))])
    split = draw_split(labels, 0)
    assert [int(mask[:10].sum()) for mask in (split.train, split.val, split.test)] == [6, 2, 2]
    assert not (split.train | split.val | split.test)[10:].any()


def test_stored_splits_are_chosen_by_seed_or_index():
    data = toy(train=torch.eye(3, 20))
    assert data.choose_split(4) is data.splits[1]
    assert data.choose_split(4, index=0) is data.splits[0]
    for index in (3, -1):
        with pytest.raises(SettingError, match="from 0 to 2"):
            data.choose_split(0, index)
    with pytest.raises(SettingError, match="stores 0"):
        toy().choose_split(0, index=0)


def test_a_split_made_by_hand_is_checked():
    yes, no = torch.tensor([True]), torch.tensor([False])
    with pytest.raises(DataError, match="train and val overlap"):
        Split(yes, yes, no)
    with pytest.raises(DataError, match="train is empty"):
        Split(no, yes, no)


def test_the_fingerprint_follows_content_and_not_names():
    data = toy()
    assert toy(name="other", edges=[[1, 0], [1, 1]]).fingerprint() == data.fingerprint()
    variants = [
        data,
        replace(data, graph=AddEdges(1)(data.graph)),
        toy(features=None),
        toy(features=2 * torch.eye(20)),
        toy(labels=[1, 0] * 10),
        toy(train=torch.eye(1, 20)),
    ]
    assert len({variant.fingerprint() for variant in variants}) == len(variants)


def test_a_split_refuses_masks_that_torch_would_read_as_ids():
    with pytest.raises(DataError, match="train must be a bool tensor"):
        Split(torch.tensor([1, 0]), torch.tensor([0, 1]), torch.tensor([0, 0]))


def test_a_class_may_be_named_none():
    data = Dataset.from_arrays(labels=np.array(["None", "Mild", None], dtype=object))
    assert (data.class_names, data.labels.tolist()) == (("Mild", "None"), [1, 0, -1])
