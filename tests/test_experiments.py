"""The experiments, their stored rows, and the manual's tables of them."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import sleep

import numpy as np
import pytest

from dgl_gsl.errors import DataError, SettingError
from pipelines import forecast
from pipelines.experiments import costs, measures, pages, store
from pipelines.experiments.__main__ import main
from pipelines.experiments.definitions import EXPERIMENTS
from pipelines.experiments.plain_trees import plain_trees
from pipelines.experiments.runs import Folders, Run
from pipelines.experiments.speed_tables import speed
from pipelines.experiments.tables import TABLES
from tests import toy

PAGES = pages.pages_of(store.CHECKOUT)
RESULTS = Path("results")


@pytest.fixture
def made(monkeypatch):
    """The runs that were measured. A stand-in scores each by its seed, and trains nothing."""
    runs = []

    def measure(run, folders):
        runs.append(run)
        sleep(0.002)
        return {"test": 0.5 + run.seed / 100}

    for name in ("real_tables", "many_labels"):
        monkeypatch.setitem(EXPERIMENTS, name, EXPERIMENTS[name]._replace(measure=measure))
    return runs


def run(words):
    main(["run", *words.split(), "--results", str(RESULTS)])


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_the_stored_results(page):
    expected = pages.filled(page, store.RESULTS)
    assert page.read_text(encoding="utf-8") == expected, "python -m pipelines.experiments docs"


def test_each_table_is_on_a_page():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert set(re.findall(r"<!-- measured: (\S+) -->", text)) == set(TABLES)


def test_each_stored_row_names_the_commit_that_made_it():
    files = [path for path in store.RESULTS.glob("*.csv") if path.stem != "published"]
    assert {path.stem for path in files} <= {*EXPERIMENTS, "speed", "gpu"}
    stamps = {row["commit"] for path in files for row in store.read(path)}
    assert stamps
    assert all(re.fullmatch("[0-9a-f]{7,}", stamp) for stamp in stamps)


def test_tables_with_no_runs_have_no_scores():
    assert not any("±" in table(RESULTS) for table in TABLES.values())


def test_an_experiment_resumes_and_shares_its_runs(made):
    run("real_tables --case tolokers")
    assert [row[1] for row in cells(TABLES["many_labels"](RESULTS))] == ["", "", "51.0 ± 1.0", ""]
    run("many_labels")
    run("many_labels")
    assert sorted(made) == sorted(EXPERIMENTS["many_labels"].runs)

    made.clear()
    run("many_labels --case tolokers --again")
    assert made == [Run("tolokers", "auto", seed) for seed in range(3)]
    with pytest.raises(SettingError, match="No run of many_labels matches"):
        run("many_labels --model nothing")


def test_two_workers_make_each_run_once(made):
    with ThreadPoolExecutor(2) as workers:
        list(workers.map(run, ["many_labels"] * 2))
    rows = store.read(RESULTS / "many_labels.csv")
    assert sorted(map(Run.of, rows)) == sorted(made) == sorted(EXPERIMENTS["many_labels"].runs)
    assert {row["commit"] for row in rows} == {store.commit()}


def test_rewriting_fills_only_the_marked_parts(made):
    run("many_labels")
    marked = "<!-- measured: many_labels -->\nstale\n<!-- end -->\n"
    Path("README.md").write_text(f"before\n{marked}after\n")
    pages.rewrite(Path(), RESULTS)
    text = Path("README.md").read_text(encoding="utf-8")
    assert re.fullmatch(r"before\n.*51\.0 ± 1\.0.*after\n", text, re.DOTALL)
    assert "stale" not in text


def test_a_case_is_a_folder_of_replicates():
    with pytest.raises(DataError, match="--cases"):
        Run("toy", "vgcn", 0).load(Folders())
    Path("cases/toy").mkdir(parents=True)
    edges = toy.arrays()["edges"]
    toy.write("cases/toy/0.npz", clean_edges=edges)
    toy.write("cases/toy/1.npz", edges=[*edges, *np.c_[0:60, 1:61]], clean_edges=edges)
    clean, damaged = (Run("toy", "vgcn", seed).load(Folders()).changes for seed in (2, 3))
    assert len(clean.added) == 0 < len(damaged.added)


def test_structure_alone_is_enough_on_digits():
    assert measures.without_features(Run("digits", "labelprop", 0), Folders())["test"] > 0.8


def test_the_plain_trees_are_a_fair_rival():
    assert plain_trees(Run("digits", "lightgbm", 0), Folders())["test"] > 0.8


def test_a_whole_command_reports_its_memory():
    row = costs.whole_command(Run("digits add:0.1", "labelprop", 0), Folders())
    assert row["gigabytes"] > 0.1


def test_growth_is_from_the_row_before_in_the_same_series():
    with store.editing(RESULTS / "speed.csv") as rows:
        for series, size in (("a", 1), ("a", 12), ("b", 5)):
            rows.append({"section": "S", "case": "c", "series": series, "conditions": series})
            rows[-1] |= {"seconds": size, "megabytes": size + 1, "peer_seconds": None}
    conditions, _, table, others = speed(RESULTS).split("\n\n")
    assert [row[3:] for row in cells(table)] == [["", ""], ["× 12.0", "× 6.5"], ["", ""]]
    assert (conditions, others) == ("a", "Under other conditions (c): b")


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
@pytest.mark.slow
def test_a_benchmark_replaces_its_own_row_and_no_other():
    pytest.importorskip("torch_geometric")
    before = store.read(store.RESULTS / "speed.csv")
    with store.editing(RESULTS / "speed.csv") as rows:
        rows += before
    words = [store.CHECKOUT / "pipelines/benchmarks", "--only", "256 small", "--results", RESULTS]
    printed = subprocess.check_output([sys.executable, *words], text=True)
    assert re.search(r"small graphs +(\| [\d.]+ m?s +){2}\| [\d.]+ +(\| [\d,]+ MB +){2}", printed)
    after = store.read(RESULTS / "speed.csv")
    changed = [new["case"] for old, new in zip(before, after, strict=True) if old != new]
    assert changed == ["generated: a batch of 256 small graphs"]


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
@pytest.mark.slow
def test_whole_runs_are_stored_with_their_scores_beside_the_peers():
    labels, part = np.arange(90) % 3, np.arange(90) // 30
    masks = {f"{x}_masks": part[None] == k for k, x in enumerate(("train", "val", "test"))}
    ring, feat = np.c_[0:87, 3:90], np.eye(3, dtype=np.float32)[labels]
    np.savez("easy.npz", node_features=feat, node_labels=labels, edges=ring, **masks)
    script = store.CHECKOUT / "pipelines/benchmarks/whole_runs.py"
    words = "peer", "Easy=easy.npz", "--commands", "sage", "--results", RESULTS
    subprocess.run([sys.executable, script, *words], check=True)
    (row,) = store.read(RESULTS / "speed.csv")
    assert (row["case"], row["score"], row["peer_score"]) == ("Easy, `sage`", "1", "1")


def write_series(shift=0.0):
    """Generated waves on a ring whose weights change daily. `shift` moves the test times only."""
    rng, days = np.random.default_rng(0), range(48)
    values = np.sin(np.add.outer(days, range(5))) * 10 + 50
    values[-8:] += shift
    mapping = {
        "edge_index": {day: [[i, (i + 1) % 5] for i in range(5)] for day in days},
        "edge_weight": {day: rng.uniform(1, 9, 5).tolist() for day in days},
    }
    Path("waves.json").write_text(json.dumps({"y": values.tolist(), "edge_mapping": mapping}))
    return Path("waves.json")


def test_the_forecasts_beat_the_last_value(capsys, monkeypatch):
    monkeypatch.setattr(forecast, "EPOCHS", 30)
    monkeypatch.setattr(forecast, "SEEDS", 1)
    monkeypatch.setattr(sys, "argv", ["forecast.py", str(write_series())])
    forecast.main()
    last, *learned = (float(row[2]) for row in cells(capsys.readouterr().out.split("\n\n")[1]))
    assert len(learned) == 3
    assert max(learned) < last / 2


def test_the_test_times_reach_only_the_test_error(monkeypatch):
    monkeypatch.setattr(forecast, "EPOCHS", 5)
    plain, shifted = (
        forecast.errors(forecast.read(write_series(shift)), "DIFFormer", 0) for shift in (0, 100)
    )
    assert plain[0] == pytest.approx(shifted[0])
    assert plain[1] < shifted[1]
