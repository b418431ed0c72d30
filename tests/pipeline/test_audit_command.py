import csv
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import save_file

from dgl_gsl.auditing import audit_dataset
from dgl_gsl.cli import main
from dgl_gsl.data import load
from dgl_gsl.errors import DataError, DataWarning, RunFolderError
from dgl_gsl.pipeline import audit, predict, read_result, read_table, run
from dgl_gsl.report import audit_summary, write_report
from tests import toy
from tests.released.test_stored_runs import CASES, copied, files_in

COLUMNS = ["source", "target", "observed", "probability", "real_probability", "reason"]
HOSTILE = '=1+<script>alert(1)</script>[red]\x1b[2J|\n"'


def write_links(path="links.csv"):
    rows = [f"n{u},n{v}" for u, v in toy.arrays()["edges"]]
    Path(path).write_text("\n".join(rows))
    return path


def write_tables(name=lambda node: f"Page {node}"):
    arrays, ids = toy.arrays(), [f"n{node}" for node in range(toy.NODES)]
    nodes = {"id": ids, "label": arrays["labels"], "name": list(map(name, range(toy.NODES)))}
    Path("data").mkdir()
    pd.DataFrame(nodes | {"x": arrays["features"][:, 0]}).to_csv("data/nodes.csv", index=False)
    write_links("data/edges.csv")
    return "data"


@pytest.fixture(scope="module")
def links(tmp_path_factory):
    return load(write_links(tmp_path_factory.mktemp("links") / "links.csv"))


@pytest.fixture(scope="module")
def found(links):
    return audit_dataset(links)


@pytest.fixture
def audited_as(monkeypatch, found):
    """Spares a test the fit, and lets it say what the audit found."""

    def patch(**changes):
        given = replace(found, **changes)
        monkeypatch.setattr("dgl_gsl.pipeline.auditing.audit_dataset", lambda *_, **__: given)

    return patch


def test_one_file_of_edges_gives_ranked_tables_and_a_page(capsys):
    Path("mine.csv").write_text("n7,n2\nn3,n80\nn7,n2\n")
    main(f"audit {write_links()} --pairs mine.csv --out out".split())
    printed, page = capsys.readouterr().out, Path("out/report.html").read_text(encoding="utf-8")
    edges, nodes = read_table("out/edges.csv"), read_table("out/suspect_nodes.csv")
    assert (list(edges), list(nodes)) == (COLUMNS, ["node", "suspicion", "reason"])
    observed, candidates = (edges[edges["observed"] == flag] for flag in (1, 0))
    given = {frozenset((f"n{u}", f"n{v}")) for u, v in toy.arrays()["edges"] if u != v}
    assert set(map(frozenset, observed[["source", "target"]].to_numpy())) == given
    assert edges["observed"].is_monotonic_decreasing
    assert observed["real_probability"].is_monotonic_increasing
    assert candidates["real_probability"].is_monotonic_decreasing
    assert nodes["suspicion"].is_monotonic_decreasing
    assert sorted(nodes["node"]) == sorted(load("links.csv").node_ids.to_pylist())
    assert all(edges["reason"])
    assert all(nodes["reason"])
    top = edges.iloc[0]
    assert re.search(f"{top.source} - {top.target} .*{re.escape(top.reason)}", printed)
    assert f"<bdi>{nodes['node'][0]}</bdi>" in page

    own = read_table("out/scored_pairs.csv")
    assert own[["source", "target"]].agg("-".join, axis=1).tolist() == ["n7-n2", "n3-n80", "n7-n2"]
    listed = edges[edges["source"].isin(["n2", "n7"]) & edges["target"].isin(["n2", "n7"])]
    assert own.iloc[0, 2:].tolist() == listed.iloc[0, 2:].tolist()

    before = files_in(Path("out"))
    again = audit("links.csv", pairs=[("n7", "n2"), ("n3", "n80"), ("n7", "n2")], out="out")
    assert files_in(Path("out")) == before
    assert again.result == read_result("out")
    for frame, table in (
        (again.edges, edges),
        (again.suspect_nodes, nodes),
        (again.scored_pairs, own),
    ):
        pd.testing.assert_frame_equal(frame, table, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("source,target\nn1,n2\nn3,x9\n", "mine.csv, line 3, column 'target': 'x9' is none of"),
        (
            "n1,n2\nN3,n4\n",
            "line 2, column '1': 'N3' is none of the data's nodes. Did you mean 'n3'",
        ),
        ("n1,n2\nn4,n4\n", "line 2, column '2': 'n4' is both ends"),
        ("n1,n/b\nn3,4\nn5,6\n", "'n1' and 'n/b', is neither a header nor a pair"),
        ("source,target\n", "lists no pairs"),
        ("n1\nn2\n", "lists no pairs"),
    ],
)
def test_a_bad_pair_is_refused_by_its_place_before_any_work(links, text, complaint):
    Path("mine.csv").write_text(text)
    with pytest.raises(DataError, match=re.escape(complaint)):
        audit(links, pairs="mine.csv", out="out")
    assert not Path("out").exists()


