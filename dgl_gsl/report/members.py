"""The members of `auto`: each one's validation score and weight, and what the graph added."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from dgl_gsl.evaluation import is_error
from dgl_gsl.report.tables import markdown_table, summary


class Members(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    verdict: str
    weights: dict[str, float]

    @property
    def heaviest(self) -> str:
        return max(self.weights, key=self.weights.__getitem__)

    def as_markdown(self) -> str:
        return f"{markdown_table(self.header, self.rows)}\n\n{self.verdict}".rstrip()


def member_summary(results: Sequence[Mapping[str, Any]]) -> Members | None:
    """Over the seeds of one run. None unless its model is `auto`."""
    mixtures = [result["chosen"].get("mixture") for result in results]
    if not all(mixtures):
        return None
    metric = results[0]["metric"]
    in_percent, rows, weights = not is_error(metric), [], {}
    for name in dict.fromkeys(name for mixture in mixtures for name in mixture):
        own = [mixture[name] for mixture in mixtures if name in mixture]
        weights[name] = sum(row["weight"] for row in own) / len(mixtures)
        score = summary([row["val_score"] for row in own], in_percent)
        dropped = sum(row["dropped"] for row in own)
        how_often = f" in {dropped} of {len(own)}" * (dropped < len(own))
        note = f", dropped early{how_often}" * bool(dropped)
        rows.append([name, score, f"{weights[name]:.0%}{note}"])
    rows.append(["together", summary([x["val_score"] for x in results], in_percent), ""])
    header = ["member", f"validation {metric}", "weight"]
    verdict = _what_the_graph_added(results, in_percent)
    return Members(header, rows, verdict, weights)


def _what_the_graph_added(results: Sequence[Mapping[str, Any]], in_percent: bool) -> str:
    pairs = [(x["chosen"].get("columns_alone"), x["val_score"]) for x in results]
    if any(None in pair for pair in pairs):
        return ""
    alone, whole = map(fmean, zip(*pairs, strict=True))
    gain = whole - alone if in_percent else alone - whole
    amount = summary([gain], in_percent)
    effect = f"added {amount} points" if in_percent else f"lowered the error by {amount}"
    if gain <= 0:
        effect = "added nothing"
    score = summary([alone], in_percent)
    return f"The columns alone score {score} on validation, so the graph {effect}."
