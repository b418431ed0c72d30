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
from pipelines.experiments.new_nodes import from_tables
from pipelines.experiments.pictures import PICTURES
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
        return {"test": 0.5 + run.seed / 100, "trained": [1.0, 0.5], "unlearned": [1.0, 0.2]}

    for name in ("cora", "corruption", "energy"):
        monkeypatch.setitem(EXPERIMENTS, name, EXPERIMENTS[name]._replace(measure=measure))
    return runs


def run(words):
    main(["run", *words.split(), "--results", str(RESULTS)])


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_the_stored_results(page):
    expected = pages.filled(page, store.CHECKOUT, store.RESULTS)
    assert page.read_text(encoding="utf-8") == expected, "python -m pipelines.experiments docs"
    for link in re.findall(r"!\[.*?\]\((images/.*?|docs/images/.*?)\)", expected):
        assert (page.parent / link).is_file()


def test_each_table_and_picture_is_on_a_page():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert set(re.findall(r"<!-- measured: (\S+) -->", text)) == {*TABLES, *PICTURES}


def test_tables_with_no_runs_have_no_scores():
    assert not any("±" in table(RESULTS) for table in TABLES.values())


def test_an_experiment_resumes_and_shares_its_runs(made):
    run("corruption --model gcn$ --case ^cora$")
    assert cells(TABLES["cora"](RESULTS))[0][:2] == ["51.0 ± 1.0 (3 of 5)", ""]
    run("cora")
    run("cora")
    assert len(made) == len(set(made))
    assert cells(TABLES["cora"](RESULTS))[0] == ["52.0 ± 1.6"] * 6

    made.clear()
    run("cora --model ^gcn --again")
    assert made == [Run("cora", "gcn", seed) for seed in range(5)]
    with pytest.raises(SettingError, match="No run of cora matches"):
        run("cora --model nothing")


def test_two_workers_make_each_run_once(made):
    with ThreadPoolExecutor(2) as workers:
        list(workers.map(run, ["cora", "cora"]))
    rows = store.read(RESULTS / "cora.csv")
    assert sorted(map(Run.of, rows)) == sorted(made) == sorted(EXPERIMENTS["cora"].runs)


def test_rewriting_fills_only_the_marked_parts_and_draws(made):
    pytest.importorskip("matplotlib")
    run("corruption --model ^gat")
    run("energy")
    marked = "".join(f"<!-- measured: {x} -->\nstale\n<!-- end -->\n" for x in ("cora", *PICTURES))
    Path("README.md").write_text(f"before\n{marked}after\n")
    pages.rewrite(Path(), RESULTS)
    text = Path("README.md").read_text(encoding="utf-8")
    assert re.fullmatch(r"before\n.*51\.0 ± 1\.0.*\(docs/images/energy.png\).*after\n", text, re.S)
    assert "stale" not in text
    assert {path.name for path in Path("docs/images").iterdir()} == set(PICTURES)


def test_the_audit_is_scored_against_a_cases_clean_edges():
    with pytest.raises(DataError, match="--cases"):
        measures.accuracy(Run("toy", "vgcn", 0), Folders())
    Path("cases/toy").mkdir(parents=True)
    edges = toy.arrays()["edges"]
    fakes = [(i, i + 1) for i in range(60)]
    toy.write("cases/toy/0.npz", edges=[*edges, *fakes], clean_edges=edges)
    row = measures.accuracy(Run("toy", "vgcn network=gcn epochs=5", 1), Folders())
    assert row["fake_auroc"] > 0.7
    assert row["network"] == "gcn"


@pytest.mark.parametrize("model", [measures.LABEL_PROPAGATION, "difformer epochs=30"])
def test_structure_alone_is_enough_on_digits(model):
    assert measures.without_features(Run("digits", model, 0), Folders())["test"] > 0.8


def test_unlearned_steps_lower_the_energy_from_the_trained_start():
    row = measures.energies(Run("digits", "difformer layers=3 epochs=2", 0), Folders())
    assert len(row["trained"]) == len(row["unlearned"]) == 4
    assert row["trained"][0] == row["unlearned"][0]
    assert np.all(np.diff(row["unlearned"]) < 0)


def test_nodes_added_afterwards_are_classified():
    assert from_tables(Run("digits", "gcn epochs=30", 0), Folders())["added"] > 0.8


def test_a_whole_command_reports_its_costs():
    row = costs.whole_command(Run("digits add:0.1", "gcn epochs=2", 0), Folders())
    assert row["epochs"] == 2
    assert row["gigabytes"] > 0.1


def test_the_prior_is_costed_in_gcn_steps():
    Path("cases/toy").mkdir(parents=True)
    toy.write("cases/toy/0.npz")
    assert costs.prior_cost(Run("toy add:1", "vgcn", 0), Folders())["gcn_steps"] > 0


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