def test_the_pairs_may_stand_under_any_header_among_other_columns(links, audited_as, found):
    audited_as()
    (u, v), (x, y) = np.array(links.node_ids)[found.pairs[:2]]
    Path("mine.csv").write_text(f"note,bait,prey\nnew,{v},{u}\nold,{x},{y}\n")
    with pytest.warns(DataWarning, match="taken for a header"):
        table = audit(links, pairs="mine.csv").scored_pairs
    assert table[["source", "target"]].to_numpy().tolist() == [[v, u], [x, y]]
    assert table["real_probability"].tolist() == found.real_probability[:2].tolist()


def test_no_other_folder_or_file_is_replaced(links, audited_as):
    audited_as()
    audit(links, out="out")
    with pytest.raises(RunFolderError, match=r"different run .*seed"):
        audit(links, seed=1, out="out")
    with pytest.raises(RunFolderError, match="different run"):
        run(toy.dataset(), "mlp", out="out")
    with pytest.raises(RunFolderError, match="holds an audit"):
        predict("out")
    for name in ("edges.csv", "suspect_nodes.csv", "report.html"):
        Path(name[:-4]).mkdir()
        Path(name[:-4], name).write_text("mine")
        with pytest.raises(RunFolderError, match=name):
            audit(links, out=name[:-4])
        assert Path(name[:-4], name).read_text() == "mine"


def test_a_released_run_does_not_resume_over_a_users_file_with_a_later_name():
    folder = copied("interrupted/vgcn")
    (folder / "suspect_nodes.csv").write_text("mine")
    with pytest.raises(RunFolderError, match=r"suspect_nodes\.csv"):
        run(**CASES["interrupted"]["vgcn"], out=folder, progress=False)
    assert (folder / "suspect_nodes.csv").read_text() == "mine"


def test_a_graph_with_no_links_is_refused():
    with pytest.raises(DataError, match="no links to audit"):
        audit(toy.dataset(edges=None))


@pytest.mark.parametrize("is_stated", [True, False])
def test_no_link_is_called_fake_where_the_share_is_withheld(links, audited_as, is_stated):
    share, ends, why = (0.25, (0.125, 0.5), None) if is_stated else (None, None, "it is a tree")
    audited_as(fake_share=share, fake_share_interval=ends, withheld=why)
    done = audit(links, out="out")
    record = json.loads(Path("out/result.json").read_bytes())["audit"]
    assert list(record.values()) == [share, ends and list(ends), why]
    page = write_report("out").read_text(encoding="utf-8").partition("<body>")[2]
    page = re.sub(r'<td class="why">.*?</td>|<[^>]*>|suspect_nodes.csv', "", page)
    printed = re.sub(r"[^|\n]*\|$", "", audit_summary(done.audit, record), flags=re.MULTILINE)
    for text in (page, printed):
        assert ("12.5% to 50.0%" if is_stated else why) in text
        assert ("least expected" in text) != is_stated
        assert ("This counts only" in text) == is_stated
        assert bool(re.search(r"suspect|fake\b", text)) == is_stated


def test_a_run_writes_the_same_tables_with_names_that_stay_text(capsys):
    data = write_tables(lambda node: f"{HOSTILE} {node}")
    main(f"run {data} --model vgcn --out out --set epochs=2 network=gcn".split())
    printed, page = capsys.readouterr().out, Path("out/report.html").read_text(encoding="utf-8")
    assert "\x1b" not in printed
    assert re.search(r"\| =1\+<script>.* \(n\d+\) - =1", printed)
    assert "<script" not in page
    assert "=1+&lt;script&gt;" in page
    for name in ("edges", "suspect_nodes", "display_names"):
        with Path(f"out/{name}.csv").open(encoding="utf-8", newline="") as file:
            assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)
    edges, nodes = read_table("out/edges.csv"), read_table("out/suspect_nodes.csv")
    assert list(edges) == [*COLUMNS, "source_name", "target_name"]
    assert edges["target_name"].tolist() == [f"{HOSTILE} {x[1:]}" for x in edges["target"]]
    assert nodes["name"].tolist() == [f"{HOSTILE} {x[1:]}" for x in nodes["node"]]
    assert {"fake_share_interval", "withheld"} < set(read_result("out")["audit"])

    stored = run(data, "vgcn", settings={"epochs": 2, "network": "gcn"}, out="out").audit
    assert stored.reasons(stored.top(True, 1)) == [edges["reason"][0]]
    assert stored.node_reasons([int(nodes["node"][0][1:])]) == [nodes["reason"][0]]


def test_a_file_with_no_tensors_is_named_as_damaged():
    run(toy.write(), "gcn", settings={"epochs": 1}, out="run", progress=False)
    for name in ("evidence", "weights"):
        shutil.copytree("run", name)
        save_file({}, f"{name}/{name}.safetensors")
        with pytest.raises(RunFolderError, match=f"damaged .{name}.safetensors"):
            predict(name)
