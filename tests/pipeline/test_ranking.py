"""Only the bad nodes have labels, and the run ranks the rest."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from dgl_gsl.cli import main
from dgl_gsl.data import Dataset, load
from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.evaluation.ranking import found_in_tops
from dgl_gsl.pipeline import Load, predict, read_result, read_table, run

COUNT = 400
NODES = np.arange(COUNT)
IS_BAD = NODES % 5 == 0
IS_KNOWN = np.isin(NODES, np.random.default_rng(0).permutation(NODES[IS_BAD])[:40])


def write(folder="data", count=COUNT, **columns):
    """Bad nodes differ in a column, and link to each other."""
    nodes, ids = np.arange(count), [f"<n{node}>" for node in range(count)]
    noise = np.random.default_rng(0).normal(size=(count, 2))
    label = np.where(np.isin(nodes, NODES[IS_KNOWN]), "bot", "")
    table = {"id": ids, "a": 3 * (nodes % 5 == 0) + noise[:, 0], "b": noise[:, 1], "label": label}
    pairs = [(ids[node], ids[node + step]) for step in (5, 10, 15) for node in range(count - step)]
    Path(folder).mkdir()
    pd.DataFrame(table | columns).to_csv(f"{folder}/nodes.csv", index=False)
    pd.DataFrame(pairs, columns=["source", "target"]).to_csv(f"{folder}/edges.csv", index=False)
    return folder


@pytest.mark.parametrize(("model", "epochs"), [("sage", 15), ("labelprop", 15), ("auto", 3)])
def test_a_model_finds_the_hidden_ones_also_among_those_that_trained_as_good(model, epochs):
    state = run(write(), model, settings={"epochs": epochs}, out="run", progress=False)
    table, trained = read_table("run/predictions.csv"), state.split.train.numpy()
    assert list(table) == ["node", "score", "rank"]
    assert table["rank"].isna().tolist() == IS_KNOWN.tolist()
    ranked = table.dropna().sort_values("rank")
    assert ranked["rank"].tolist() == list(range(1, 361))
    assert ranked["score"].is_monotonic_decreasing
    for among in (~IS_KNOWN & trained, ~IS_KNOWN & ~trained):
        assert roc_auc_score(IS_BAD[among], table["score"][among]) > 0.85
    assert trained[ranked.index[:50]].sum() in range(8, 13)  # their due is a fifth
    pd.testing.assert_frame_equal(predict("run"), table, check_dtype=False, atol=1e-6)


def test_a_ranking_is_explained_read_back_and_extended_to_new_nodes(capsys):
    main(["run", write(), "--model", "gcn", "--set", "epochs=15", "--out", "run"])
    printed, page = capsys.readouterr().out, Path("run/report.html").read_text(encoding="utf-8")
    table, result = read_table("run/predictions.csv"), read_result("run")
    first = table["node"][table["rank"].idxmin()]
    assert (first in printed, first in page, first.strip("<>") in page) == (True, False, True)
    assert all("not the chance" in text for text in (printed, page))
    assert {*result["test"]} == {"rocauc", "top_1", "top_5", "top_10", "intervals"}
    assert result["test_interval"][0] < 0.8  # it rests on eight bots

    again = run("data", "gcn", settings={"epochs": 15}, out="run")
    np.testing.assert_allclose(again.probabilities[:, 1], table["score"], atol=1e-7)
    assert again.scores["test"] == result["test"]

    grown = predict("run", write("grown", COUNT + 20))
    assert grown["rank"][:COUNT].isna().tolist() == IS_KNOWN.tolist()
    assert roc_auc_score(IS_BAD[:20], -grown["rank"][COUNT:]) > 0.9


def test_a_stored_split_places_the_labelled_nodes_and_few_of_the_rest_train():
    data = load(write(split=np.where(NODES < 300, "train", "test")))
    split = data.choose_split(seed=3)
    assert split.train[IS_KNOWN].tolist() == (NODES[IS_KNOWN] < 300).tolist()
    assert [int(mask[~IS_KNOWN].sum()) for mask in vars(split).values()] == [72, 0, 288]


def test_arrays_with_one_class_are_ranked_too():
    for labels, names in ((["", "bot", ""], None), ([np.nan, 1, np.nan], ["human", "bot"])):
        data = Dataset.from_arrays(labels=labels, class_names=names)
        assert (data.labels.tolist(), data.class_names[1]) == ([0, 1, 0], "bot")
        assert (data.only_positives, data.metric) == (True, "rocauc")


def test_what_cannot_be_ranked_is_refused():
    with pytest.raises(DataError, match=r"every node has the label 'bot'.*empty label"):
        load(write("all", label="bot"))
    with pytest.raises(DataError, match="No training node has a label"):
        Load(write("unseen", split=np.where(IS_KNOWN, "test", "train")))()
    with pytest.raises(DataError, match="If -1 is one of them"):
        Dataset.from_arrays(labels=[1, -1, -1])
    with pytest.raises(DataError, match="f1 cannot score"):
        Dataset.from_arrays(labels=["bot", ""], metric="f1")
    with pytest.raises(SettingError, match="ranking: use rocauc or ap"):
        Load(write(), metric="accuracy")()


def test_a_positive_is_found_if_it_beats_all_but_that_share_of_the_rest():
    scores = torch.cat([torch.arange(100.0), torch.tensor([98.5, 98, 90, 89])])
    found = found_in_tops(scores[:, None].expand(-1, 2), (torch.arange(104) >= 100).long())
    assert found == {
        "top_1": 1.5 / 4,
        "top_5": 2 / 4,
        "top_10": 3.5 / 4,
    }  # a tie at the cut is half
