"""When a folder holds the same run, in this format and in format 1."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from dgl_gsl.cli import main
from dgl_gsl.data import Tables
from dgl_gsl.data.links import Links
from dgl_gsl.errors import DataWarning, RunFolderError
from dgl_gsl.pipeline import Load, Save, predict, read_result, run
from dgl_gsl.report import write_report
from tests import toy

STORED = Path(__file__).resolve().parents[1] / "released/stored"
NODES, EDGES = (pd.read_csv(STORED / f"data/tables/{name}.csv") for name in ("nodes", "edges"))
EACH_EPOCH = {"epochs": 1, "evidence": "features", "checkpoint_every": 1}
CHANGES = [
    (Tables(NODES.replace("north", "northern"), EDGES), "column 'region'"),
    (Tables(NODES.assign(spend=NODES.spend * 2), EDGES), "column 'spend'"),
    (
        Tables(NODES, EDGES.assign(weight=EDGES.weight * 2)),
        "the unit of the weights(, the edges as given)?",
    ),
    (Tables(NODES.replace("seller", "vendor"), EDGES), "classes"),
    (Tables(*(x.replace(NODES.id[0], "renamed") for x in (NODES, EDGES))), "ids"),
]


def train(data):
    return run(data, "mlp", settings={"epochs": 1}, out="run", progress=False)


@pytest.mark.parametrize("version", [1, 4])
def test_a_change_that_leaves_the_tensors_alone_is_other_data(version):
    record = dict(train(Tables(NODES, EDGES)).result)
    if version == 1:
        del record["data"]["details"], record["notices"]
        Path("run/result.json").write_text(json.dumps(record | {"format_version": 1}))
        Path("run/sample.safetensors").unlink()
    for data, named in CHANGES:
        with pytest.raises(RunFolderError, match=rf"differs in {named}\)"):
            train(data)
    assert train(Tables(NODES.iloc[:, ::-1], EDGES[::-1])).result["format_version"] == version
    assert len(predict("run", Tables(NODES, EDGES))) == len(NODES)
    assert write_report("run").exists()


def test_an_unfinished_run_does_not_resume_on_other_data():
    with Save("run").claiming(Load(Tables(NODES, EDGES))()) as checkpoints:
        (checkpoints / "0-0-training.safetensors").touch()
    assert Save("run").finished(Load(Tables(NODES, EDGES))()) is None
    for data, named in CHANGES:
        with pytest.raises(RunFolderError, match=rf"unfinished run \(it differs in {named}\)"):
            Save("run").finished(Load(data)())


def test_a_released_run_is_found_in_its_default_folder_and_other_data_is_not(capsys):
    shutil.copytree(STORED / "data/tables", "tables")
    old = shutil.copytree(STORED / "finished/gcn-tables", "runs/tables-gcn-0123abcd")
    words = ["run", "tables", "--model", "gcn", "--set", "epochs=30", "lr=0.03", "hidden=8"]
    main(words)
    assert f"Finished earlier, in {Path(old)}" in capsys.readouterr().err
    NODES.replace("north", "northern").to_csv("tables/nodes.csv", index=False)
    with pytest.raises(SystemExit):
        main([*words, "--out", old])
    assert "differs in column 'region'" in capsys.readouterr().err
    main(words)
    assert sorted(read_result(x)["format_version"] for x in Path("runs").iterdir()) == [1, 4]


@pytest.mark.filterwarnings("ignore::dgl_gsl.errors.DataWarning")
def test_all_that_the_dataset_keeps_counts_but_the_order_of_its_edges():
    source, target = toy.arrays()["edges"].T.astype(np.int32)
    words, rows = pa.array(map(str, range(toy.NODES))), np.arange(len(source))
    columns = {"via": pa.array(rows.astype(str)), "vector": np.eye(len(rows), 2)}
    links = Links(source, target, time=rows / 2, columns=columns)
    kinds = {"kinds": torch.arange(toy.NODES) % 2, "kind_names": ("user", "film")}
    data = replace(toy.dataset(), links=links, texts={"bio": words}, display_names=words, **kinds)
    first = train(data).result
    assert train(replace(data, links=links.take(rows[::-1].copy()))).result == first
    for changes, named in [
        ({"links": replace(links, source=target, target=source)}, "the edges as given"),
        ({"links": replace(links, time=links.time[::-1])}, "the edges as given"),
        ({"links": replace(links, columns=columns | {"via": columns["via"][::-1]})}, "the edges"),
        ({"links": None}, "the edges as given"),
        ({"kinds": 1 - data.kinds}, "kinds"),
        ({"kind_names": ("user", "book")}, "kinds"),
        ({"texts": {"bio": words[::-1]}}, "the text in 'bio'"),
        ({"display_names": words[::-1]}, "display names"),
    ]:
        with pytest.raises(RunFolderError, match=f"differs in {named}"):
            train(replace(data, **changes))


def begun_in_format_1(data, monkeypatch):
    """Stops a run before its result. Returns the probabilities that it would have had."""
    whole = run(data, "mlp", settings=EACH_EPOCH, progress=False).probabilities
    with monkeypatch.context() as patch:
        patch.setattr("dgl_gsl.pipeline.run_folder.write", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(data, "mlp", settings=EACH_EPOCH, out="run", progress=False)
    owner = Path("run/checkpoint/run.json")
    record = json.loads(owner.read_text()) | {"format_version": 1}
    del record["data"]["details"]
    owner.write_text(json.dumps(record))
    return whole


@pytest.mark.parametrize("is_table", [True, False])
def test_an_earlier_run_goes_on_with_its_data_as_it_was_read_then(is_table, monkeypatch):
    if is_table:
        days = np.datetime64("2020-01-01") + np.arange(len(NODES))
        nodes = NODES.assign(joined=days.astype(str), label=NODES.label.fillna("NA"))
        data = Tables(nodes, EDGES)
        whole = begun_in_format_1(replace(data, ignore=["joined"], real=["NA"]), monkeypatch)
    else:
        whole = begun_in_format_1(toy.write(), monkeypatch)
        data = toy.write(edge_weight=np.arange(200))
    for resumed in (1, 0):  # the second time it is finished
        with pytest.warns(DataWarning, match="read as by the earlier version"):
            state = run(data, "mlp", settings=EACH_EPOCH, out="run", progress=False)
        assert state.resumed_from_epoch == resumed
        torch.testing.assert_close(state.probabilities, whole)
    np.testing.assert_allclose(predict("run", data).iloc[:, 3:], whole, atol=1e-6)


def test_an_earlier_run_that_missed_its_edges_asks_before_it_goes_on(monkeypatch):
    begun_in_format_1(Tables(NODES), monkeypatch)
    with pytest.raises(RunFolderError, match="add --edges none"):
        run(Tables(NODES, EDGES), "mlp", settings=EACH_EPOCH, out="run")
