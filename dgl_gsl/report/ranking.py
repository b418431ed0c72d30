"""What a ranking means, and its top, for the terminal and the page."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dgl_gsl.data.labels import has_only_positives
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.report.nodes import Showing, Shown
from dgl_gsl.report.tables import markdown_table, node_label, span, summary

_ROWS = 10


class Top(NamedTuple):
    meaning: list[str]
    rows: list[tuple[str, Shown, str]]

    def as_markdown(self) -> str:
        rows = [[rank, node_label(node.id, node.name), score] for rank, node, score in self.rows]
        return "\n".join([*self.meaning, "", markdown_table(["rank", "node", "score"], rows)])


def top_of_ranking(run: SavedRun) -> Top | None:
    """None unless only one class had labels."""
    if not has_only_positives(run.record["data"]["classes"]):
        return None
    first = run.table("predictions").dropna(subset="rank").nsmallest(_ROWS, "rank")
    show = Showing(run.display_names())
    rows = [(f"{x.rank:.0f}", show(x.node), f"{x.score:.3f}") for x in first.itertuples()]
    return Top(_meaning(run.record), rows)


def _meaning(result: Mapping[str, Any]) -> list[str]:
    name, scores = repr(result["data"]["classes"][1]), result["test"] or result["val"]
    lines = [
        f"Only {name} has labels, so predictions.csv ranks the other nodes by their likeness to "
        f"those. A score gives that order. It is not the chance of being {name}."
    ]
    if "top_5" in scores:
        lines += [
            f"Of the held-out {name} nodes, {summary([scores['top_5']])}% "
            f"({span(scores['intervals']['top_5'])}) would rank in the top 5%.",
            "ROC-AUC is the chance that one of them outranks an unlabelled node. Some of those "
            f"may be {name} too, so even a perfect ranking can stay under 100%.",
        ]
    return lines
