import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgl_gsl.cli import main
from dgl_gsl.data import Tables, load
from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline import Load, Pipeline, Repair, State, Train, compare, predict, run, tune
from tests import toy

pytest.importorskip("optuna")

THIRDS = (np.arange(toy.NODES) // 30 + np.arange(3)[:, None]) % 3
DRAWN = dict.fromkeys(("train", "val", "test"))
STORED = {part: index == THIRDS for index, part in enumerate(DRAWN)}


def tuned(data, out="best.toml", **options):
    tune(data, "mlp", out, trials=1, settings={"epochs": 1}, **options)
    return out


@pytest.mark.parametrize("masks", [DRAWN, STORED], ids=["drawn", "stored"])
def test_another_seed_is_tested_on_nodes_that_tuning_never_saw(masks, monkeypatch, capsys):
    data, splits, call = toy.write(**masks), [], Train.__call__
    monkeypatch.setattr(Train, "__call__", lambda s, x: splits.append(x.split) or call(s, x))
    recipe = tuned(data, seeds=(1, 2))
    seen = np.any([(split.train | split.val).numpy() for split in splits], axis=0)
    splits.clear()

    state = run(data, recipe=recipe, seed=5, corrupt="add:0.5", out="run", progress=False)
    compare(data, ["gcn", recipe], settings={"epochs": 1}, seeds=2, progress=False)
    main(["run", data, "--recipe", recipe, "--seed", "3", "--out", "other"])
    assert "the split that the recipe was tuned on" in capsys.readouterr().out
    splits.append(Pipeline(Load(data), Train(recipe))(State(0)).split)
    del splits[-2]  # what Load gave, before Train moved it
    assert len(splits) == 7
    for split in splits:
        np.testing.assert_array_equal(split.test, ~seen)
    np.testing.assert_allclose(predict("run").iloc[:, 3:], state.probabilities, atol=1e-6)

    other = toy.dataset(labels=np.arange(toy.NODES) % 2, **DRAWN)
    released = re.sub(r"\[tuned_on\].*?\n\n", "", Path(recipe).read_text(), flags=re.DOTALL)
    Path("released.toml").write_text(released)
    for given, name in ((other, recipe), (data, "released.toml")):
        split = run(given, name, seed=3, progress=False).split
        assert split.test.equal(load(given).choose_split(3).test)


def test_nodes_are_known_by_their_ids_when_rows_move_and_are_added():
    rows = np.arange(99)
    every = pd.DataFrame({"id": rows, "label": rows % 3, "x": np.sin(rows)})
    recipe, first = tuned(Tables(every[:90])), load(Tables(every[:90])).choose_split(0)
    seen = rows[:90][~first.test]
    for seed, nodes in enumerate([every.iloc[np.roll(rows[:90], 3)], every[::-1]]):
        nodes.to_csv("nodes.csv", index=False)
        state = run("nodes.csv", recipe=recipe, seed=seed, out=str(seed), progress=False)
        assert state.split.test.sum() >= first.test.sum()
        assert not np.isin(nodes.id[state.split.test.numpy()], seen).any()
        np.testing.assert_allclose(predict(str(seed)).iloc[:, 3:], state.probabilities, atol=1e-6)
    with pytest.raises(SettingError, match="none is left to test on"):
        run(Tables(every.iloc[seen]), recipe=recipe)


def test_a_split_that_cannot_be_moved_is_refused():
    data = toy.dataset(**STORED)
    first, second = tuned(data, "a.toml"), tuned(data, "b.toml", split=1)
    with pytest.raises(SettingError, match=r"tuned on 30 of this split's test nodes.*with split 0"):
        run(data, first, split=2)
    with pytest.raises(SettingError, match="tuned on 30"):
        Pipeline(Load(data), Repair(), Train(first))(State(1))
    with pytest.raises(SettingError, match="different splits"):
        compare(data, [first, second])


def test_splits_that_share_their_test_nodes_stay_as_they_are():
    halves = np.stack([THIRDS[0] == 0, THIRDS[0] == 1])
    data = toy.dataset(train=halves, val=halves[::-1])
    assert run(data, tuned(data), seed=1, progress=False).config["split"] == 1
