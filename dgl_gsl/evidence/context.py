"""What the audit may know beyond the pairs: kinds of node, and the links' weight, direction, type
and time. Each of these sorts the pairs into a few levels, and the audit learns which are suspect.
"""

from collections.abc import Iterator

import numpy as np

from dgl_gsl.data import Dataset
from dgl_gsl.data.links import Links
from dgl_gsl.evidence.edges import has_senders
from dgl_gsl.ops.pairs import Keys, contains, encode, pairs_of
from dgl_gsl.repair.auditor import Context, Trait
from dgl_gsl.repair.auditor.chance import bands_of
from dgl_gsl.repair.auditor.light import is_light

_BANDS, _PERIODS, _MOST_TYPES, _MOST_COLUMNS = 6, 40, 30, 16
_LINKS_A_LEVEL = 50


def context_of(dataset: Dataset) -> Context:
    kinds = None if dataset.kinds is None else dataset.kinds.numpy()
    if dataset.links is None or is_light(dataset.num_nodes, dataset.graph.num_edges() // 2):
        return Context(kinds)
    return Context(kinds, tuple(_Traits(dataset.links, pairs_of(dataset.graph))))


class _Traits:
    def __init__(self, links: Links, observed: Keys) -> None:
        keys = encode(links.source, links.target)
        rows = np.flatnonzero((links.source != links.target) & contains(observed, keys))
        self._links, self._count = links.take(rows), len(observed)
        self._pair = np.searchsorted(observed, keys[rows])

    def __iter__(self) -> Iterator[Trait]:
        return (trait for trait in self._all() if np.ptp(trait.levels) > 0)

    def _all(self) -> Iterator[Trait]:
        links = self._links
        if links.directed:
            yield from self._directions()
        rows = np.bincount(self._pair, minlength=self._count)
        yield self._banded(rows.astype(float), "that are listed {} times")
        if links.weight is not None:
            yield self._banded(self._mean(links.weight), "of weight {}")
        if links.sign is not None:
            is_negative = self._mean(links.sign < 0) > 0
            yield Trait(is_negative.astype(np.int8), ("of positive sign", "of negative sign"))
        if links.relation is not None:
            yield self._types(links.relation)
        if links.time is not None:
            yield from self._times(links.time)
        numbers = {
            k: x for k, x in links.columns.items() if isinstance(x, np.ndarray) and x.ndim == 1
        }
        for name, values in list(numbers.items())[:_MOST_COLUMNS]:
            yield self._banded(self._mean(values), f"with {name} {{}}")

    def _directions(self) -> Iterator[Trait]:
        source, target = self._links.source, self._links.target
        upward = self._mean(source < target)
        is_returned = (upward > 0) & (upward < 1)
        yield Trait(is_returned.astype(np.int8), ("that run one way", "that run both ways"))
        nodes = int(max(source.max(initial=0), target.max(initial=0))) + 1
        sent, received = (np.bincount(x, minlength=nodes) for x in (source, target))
        if has_senders(self._links):
            only_sends = self._mean(sent[source] > 4 * received[source] + 4) > 0
            phrases = "from other nodes", "from a node that sends far more than it receives"
            yield Trait(only_sends.astype(np.int8), phrases)

    def _types(self, relation: np.ndarray) -> Trait:
        """A pair of several types goes by its rarest."""
        counts = np.bincount(relation[relation >= 0], minlength=len(self._links.relation_names))
        common = np.argsort(-counts, kind="stable")[:_MOST_TYPES]
        level_of = np.full(len(counts) + 1, len(common), np.int8)
        level_of[common], levels = np.arange(len(common)), np.zeros(self._count, np.int8)
        np.maximum.at(levels, self._pair, level_of[relation])
        names = (f"of type {self._links.relation_names[k]}" for k in common)
        return Trait(levels, (*names, "of a rare type, or of none"))

    def _times(self, times: np.ndarray) -> Iterator[Trait]:
        """A burst fills a short period. A link may also come long after its ends' others."""
        first = np.full(self._count, np.nan)
        np.fmin.at(first, self._pair, np.where(np.isfinite(times), times, np.nan))
        period = self._banded(first, "", _PERIODS)
        phrases = ("from the same short period",) * (len(period.phrases) - 1)
        yield Trait(period.levels, (*phrases, "with no time"))
        ends = np.zeros((2, self._count), np.int64)
        ends[:, self._pair] = self._links.source, self._links.target
        is_known, first = np.isfinite(first), np.nan_to_num(first)
        sums, counts = (
            np.bincount(ends.ravel(), np.tile(x, 2))[ends] - x for x in (first, is_known)
        )
        gaps = np.where(is_known & (counts > 0), abs(sums / np.maximum(counts, 1) - first), np.nan)
        gap = self._banded(np.fmin(*gaps), "", 3)
        phrases = ("made near in time to their ends' other links",) * (len(gap.phrases) - 2)
        yield Trait(
            gap.levels, (*phrases, "made far in time from their ends' others", "that stand alone")
        )

    def _mean(self, values: np.ndarray) -> np.ndarray:
        """Over each pair's rows; NaN if none has a value."""
        is_known = np.isfinite(values)
        sums, counts = (
            np.bincount(self._pair[is_known], x, self._count) for x in (values[is_known], None)
        )
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)

    def _banded(self, values: np.ndarray, phrase: str, most: int = _BANDS) -> Trait:
        """Bands of about equal size, and a last level for NaN. Their ranges fill the `phrase`."""
        is_known = np.isfinite(values)
        known, count = values[is_known], max(min(most, self._count // _LINKS_A_LEVEL), 2)
        levels = np.unique(bands_of(known, count) if len(known) else known, return_inverse=True)[1]
        spans = [known[levels == k] for k in range(levels.max(initial=-1) + 1)]
        ranges = [" to ".join(dict.fromkeys(f"{x:.3g}" for x in (x.min(), x.max()))) for x in spans]
        all_levels = np.full(self._count, len(spans), np.int8)
        all_levels[is_known] = levels
        return Trait(all_levels, tuple(phrase.replace("{}", x) for x in (*ranges, "unknown")))
