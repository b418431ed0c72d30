"""What may be said of an audit, and its top for the terminal."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dgl_gsl.ops.pairs import ends_of
from dgl_gsl.ops.ranking import lowest
from dgl_gsl.repair import EdgeAudit
from dgl_gsl.repair.audit import SHARE_COUNTS
from dgl_gsl.report.tables import markdown_table, node_label

_ROWS, _OWN_ROWS = 5, 20


class Wording(NamedTuple):
    """Where the share is withheld, a link may be unexpected, and is never fake or suspect."""

    is_stated: bool
    lines: list[str]

    @classmethod
    def of(cls, scores: Mapping[str, Any] | None) -> "Wording":
        """What `dgl-gsl audit` prints.

        `scores` is the `audit` entry of a result, which a run with a fixed prior lacks.
        """
        if scores is None:
            return cls(False, ["This run has no audit, so links are ranked by its posterior."])
        share, interval = scores.get("estimated_fake_share"), scores.get("fake_share_interval")
        if share is None:
            why = (scores.get("withheld") or "there are too few links to tell").rstrip(".")
            lines = [
                f"No share of fakes is stated: {why}.",
                "The ranking shows the least expected links, which may all be real.",
            ]
        else:
            span = " (from {:.1%} to {:.1%})".format(*interval) if interval else ""
            lines = [f"Estimated share of fake edges: {share:.1%}{span}."]
            lines.append(f"This counts {SHARE_COUNTS}.")
        if scores.get("fake_auroc") is not None:
            lines.append(
                f"Against the corruption, which added {scores['true_fake_share']:.1%} of them: "
                f"AUROC {scores['fake_auroc']:.3f}, precision at k "
                f"{scores['fake_precision_at_k']:.3f}."
            )
        if (hits := scores.get("missing_precision_at_100")) is not None:
            lines.append(f"Of the 100 likeliest missing edges, {hits:.0%} are removed ones.")
        return cls(share is not None, lines)

    @property
    def links(self) -> str:
        return "suspect" if self.is_stated else "least expected"

    @property
    def nodes(self) -> str:
        return "suspect" if self.is_stated else "unusual"


def audit_summary(
    audit: EdgeAudit, scores: Mapping[str, Any], ids: Any = None, names: Any = None
) -> str:
    """`scores` is the `audit` entry of a result. After a corruption it has the truth.

    `ids` and `names` are the dataset's `node_ids` and `display_names`.
    """

    def label(node: int) -> str:
        return node_label(str(node if ids is None else ids[node]), names and names[node].as_py())

    def of_pairs(observed: bool) -> list[list[str]]:
        places = audit.top(observed, _ROWS)
        places = places[observed | (audit.real_probability.numpy()[places] > 0)]
        pairs = [" - ".join(map(label, pair)) for pair in ends_of(audit.keys[places]).tolist()]
        return _rows(pairs, audit.real_probability.numpy()[places], audit.reasons(places))

    wording = Wording.of({**scores, "estimated_fake_share": audit.fake_share})
    suspicion = audit.node_suspicion.numpy()
    nodes = lowest(-suspicion, _ROWS)
    reasons = audit.node_reasons(nodes) if len(nodes) else []
    lists = {
        (f"{wording.links} edge", "real_probability"): of_pairs(True),
        (f"{wording.nodes} node", "suspicion"): _rows(
            list(map(label, nodes.tolist())), suspicion[nodes], reasons
        ),
        ("missing edge", "real_probability"): of_pairs(False),
    }
    tables = [markdown_table([*titles, "reason"], rows) for titles, rows in lists.items() if rows]
    return "\n\n".join(["\n".join(wording.lines), *tables])


def scored_summary(pairs: pd.DataFrame) -> str:
    """The first of the user's own pairs."""
    rows = [
        [
            " - ".join(node_label(str(row[x]), row.get(f"{x}_name")) for x in ("source", "target")),
            "yes" if row["observed"] else "no",
            f"{row['real_probability']:.3g}",
            row["reason"],
        ]
        for row in pairs.head(_OWN_ROWS).to_dict("records")
    ]
    rest = f"\nAll {len(pairs):,} are in scored_pairs.csv." * (len(pairs) > _OWN_ROWS)
    return markdown_table(["your pair", "linked", "real_probability", "reason"], rows) + rest


def _rows(labels: list[str], values: np.ndarray, reasons: list[str]) -> list[list[str]]:
    return [[x, f"{value:.3g}", why] for x, value, why in zip(labels, values, reasons, strict=True)]
