"""Lays out the nodes whose links the audit would change most, each amid its neighbours."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dgl_gsl.report.nodes import Showing
from dgl_gsl.report.tables import node_label

_DRAWN = 6
_MOST_NEIGHBOURS = 16
_SUGGESTED_FROM = 0.25
_RADIUS = 84


def most_changed(edges: pd.DataFrame, show: Showing) -> list[dict[str, Any]]:
    real, observed = edges["real_probability"], edges["observed"] == 1
    is_suggested = ~observed & (np.maximum(real, edges["probability"]) >= _SUGGESTED_FROM)
    codes = np.select([observed & (real < 0.5), observed], [2, 0], 1)
    kind = pd.Categorical.from_codes(codes, ["kept", "missing", "suspect"])
    links = edges[["source", "target", "real_probability"]].assign(kind=kind)
    links = links[observed | is_suggested]
    changed = links[links["kind"] != "kept"]
    counts = pd.concat([changed["source"], changed["target"]]).value_counts(sort=False)
    drawings = []
    for centre in counts.nlargest(_DRAWN).index:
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
