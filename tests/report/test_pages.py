from pathlib import Path

import pandas as pd
import pytest

from dgl_gsl.cli import main
from dgl_gsl.pipeline import read_result, read_table
from dgl_gsl.report import parameter_summary
from dgl_gsl.report.charts import Series, chart
from tests import toy
from tests.pipeline.test_predicting import EXAMPLE, frames


def test_the_analysts_command_says_what_it_read_and_writes_a_page(capsys):
    main(f"run {EXAMPLE} --model vgcn --out run --set epochs=30".split())
    printed, page = capsys.readouterr(), Path("run/report.html").read_text(encoding="utf-8")
    for fact in (
        "1,000 nodes",
        "weighted by weight",
        "Categories: topic",
        "bot (114)",
        "train 480",
    ):
        assert fact in printed.err
    suspect = read_table("run/edges.csv").iloc[0]
    assert f"{suspect.source} - {suspect.target}" in printed.out
    assert "precision" in printed.out
    for part in (
        "Confusion matrix",
        "Calibration",
        "changed most",
        "missing links",
        suspect.source,
    ):
        assert part in page
    assert f"{read_result('run')['test_score']:.1%}" in page


def test_the_summary_of_a_workbook_names_each_column_on_one_line(capsys):
    nodes, edges = frames()
    with pd.ExcelWriter("book.xlsx") as book:
        nodes = nodes[:60].rename(columns={"posts_per_day": "Posts\na day"})
        nodes.to_excel(book, sheet_name="nodes", index=False)
        edges = edges[edges.source.isin(nodes.id) & edges.target.isin(nodes.id)]
        edges = edges.rename(columns={"weight": "Retweets"}).assign(time=edges.index % 7)
        edges.to_excel(book, sheet_name="edges", index=False)
    main(["run", "book.xlsx", "--model", "mlp", "--set", "epochs=1"])
    told = capsys.readouterr().err
    assert "unweighted; time from time; other columns: Retweets" in told
    assert "Posts a day" in told


@pytest.mark.parametrize(
    "changes", [{"val": None, "test": None}, {"edges": None, "features": None}]
)
def test_a_page_needs_neither_scores_nor_links(changes):
    main(f"run {toy.write(**changes)} --model vgcn --out run --set epochs=1".split())
    assert "Training" in Path("run/report.html").read_text(encoding="utf-8")


def test_a_comparison_writes_its_page_and_tables(capsys):
    command = (
        f"compare {toy.write()} --models mlp,gcn --corrupt add:0,1 --seeds 2 --set epochs=2 --out"
    )
    for _ in range(2):
        main([*command.split(), "out"])
        assert Path("out/table.md").read_text(encoding="utf-8") == capsys.readouterr().out
    table = pd.read_csv("out/table.csv").set_index(["model", "corruption"])
    scores = pd.Series([read_result(f"out/gcn/add-1/seed-{seed}")["test_score"] for seed in (0, 1)])
    assert table.loc["gcn", "add:1"].tolist() == pytest.approx([scores.mean(), scores.std(), 2])
    assert Path("out/report.html").read_text(encoding="utf-8").count("<polygon") == 2

    Path("table.csv").write_text("mine")
    with pytest.raises(SystemExit):
        main([*command.split(), "."])
    assert Path("table.csv").read_text() == "mine"


def test_a_chart_puts_values_where_its_ticks_say():
    drawn = chart("", "", "", [Series("", [0, 10], [0.2, 0.7])])
    (x, y), ticks = drawn["series"][0]["points"][1], drawn["y_ticks"]
    assert (x, "10") in drawn["x_ticks"]
    assert (y, "0.7") == ticks[-1]


def test_the_summary_gives_a_range_of_parameters_and_bears_runs_without_a_count():
    def result(model, **count):
        return {"config": {"model": model, "recipe": None}, **count}

    results = [result("vgcn", parameters=n) for n in (5000, 900, 1200)] + [result("gcn")]
    assert parameter_summary(results) == "Trained parameters: vgcn 900 to 5,000; gcn not recorded"
