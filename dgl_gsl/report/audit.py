"""The top of the edge audit, for the terminal."""

from collections.abc import Mapping
from typing import Any

from dgl_gsl.repair import EdgeAudit
from dgl_gsl.report.tables import markdown_table

_ROWS = 5


def audit_summary(audit: EdgeAudit, scores: Mapping[str, Any], ids: Any = None) -> str:
    """`scores` is the `audit` entry of a result. After a corruption it has the truth.

    `ids` are the dataset's `node_ids`.
    """
    share = "too few edges to tell" if audit.fake_share is None else f"{audit.fake_share:.1%}"
    lines = [f"Estimated share of fake edges: {share}"]
    if scores.get("fake_auroc") is not None:
        lines.append(
            f"Against the corruption: {scores['true_fake_share']:.1%} are fake, AUROC "
            f"{scores['fake_auroc']:.3f}, precision at k {scores['fake_precision_at_k']:.3f}"
        )
    if scores.get("missing_precision_at_100") is not None:
        hits = scores["missing_precision_at_100"]
        lines.append(f"Of the 100 likeliest missing edges, {hits:.0%} are removed ones")
    lists = {"suspect edge": audit.suspects(_ROWS), "missing edge": audit.missing(_ROWS)}
    tables = []
    for title, (pairs, values) in lists.items():
        rows = [
            [" - ".join(str(node if ids is None else ids[node]) for node in pair), f"{p:.3g}"]
            for pair, p in zip(pairs.tolist(), values.tolist(), strict=True)
        ]
        tables += [markdown_table([title, "real_probability"], rows)] if rows else []
    return "\n\n".join(["\n".join(lines), *tables])
