"""An audit as `result.json` records it, and as it is read back from a folder's tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import ArrayLike

from dgl_gsl.evaluation import score_audit
from dgl_gsl.ops.pairs import encode
from dgl_gsl.repair import EdgeAudit
from dgl_gsl.repair.audit import unexpected_below
from dgl_gsl.transforms import EdgeChanges


def audit_record(audit: EdgeAudit, changes: EdgeChanges | None = None) -> dict[str, Any]:
    """After a corruption's `changes`, it also has the truth."""
    interval = audit.fake_share_interval
    return {
        "estimated_fake_share": audit.fake_share,
        "fake_share_interval": None if interval is None else list(map(float, interval)),
        "withheld": audit.withheld,
        **({} if changes is None else score_audit(audit, changes)),
    }


def doubted_below(result: Mapping[str, Any]) -> float:
    return unexpected_below(result.get("audit", {}).get("withheld"))


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredAudit(EdgeAudit):
    """Its reasons are those that the tables hold, and "" where they hold none."""

    of_pairs: pa.Array
    of_nodes: pa.Array

    @classmethod
    def of(
        cls, record: Mapping[str, Any], pairs: pd.DataFrame, nodes: pd.DataFrame | None
    ) -> "StoredAudit":
        """`pairs` and `nodes` are the two tables, with nodes' numbers in place of their ids."""
        pairs = pairs.dropna(subset="real_probability")
        keys = encode(pairs["source"], pairs["target"])
        order, interval = np.argsort(keys), record.get("fake_share_interval")
        reasons = pairs["reason"].fillna("") if "reason" in pairs else pa.repeat("", len(pairs))
        nodes = pd.DataFrame(columns=["node", "suspicion", "reason"]) if nodes is None else nodes
        nodes = nodes.sort_values("node")
        return cls(
            keys[order],
            torch.from_numpy(pairs["observed"].to_numpy(bool)[order]),
            torch.from_numpy(pairs["real_probability"].to_numpy(np.float64)[order]),
            record["estimated_fake_share"],
            interval and tuple(interval),
            record.get("withheld"),
            torch.tensor(nodes["suspicion"].to_numpy(np.float32)),
            of_pairs=pa.array(reasons, pa.string()).take(order),
            of_nodes=pa.array(nodes["reason"].tolist(), pa.string()),
        )

    def reasons(self, places: ArrayLike) -> list[str]:
        return self.of_pairs.take(np.asarray(places, np.int64)).to_pylist()

    def node_reasons(self, nodes: ArrayLike) -> list[str]:
        return self.of_nodes.take(np.asarray(nodes, np.int64)).to_pylist()
