"""The package as users get it: the wheel, and the scripts in pipelines/."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from dgl_gsl.pipeline import read_result
from dgl_gsl.pipeline.config import RECIPES
from tests import toy

CHECKOUT = Path(__file__).resolve().parents[1]


def run_script(name, *arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(CHECKOUT / "pipelines" / name), run_name="__main__")


def test_the_wheel_runs_a_recipe_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    ZipFile(next(tmp_path.glob("*.whl"))).extractall("site")
    shipped = Path("site/dgl_gsl")
    assert (shipped / "py.typed").exists()
    assert (shipped / "pipeline/__init__.pyi").exists()
    assert {path.stem for path in shipped.glob("recipes/*.toml")} == set(RECIPES)
    script = (
        "import dgl_gsl.cli as cli; print(cli.__file__);"
        "cli.main('run digits --recipe gcn-reference --set epochs=2 --out out'.split())"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.startswith(str(tmp_path / "site"))
    assert read_result("out")["config"]["settings"]["hidden"] == 16


@pytest.mark.parametrize("name", ["own_loop_vgcn.py", "own_loop_difformer.py"])
def test_the_own_loop_scripts_learn(name, capsys, monkeypatch):
    run_script(name, monkeypatch=monkeypatch)
    scores = re.findall(r"accuracy: ([\d.]+)%", capsys.readouterr().out)
    assert min(map(float, scores)) > 80


def test_the_sweep_script_fills_its_table(capsys, monkeypatch):
    arguments = toy.write(), "--seeds", 2, "--factors", "0,1", "--set", "epochs=2"
    run_script("corruption_sweep.py", *arguments, monkeypatch=monkeypatch)
    assert capsys.readouterr().out.partition("\n\n")[2].count("±") == 8
