import os
import statistics
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import torch

from dgl_gsl.cli import main
from dgl_gsl.pipeline import MODELS, read_result
from tests import toy


def test_run_prints_results_and_keeps_progress_on_stderr(capsys):
    command = f"run {toy.write()} --model gcn --set epochs=3 hidden=8 --set layers=3 --seed 2"
    main([*command.split(), "--seeds", "3", "--out", "out"])
    printed = capsys.readouterr()
    results = [read_result(f"out/seed-{seed}") for seed in (2, 3, 4)]
    scores = [100 * result["test_score"] for result in results]
    assert f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}" in printed.out
    assert "3/3" in printed.err
    widths = toy.dataset().features.shape[1], 8, 8, 3
    count = sum((before + 1) * after for before, after in pairwise(widths))
    assert f"Trained parameters: gcn {count}\n" in printed.out
    assert f"{count} trained parameters" in Path("out/seed-2/report.html").read_text("utf-8")
    assert "3/3" not in printed.out
    assert "Classes: 0 (30), 1 (30), 2 (30); unlabelled 0" in printed.err
    assert {"hidden": 8, "layers": 3}.items() <= results[0]["config"]["settings"].items()


def test_runs_without_out_get_a_folder_each():
    for epochs in (1, 2, 1):
        main(f"run {toy.write()} --model mlp --set epochs={epochs}".split())
    assert len(list(Path("runs").glob("toy-mlp-*/result.json"))) == 2


def test_compare_prints_a_row_a_model_and_a_column_an_amount(capsys):
    command = f"compare {toy.write()} --models mlp,vgcn --corrupt add:0,0.5 --seeds 2 --out out"
    main([*command.split(), "--set", "epochs=2", "beta=0.5"])
    header, _, *rows = capsys.readouterr().out.splitlines()[2:]
    assert header.replace("|", "").split() == ["model", "add:0", "add:0.5"]
    assert [(row.split()[1], row.count("±")) for row in rows] == [("mlp", 2), ("vgcn", 2)]
    assert read_result("out/vgcn/add-0.5/seed-1")["config"]["settings"]["beta"] == 0.5


def test_without_a_test_split_the_table_says_so(capsys):
    main(f"run {toy.write(test=None)} --model mlp --set epochs=2".split())
    assert "no test score" in capsys.readouterr().out


def test_list_names_everything(capsys):
    main(["list"])
    printed = capsys.readouterr().out
    assert all(name in printed for name in [*MODELS, "vgcn-reference", "dice", "ogbn-arxiv"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rum toy.npz", "Did you mean 'run'"),
        ("run toy.npz --set members=vgcn,tree", "trees"),
        ("run digit --model gcn", "Did you mean 'digits'"),
        ("run absent.npz --model gcn", "does not exist"),
        ("run toy.npz --model vgnc", "Did you mean 'vgcn'"),
        ("run toy.npz --model gcn --corupt add:1", "Did you mean '--corrupt'"),
        ("run toy.npz --model gcn --set epoch=3", "Did you mean 'epochs'"),
        ("run toy.npz --model gcn --set epochs", "key=value"),
        ("run toy.npz --model gcn --set epochs=0", "epochs is '0'"),
        ("run toy.npz --model gcn --set lr=nan", "lr is 'nan'"),
        ("run toy.npz --model vgcn --set kl=relax", "Did you mean 'relaxed'"),
        ("run toy.npz --model vgcn --set prior_observed=0.5", "only with prior=fixed"),
        ("run toy.npz --model gcn --recipe vgcn-reference", "is for vgcn"),
        ("run toy.npz --recipe vgcn-referense", "Did you mean 'vgcn-reference'"),
        ("run toy.npz --recipe toy.npz", "Cannot read the recipe"),
        ("run toy.npz --model gcn --corrupt ad:1", "Did you mean 'add'"),
        ("run toy.npz --model gcn --corrupt add", "name:amount"),
        ("run toy.npz --model gcn --corrupt add:99", "free pairs"),
        ("run toy.npz --model gcn --metric auc", "Did you mean 'rocauc'"),
        ("run toy.npz --model gcn --split 4", "no split 4"),
        ("run toy.npz --model gcn --seed -1", "seed must be"),
        ("run toy.npz --model gcn --seeds 0", "--seeds must be"),
        ("run toy.npz --model gcn --out toy.npz/run", "no writable folder"),
        (f"run toy.npz --model gcn --device cuda:{torch.cuda.device_count()}", "is missing"),
        ("compare toy.npz --models gcn,mlp --corrupt add:0,99", "free pairs"),
        ("compare toy.npz --models gcn,gat --set hidden=10", "multiple of the 8 heads"),
        ("compare toy.npz --models gcn,mlp --set beta=1", "Unknown setting 'beta'"),
    ],
)
def test_bad_input_gives_one_message_before_any_training(command, message, capsys, tmp_path):
    toy.write()
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    printed = capsys.readouterr()
    assert (stop.value.code, printed.out, printed.err.count("\n")) == (2, "", 1)
    assert message in printed.err
    assert [path.name for path in tmp_path.iterdir()] == ["toy.npz"]


@pytest.mark.parametrize("command", ["--help", "run digits --model vgcn --set epoch=1"])
def test_help_and_typing_errors_do_not_import_torch(command):
    python = [sys.executable, "-X", "importtime", "-m", "dgl_gsl", *command.split()]
    report = subprocess.run(python, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "dgl_gsl.cli" in imported
    assert "torch" not in imported


@pytest.mark.slow
def test_one_seed_gives_one_result_across_processes():
    models = ",".join([*sorted(MODELS.keys() - {"auto"}), "sage-reference", "smooth.toml"])
    Path("smooth.toml").write_text(
        'model = "vgcn"\n[settings]\nposterior = "smooth"\nprior = "fixed"'
    )
    command = f"-m dgl_gsl compare {toy.write()} --models {models} --corrupt rewire:0.3 --seeds 1"
    files = []
    for process in ("1", "2"):
        subprocess.run(
            [sys.executable, *command.split(), "--set=epochs=4", "--set=refresh_every=2",
             "--set=fanout=2", "--out", process],
            env=os.environ | {"PYTHONHASHSEED": process},
            check=True,
        )  # fmt: skip
        files.append([path.read_bytes() for path in sorted(Path(process).rglob("predictions.csv"))])
    assert files[0] == files[1]
    assert len(set(files[0])) == len(models.split(","))


def test_a_vgcn_run_prints_its_audit(capsys):
    main(f"run {toy.write()} --model vgcn --corrupt rewire:0.3 --set epochs=2 --out out".split())
    printed = capsys.readouterr().out
    assert f"No share of fakes is stated: {read_result('out')['audit']['withheld']}." in printed
    source, target, *_ = Path("out/edges.csv").read_text().splitlines()[1].split(",")
    assert f"| {source} - {target} " in printed
    assert "missing edge" in printed
