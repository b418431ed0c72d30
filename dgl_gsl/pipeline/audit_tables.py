"""Makes the tables of an audit: the pairs, and the nodes."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.ops.pairs import Keys, decode
from dgl_gsl.pipeline.node_names import Namer
from dgl_gsl.repair.audit import EdgeAudit, top_places

_ALL_PAIRS_UP_TO = 5_000_000
_TOP_PAIRS = 500_000


class PairTable:
    """`probability` gives, for places in `keys`, the weights that the model had for those pairs."""

    def __init__(
        self,
        keys: Keys,
        observed: np.ndarray,
        probability: Callable[[np.ndarray], np.ndarray],
        audit: EdgeAudit | None,
    ) -> None:
        self._keys, self._observed, self._probability = keys, observed, probability
        self._audit = audit
        self.is_huge = len(self._keys) > _ALL_PAIRS_UP_TO

    @classmethod
    def of_audit(cls, audit: EdgeAudit, probabilities: np.ndarray | None = None) -> "PairTable":
        """With no model's `probabilities`, the audit's stand in."""
        weights = audit.real_probability.numpy() if probabilities is None else probabilities
        return cls(audit.keys, audit.observed.numpy(), weights.take, audit)

    def ranked(self, name: Namer) -> pd.DataFrame:
        """The observed pairs, the least real first; then the candidates, the likeliest first."""
        real = np.concatenate([self._real(places) for places in self._runs()] or [np.empty(0)])
        count = _TOP_PAIRS if self.is_huge else None
        lists = [top_places(real, self._observed, observed, count) for observed in (True, False)]
        places = np.concatenate(lists)
        return self._table(places, decode(self._keys[places]), name, self._reasons(places))

    def listed(self, pairs: np.ndarray, name: Namer) -> pd.DataFrame:
        """The rows of `pairs` [n, 2], in their order and with their ends as given."""
        assert self._audit is not None
        places = self._audit.places_of(pairs)
        return self._table(places, tuple(pairs.T), name, self._reasons(places))

    def write_parquet(self, name: Namer, path: Path) -> None:
        tables = (self._table(x, decode(self._keys[x]), name) for x in self._runs())
        parts = map(pa.Table.from_pandas, tables)
        first = next(parts)
        with pyarrow.parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
            for part in chain([first], parts):
                writer.write_table(part)

    def _runs(self) -> Iterator[np.ndarray]:
        return (np.arange(part.start, part.stop) for part in chunks(len(self._keys), 1 << 20))

    def _table(
        self,
        places: np.ndarray,
        ends: tuple[np.ndarray, ...],
        name: Namer,
        reasons: pa.Array | None = None,
    ) -> pd.DataFrame:
        source, target = ends
        columns = {
            "source": name(source),
            "target": name(target),
            "observed": self._observed[places].astype(np.int8),
            "probability": self._probability(places),
            "real_probability": self._real(places),
        }
        if reasons is not None:
            columns["reason"] = name.text(reasons)
            columns |= name.named({"source_name": source, "target_name": target})
        return pd.DataFrame(columns, copy=False)

    def _real(self, places: np.ndarray) -> np.ndarray:
        if self._audit is None:
            return self._probability(places).astype(np.float64)
        # The audit's pairs are the support's first ones, which it holds for good.
        real = self._audit.real_probability.numpy()
        return np.where(places < len(real), real.take(places, mode="clip"), np.nan)

    def _reasons(self, places: np.ndarray) -> pa.Array:
        """Empty for a pair that no audit scored."""
        scored = places[places < (0 if self._audit is None else len(self._audit.keys))]
        reasons = self._audit.reasons(scored) if self._audit and len(scored) else []
        # In a ranked list, such pairs come last.
        return pa.array(reasons + [""] * (len(places) - len(scored)), pa.string())


def node_table(audit: EdgeAudit, name: Namer) -> pd.DataFrame:
    """Every node, the most suspect first."""
    suspicion = audit.node_suspicion.numpy()
    nodes = np.argsort(-suspicion, kind="stable")
    reasons = pa.array(audit.node_reasons(nodes), pa.string())
    columns = {"node": name(nodes), "suspicion": suspicion[nodes], "reason": name.text(reasons)}
    return pd.DataFrame(columns | name.named({"name": nodes}))
