"""What is timed against what. Unless a name says otherwise, models are 64 wide."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dgl_gsl.data import Dataset, load

# isort: split
import ablations
import contenders as c
import stages
from graphs import many_small, skewed
from measure import Contender

Source = Callable[[], Dataset]


@dataclass(frozen=True)
class Case:
    """The cases of one `series` take turns with each other, and each is ten times the last."""

    name: str
    data: Source
    ours: Contender
    peer: Contender | None = None
    rounds: int = 3
    series: str = ""


def all_cases(root: str | None, photo_file: str | None) -> dict[str, list[Case]]:
    arxiv, cora = partial(load, "ogbn-arxiv", root), partial(load, "cora", root)
    photo = [partial(load, photo_file)] if photo_file else []
    sizes = {"10k nodes": 10_000, "100k nodes": 100_000, "1M nodes": 1_000_000}
    by_size = {name: partial(skewed, nodes, 7 * nodes) for name, nodes in sizes.items()}
    tiny = partial(skewed, 100, 100)

    small_graphs = partial(many_small, 256)

    def transformers(name: str, data: Source, residual: bool = False, **options: Any) -> Case:
        ours = partial(c.difformer, residual=residual, **options)
        return Case(name, data, ours, partial(c.sgformer, csr=True, **options))

    def against_gcn(name: str, data: Source, prior: float = 1e-5, **options: Any) -> Case:
        ours = partial(c.vgcn, candidate_prior=prior, **options)
        return Case(name, data, ours, partial(c.dgl_gcn, **options))

    def ablated(name: str, data: Source, ours: Contender, part: Any) -> Case:
        return Case(name, data, ours, partial(ablations.without, part, ours), rounds=5)

    graphs = {"arxiv": arxiv, "Cora": cora}
    models = {"DIFFormer": c.difformer, "VGCN": c.vgcn}
    return {
        "DIFFormer against SGFormer": [
            transformers("arxiv", arxiv),
            transformers("arxiv, residual", arxiv, residual=True),
            transformers("arxiv, inference", arxiv, training=False),
            transformers("generated: a batch of 256 small graphs", small_graphs),
            transformers("generated: the same batch, residual", small_graphs, residual=True),
            *(transformers("Photo", data) for data in photo),
            transformers("Cora", cora),
        ],
        "DIFFormer against DGL's three-layer GCN": [
            Case("arxiv", arxiv, c.difformer, partial(c.dgl_gcn, layers=3, dropout=0.2)),
        ],
        "The advanced kernel against its dense formula": [
            Case(
                "20,000 nodes",
                partial(skewed, 20_000, 1),
                c.advanced_kernel,
                partial(c.advanced_kernel, dense=True),
            ),
        ],
        "VGCN against DGL's two-layer GCN": [
            against_gcn("arxiv", arxiv),
            against_gcn("arxiv, no dropout", arxiv, dropout=0.0),
            against_gcn("arxiv, candidates at a prior of 0.1", arxiv, prior=0.1),
            against_gcn("arxiv, inference on the mean graph", arxiv, training=False),
            *(against_gcn("Photo", data) for data in photo),
            against_gcn("Cora", cora),
        ],
        "VGCN against the dense VGCN": [Case("Cora", cora, c.vgcn, c.dense_vgcn, rounds=9)],
        "The accelerator against the definitions": [
            ablated(f"{name}, {graph}", data, model, ablations.accelerator)
            for name, model in models.items()
            for graph, data in graphs.items()
        ],
        "The accelerator against itself without one part": [
            *(
                ablated(
                    f"DIFFormer, {graph}, on DGL's `copy_u_sum`",
                    data,
                    c.difformer,
                    ablations.sparse_loops,
                )
                for graph, data in graphs.items()
            ),
            *(
                ablated(
                    f"{name}, 1M nodes, with no reuse of blocks",
                    by_size["1M nodes"],
                    model,
                    ablations.reuse_of_blocks,
                )
                for name, model in models.items()
            ),
            ablated(
                "a default VGCN run on Cora, with features scanned in each call",
                cora,
                partial(c.whole_run, model="vgcn"),
                ablations.constant_features,
            ),
        ],
        "Steps on ten times the nodes and edges": [
            Case(f"{name}, {size}", data, model, series=name)
            for name, model in models.items()
            for size, data in by_size.items()
        ],
        "Loading tables of 1M nodes and 10M edges, against pandas.read_csv alone": [
            Case(
                f"{kind} as ids",
                partial(skewed, 1_000_000, 10_000_000, features=8),
                partial(stages.reading_tables, prefix=prefix, with_pandas=False),
                partial(stages.reading_tables, prefix=prefix, with_pandas=True),
            )
            for kind, prefix in (("Text", "account-"), ("Numbers", ""))
        ],
        "Around the training, on arxiv": [
            Case("Loading from the cache", tiny, partial(stages.loading, source=arxiv)),
            Case("`add:1.0`", arxiv, partial(stages.corrupting, spec="add:1.0")),
            Case("Fitting the prior", arxiv, stages.fitting_the_prior, rounds=1),
            Case("Evaluation", arxiv, stages.evaluating),
            Case("Writing the run folder, with `edges.csv`", arxiv, stages.saving),
        ],
        "Start-up": [
            Case("`--help`", tiny, partial(stages.command, words="--help")),
            *(
                Case(
                    f"One epoch of `{model}` on digits{'' if compiled else ', compiling first'}",
                    tiny,
                    partial(
                        stages.command,
                        words=f"run digits --model {model} --set epochs=1",
                        compiled=compiled,
                    ),
                    rounds=1,
                )
                for model in ("difformer", "vgcn")
                for compiled in (True, False)
            ),
        ],
    }
