"""Lays out the nodes whose links the audit would change most, each amid its neighbours."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dgl_gsl.report.nodes import Showing
from dgl_gsl.report.tables import node_label

_DRAWN = 6
_MOST_COUNTED = 50_000  # from the top of each list
_MOST_NEIGHBOURS = 16
_SUGGESTED_FROM = 0.25
_RADIUS = 84


def most_changed(edges: pd.DataFrame, show: Showing, doubted_below: float) -> list[dict[str, Any]]:
    real, observed = edges["real_probability"], edges["observed"] == 1
    is_suggested = ~observed & (np.maximum(real, edges["probability"]) >= _SUGGESTED_FROM)
    codes = np.select([observed & (real < doubted_below), observed], [2, 0], 1)
    kind = pd.Categorical.from_codes(codes, ["kept", "missing", "suspect"])
    links = edges[["source", "target", "real_probability"]].assign(kind=kind)
    is_changed = (observed | is_suggested).to_numpy() & (codes > 0)
    surest = [np.flatnonzero(is_changed & (codes == code))[:_MOST_COUNTED] for code in (2, 1)]
    changed = links.iloc[np.concatenate(surest)]
    counts = pd.concat([changed["source"], changed["target"]]).value_counts(sort=False)
    centres, drawings = counts.nlargest(_DRAWN).index, []
    is_at_one = links["source"].isin(centres) | links["target"].isin(centres)
    links = links[is_at_one & (observed | is_suggested)]
    for centre in centres:
        around = links[(links["source"] == centre) | (links["target"] == centre)]
        # Evenly spaced, so that the drawing has each kind in its true share.
        shown = around.sort_values(["kind", "real_probability"])[
            :: math.ceil(len(around) / _MOST_NEIGHBOURS)
        ]
        spokes = []
        for index, link in enumerate(shown.itertuples()):
            other = show(link.target if link.source == centre else link.source)
            angle = math.tau * index / len(shown)
            spokes.append(
                {
                    "x": round(_RADIUS * math.sin(angle), 1),
                    "y": round(-_RADIUS * math.cos(angle), 1),
                    "kind": link.kind,
                    "colour": other.colour,
                    "title": ", ".join(filter(None, [node_label(*other[:2]), other.predicted])),
                }
            )
        drawings.append(
            {
                "centre": show(centre),
                "counts": {k: n for k, n in around["kind"].value_counts().items() if n},
                "spokes": spokes,
            }
        )
    return drawings
