"""The paths that only huge data takes, on small generated folders with the limits lowered."""

import runpy
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch

from dgl_gsl.data import load
from dgl_gsl.errors import DataError
from dgl_gsl.features.inputs import input_features
from dgl_gsl.pipeline import run

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "pipelines/generate_ogb.py"))
SCALES = {"ogbn-products": 0.001, "ogbn-proteins": 0.004, "ogbn-papers100M": 0.00003}


def generate(name):
    GENERATOR["write"](name, Path("root"), SCALES[name])
    return name


def lower_the_limits(monkeypatch):
    monkeypatch.setattr("dgl_gsl._runtime.mapped.MAPPED_FROM_BYTES", 1000)
    monkeypatch.setattr("dgl_gsl._runtime.mapped._CHUNK_NUMBERS", 50_000)
    monkeypatch.setattr("dgl_gsl.data.numeric_csv._CHUNK_ROWS", 999)
    monkeypatch.setattr("dgl_gsl.data.arrays._INT32_PAIRS", range(10**6))
    monkeypatch.setattr("dgl_gsl.repair.budget.HUGE_GRAPH_PAIRS", 100)
    monkeypatch.setattr("dgl_gsl.pipeline.audit_tables._ALL_PAIRS_UP_TO", 100)
    monkeypatch.setattr("dgl_gsl.pipeline.audit_tables._TOP_PAIRS", 50)


@pytest.mark.parametrize("name", ["ogbn-products", "ogbn-papers100M"])
def test_large_features_are_mapped_from_the_cache_and_equal_those_in_memory(name, monkeypatch):
    in_memory = load(generate(name), "root").features
    expected = input_features(in_memory, None)
    monkeypatch.setenv("DGL_GSL_HOME", "other")
    lower_the_limits(monkeypatch)
    for _ in range(2):
        mapped = load(name, "root").features
        assert mapped.equal(in_memory)
        torch.testing.assert_close(input_features(mapped, None), expected)
        mapped.zero_()  # must not reach the cache
    (path,) = Path("other").resolve().rglob("*.float32")
    assert str(path) in [region.path for region in psutil.Process().memory_maps()]
    del mapped
    path.write_bytes(path.read_bytes()[: len(in_memory) * 4])
    assert load(name, "root").features.equal(in_memory)


def test_a_failed_read_leaves_no_cache(monkeypatch):
    lower_the_limits(monkeypatch)
    generate("ogbn-products")
    path = Path("root/ogbn_products/raw/node-feat.csv.gz")
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(DataError, match="node-feat"):
        load("ogbn-products", "root")
    assert not list(Path("home/cache").glob("*/[!.]*"))


@pytest.mark.parametrize("name", SCALES)
@pytest.mark.parametrize("model", ["vgcn", "difformer"])
def test_both_models_run_in_batches(name, model, monkeypatch):
    lower_the_limits(monkeypatch)
    settings = {"epochs": 1, "batch_size": 500}
    state = run(generate(name), model, root="root", corrupt="add:0.1", settings=settings, out="out")
    assert state.dataset.graph.idtype == torch.int32
    assert state.scores["evaluator"] == "ogb"
    assert 0 <= state.test_score <= 1
    if model == "vgcn":
        top, whole = pd.read_csv("out/edges.csv"), pd.read_parquet("out/edges.parquet")
        assert whole.observed.sum() == state.result["data"]["pairs"]
        least = whole[whole.observed == 1].real_probability.nsmallest(50)
        assert top.real_probability[:50].tolist() == pytest.approx(least.tolist())
