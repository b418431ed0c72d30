"""OGB's layouts, and through them the cache and the downloads."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dgl_gsl.cli import main
from dgl_gsl.data import load
from dgl_gsl.errors import DataError, DownloadError

ARXIV = Path("root/ogbn_arxiv")
ARXIV_URL = "/nodeproppred/arxiv.zip"
TABLES = {
    "edge": [[0, 1], [2, 1], [2, 2]],
    "node-feat": [[0.5, 1], [2, 3], [4, 5], [6, 7]],
    "node-label": [0, 1, 1, 0],
    "num-node-list": [4],
    "num-edge-list": [3],
}


def write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, table, fmt="%s", delimiter=",")


def write_ogb(folder=ARXIV, split="time", tables=TABLES):
    for name, table in tables.items():
        write_table(folder / f"raw/{name}.csv.gz", table)
    for part, ids in {"train": [1, 0], "valid": [2], "test": [3]}.items():
        write_table(folder / f"split/{split}/{part}.csv.gz", ids)
    (folder / "RELEASE_v1.txt").write_text("Made up\n  for a test.\n")


def write_papers(num_nodes=4):
    folder = Path("root/ogbn_papers100M")
    write_ogb(folder, tables={})
    (folder / "raw").mkdir()
    np.savez(folder / "raw/node-label.npz", node_label=[[0], [1], [np.nan], [1]])
    np.savez(
        folder / "raw/data.npz",
        edge_index=[[0, 2], [3, 1]],
        node_feat=TABLES["node-feat"],
        num_nodes_list=[num_nodes],
        num_edges_list=[2],
    )


def arxiv_zip(tables=TABLES):
    write_ogb(Path("source/arxiv"), tables=tables)
    return Path(shutil.make_archive("arxiv", "zip", "source")).read_bytes()


def names_in(folder):
    return [path.name for path in Path(folder).iterdir()]


@pytest.mark.parametrize(("name", "split"), [("arxiv", "time"), ("products", "sales_ranking")])
def test_the_csv_layout(name, split, pairs_in):
    write_ogb(Path(f"root/ogbn_{name}"), split)
    data = load(f"ogbn-{name}", "root")
    assert (data.ogb_name, data.metric) == (f"ogbn-{name}", "accuracy")
    assert data.note == "Made up for a test."
    assert pairs_in(data) == [(0, 1), (1, 2)]
    assert data.features.tolist() == TABLES["node-feat"]
    assert (data.labels.tolist(), data.class_names) == ([0, 1, 1, 0], ("0", "1"))
    assert data.splits[0].val.tolist() == [False, False, True, False]
    assert load(f"ogbn-{name}", f"root/ogbn_{name}").fingerprint() == data.fingerprint()


def test_only_directed_data_keeps_its_links_through_the_cache():
    write_ogb()
    write_ogb(Path("root/ogbn_products"), "sales_ranking")
    for _ in range(2):
        links = load("ogbn-arxiv", "root").links
        assert np.column_stack([links.source, links.target]).tolist() == TABLES["edge"]
        assert load("ogbn-products", "root").links is None


def test_proteins_averages_edge_features_and_survives_the_cache():
    changes = {
        "edge-feat": [[1, 0], [3, 0], [6, 3]],
        "node-label": [[0, 1], [1, 1], [1, 0], [0, 0]],
    }
    write_ogb(Path("root/ogbn_proteins"), "species", TABLES | changes)
    for data in (load("ogbn-proteins", "root"), load("ogbn-proteins", "root")):
        # Node 2's loop counts twice, as it does after OGB adds the reverse edges.
        assert data.features.tolist() == [[1, 0], [2, 0], [5, 2], [0, 0]]
        assert (data.labels.tolist(), data.metric) == (changes["node-label"], "rocauc")


def test_the_binary_layout(pairs_in):
    write_papers()
    data = load("ogbn-papers100M", "root")
    assert pairs_in(data) == [(0, 3), (1, 2)]
    assert data.labels.tolist() == [0, 1, -1, 1]
    assert not data.splits[0].val.any()


def test_the_binary_layout_is_held_to_its_declared_size():
    write_papers(num_nodes=5)
    with pytest.raises(DataError, match="'node_feat' has 4 rows, but the dataset calls for 5"):
        load("ogbn-papers100M", "root")


@pytest.mark.parametrize(
    ("file", "table", "message"),
    [
        ("raw/edge", [[0, 1]], "has 1 rows, but the dataset calls for 3"),
        ("raw/edge", [0, 1, 2], "has 1 columns"),
        ("raw/edge", [[0, 1], [1, 2], [4, 0]], "row 2: node id 4"),
        ("raw/node-feat", [[1, 2]] * 3, "has 3 rows"),
        ("raw/node-feat", [["a"]] * 4, "cannot be read as a table"),
        ("raw/node-feat", [[np.inf]] * 4, "inf is not finite"),
        ("raw/node-label", [], "has 0 rows"),
        ("raw/num-node-list", [2, 2], "has 2 entries"),
        ("split/time/test", [-1], "node id -1"),
    ],
)
def test_files_that_disagree(file, table, message):
    write_ogb()
    write_table(ARXIV / f"{file}.csv.gz", table)
    with pytest.raises(DataError, match=rf"{file}\.csv\.gz.*{message}"):
        load("ogbn-arxiv", "root")


def test_a_truncated_table():
    write_ogb()
    path = ARXIV / "raw/edge.csv.gz"
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(DataError, match=r"edge\.csv\.gz cannot be read"):
        load("ogbn-arxiv", "root")


def test_what_cannot_fit_is_refused_before_reading_or_downloading(server, machine_memory):
    machine_memory(16e9)
    write_ogb(tables=TABLES | {"num-edge-list": [10**9]})
    for name in ("ogbn-arxiv", "ogbn-papers100M"):
        with pytest.raises(DataError, match=r"needs about [\d.]+ GB .* may have 16\.0 GB"):
            load(name, "root")
    assert not server.requests


def test_a_second_load_parses_nothing(monkeypatch):
    write_ogb()
    first = load("ogbn-arxiv", "root")
    monkeypatch.delattr("pandas.read_csv")
    second = load("ogbn-arxiv", "root")
    assert second.fingerprint() == first.fingerprint()
    for field in ("name", "class_names", "metric", "ogb_name", "note"):
        assert getattr(second, field) == getattr(first, field)


def test_changed_files_replace_their_cache():
    write_ogb()
    load("ogbn-arxiv", "root")
    write_table(ARXIV / "raw/node-label.csv.gz", [1, 0, 0, 1])
    assert load("ogbn-arxiv", "root").labels.tolist() == [1, 0, 0, 1]
    assert len(list(Path("home").rglob("*.npz"))) == 1


def test_a_damaged_cache_is_rebuilt():
    write_ogb()
    expected = load("ogbn-arxiv", "root").fingerprint()
    [entry] = Path("home").rglob("*.npz")
    sound = entry.read_bytes()
    one_value_changed = sound.replace(np.float32(7).tobytes(), np.float32(8).tobytes())
    one_key_changed = b"edgez.npy".join(sound.rsplit(b"edges.npy", 1))
    for damaged in (sound[:100], one_value_changed, one_key_changed):
        entry.write_bytes(damaged)
        assert load("ogbn-arxiv", "root").fingerprint() == expected
        assert entry.read_bytes() != damaged


def test_an_unwritable_cache_does_not_stop_the_load():
    write_ogb()
    Path("home").write_text("a file where the folder should be")
    assert load("ogbn-arxiv", "root").num_nodes == 4


def test_simultaneous_loads_download_once_and_keep_stdout_clean(server, capsys):
    server.files[ARXIV_URL] = arxiv_zip()
    with ThreadPoolExecutor() as pool:
        loaded = list(pool.map(load, ["ogbn-arxiv"] * 3, ["root"] * 3))
    assert [data.note for data in loaded] == ["Made up for a test."] * 3
    assert server.requests == [ARXIV_URL]
    assert names_in("root") == ["ogbn_arxiv"]
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Downloading" in printed.err


@pytest.mark.parametrize("fault", ["not found", "cut short", "not a zip", "incomplete"])
def test_a_failed_download_leaves_no_dataset_and_can_be_retried(server, fault):
    if fault == "cut short":
        server.files[ARXIV_URL], server.cut_at = arxiv_zip(), 500
    elif fault == "not a zip":
        server.files[ARXIV_URL] = b"<html>Sign in</html>"
    elif fault == "incomplete":
        server.files[ARXIV_URL] = arxiv_zip(tables={})
    with pytest.raises(DownloadError, match=r"arxiv\.zip"):
        load("ogbn-arxiv", "root")
    assert names_in("root") == [".ogbn_arxiv.partial"] * (fault == "cut short")

    server.files[ARXIV_URL], server.cut_at = arxiv_zip(), None
    assert load("ogbn-arxiv", "root").num_nodes == 4


def test_an_incomplete_folder_is_left_alone(server):
    server.files[ARXIV_URL] = arxiv_zip()
    ARXIV.mkdir(parents=True)
    (ARXIV / "notes.txt").write_text("mine")
    with pytest.raises(DataError, match=r"edge\.csv\.gz is missing"):
        load("ogbn-arxiv", "root")
    assert names_in(ARXIV) == ["notes.txt"]
    assert not server.requests


def test_a_run_is_scored_by_ogbs_evaluator_and_shows_the_note(capsys, monkeypatch):
    from ogb.nodeproppred import Evaluator

    write_ogb()
    monkeypatch.setattr(Evaluator, "_eval_acc", lambda *arguments: {"acc": 0.123})
    words = "run ogbn-arxiv --root root --model vgcn --out out --set epochs=2"
    main(words.split())
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("OGB's evaluator", "12.3", "Made up for a test."))
    assert Path("out/edges.csv").exists()
