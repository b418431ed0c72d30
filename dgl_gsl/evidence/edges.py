"""What a node's edges say beyond who is linked: direction, relation, sign, time and the rest.

A repair does not reach these: they are made of every link.
"""

import zlib
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.data.links import Links
from dgl_gsl.evidence.fitted import Fitted
from dgl_gsl.evidence.tokens import Tokens, count_words
from dgl_gsl.ops.pairs import contains
from dgl_gsl.ops.typed_edges import TypedEdges

_MOST_KINDS = 8
_MOST_NUMBERS_OF_A_COLUMN = 16
_NO_EDGES = Links(np.empty(0, np.int32), np.empty(0, np.int32), directed=False)


class Edges:
    """The run's data settles which summaries there are. What new data lacks counts as empty."""

    def __init__(self, dataset: Dataset, fitted: Fitted) -> None:
        links = dataset.links
        if links is None:
            is_bare = fitted.one("is_bare", lambda: True)
            ends = (x.numpy() for x in dataset.graph.edges())
            links = _NO_EDGES if is_bare else Links(*ends)
            links = links.take(np.flatnonzero(links.source < links.target))
        elif fitted.one("is_bare", lambda: False):
            links = _NO_EDGES
        self._links = links.take(np.flatnonzero(links.source != links.target))
        self._count, self._fitted = dataset.num_nodes, fitted
        self._is_directed = bool(fitted.one("is_directed", lambda: has_senders(links)))

    @cached_property
    def typed(self) -> TypedEdges | None:
        """A type for each direction of each common kind of edge. None if all are of one type."""
        links, (kinds, count) = self._links, self._kinds
        if count == 1 and not self._is_directed:
            return None
        tails, heads, kinds = (x[kinds >= 0] for x in (links.source, links.target, kinds))
        back = kinds + count * self._is_directed
        parts = (tails, heads), (heads, tails), (kinds, back)
        source, target, types = (torch.from_numpy(np.concatenate(x)).long() for x in parts)
        return TypedEdges(source, target, types, count * (1 + self._is_directed), self._count)

    @cached_property
    def means_by_type(self) -> list[sp.csr_array]:
        """For each type, the matrix that averages over the neighbours that its edges come from."""
        typed, matrices = self.typed, []
        for kind in range(0 if typed is None else typed.num_types):
            assert typed is not None
            target, source = (x[typed.types == kind].numpy() for x in (typed.target, typed.source))
            shares = 1 / np.bincount(target, minlength=self._count)[target].astype(np.float32)
            matrices.append(sp.csr_array((shares, (target, source)), (self._count, self._count)))
        return matrices

    @cached_property
    def summaries(self) -> Tensor:
        """[N, any]: counts and shares by type; the mean, spread and extremes of each number."""
        links, count, columns = self._links, self._count, [np.empty((self._count, 0))]
        if (typed := self.typed) is not None:
            cells = (typed.target * typed.num_types + typed.types).numpy()
            counts = np.bincount(cells, minlength=count * typed.num_types).reshape(count, -1)
            columns += [np.log1p(counts), counts / np.maximum(counts.sum(1, keepdims=True), 1)]
        both = np.append(links.source, links.target)
        for name, values in self._numbers().items():
            z = self._fitted.within("numbers").standardised(name, values)[:, 0].numpy()
            sides = [(links.source, z), (links.target, z)]
            for nodes, x in sides if self._is_directed else [(both, np.append(z, z))]:
                columns.append(_describe(nodes, x, count))
        return torch.from_numpy(np.hstack(columns)).float()

    @cached_property
    def tokens(self) -> Tokens | None:
        """The words on a node's edges, and the names of their relations, as a text of its own."""
        import pyarrow as pa

        links = self._links
        cells = {name: x for name, x in links.columns.items() if not isinstance(x, np.ndarray)}
        has_many = self._fitted.one("has_many", lambda: len(links.relation_names) > _MOST_KINDS)
        if links.relation is not None and has_many:
            names = ["".join(filter(str.isalnum, x)) for x in links.relation_names]
            cells["relation"] = pa.array([*names, ""]).take(links.relation % (len(names) + 1))
        wanted = self._fitted.one("texts", lambda: _hashes(sorted(cells))).tolist()
        if not wanted:
            return None
        rows = np.tile(np.arange(len(links)), 2)
        ones, ends = np.ones(len(rows), np.float32), np.append(links.source, links.target)
        at_nodes = sp.csr_array((ones, (ends, rows)), (self._count, len(links)))
        by_hash, empty = dict(zip(_hashes(cells), cells.values(), strict=True)), [""] * len(links)
        words = (count_words(by_hash.get(x, pa.array(empty, pa.string()))) for x in wanted)
        counts = sp.hstack([at_nodes @ x for x in words], format="csr")
        return Tokens.of_counts(counts, self._fitted.within("words"), a_row=1)

    @cached_property
    def _kinds(self) -> tuple[np.ndarray, int]:
        """Each edge's relation and sign as one number, and how many there are. Rare ones join.

        One that is new to a run joins them too, or is −1 if the run had none so rare.
        """
        links = self._links
        codes = np.zeros(len(links), np.int64)
        relation = np.full(len(links), -1) if links.relation is None else links.relation
        if self._fitted.one("has_relation", lambda: bool((relation != relation[:1]).any())):
            codes += 2 * np.append(_hashes(links.relation_names), 0)[relation]
        if links.sign is not None:
            codes += links.sign < 0
        found, counts = np.unique(codes, return_counts=True)
        known = self._fitted.keep(
            "kinds",
            lambda: {
                "codes": torch.tensor(
                    np.sort(found[np.argsort(-counts, kind="stable")[:_MOST_KINDS]])
                ),
                "count": torch.tensor(min(max(len(found), 1), _MOST_KINDS + 1)),
            },
        )
        common, count = known["codes"].numpy(), int(known["count"])
        rest = count - 1 if count == 1 or count > len(common) else -1
        return np.where(contains(common, codes), np.searchsorted(common, codes), rest), count

    def _times(self) -> np.ndarray | None:
        """Within the span of the run's times, since a network fails on any that lie far beyond.

        A window that has moved on is moved back. What is still later counts as the run's latest.
        """
        times = self._links.time
        if times is None or not len(filled := times[np.isfinite(times)]):
            return times
        span = np.array([filled.min(), filled.max()])
        known = self._fitted.one("span", lambda: span).numpy()
        moved = np.clip(times - max((span - known).min(), 0), *known)
        return np.where(np.isfinite(times), moved, np.nan)

    def _numbers(self) -> dict[str, Tensor]:
        """[E, 1] by name, with the run's median for an empty cell."""
        links, found = self._links, dict[str, Tensor]()
        given = {"weight": links.weight, "time": self._times(), **links.columns}
        if self._is_directed:
            forward, back = (
                a.astype(np.int64) * self._count + b
                for a, b in ((links.source, links.target), (links.target, links.source))
            )
            given["is returned"] = contains(np.sort(forward), back)
        for name, x in given.items():
            if isinstance(x, np.ndarray):
                parts = (x[:, None] if x.ndim == 1 else x).T[:_MOST_NUMBERS_OF_A_COLUMN]
                found |= {
                    f"{name} {k}": torch.tensor(p, dtype=torch.float64) for k, p in enumerate(parts)
                }
        medians = self._fitted.keep(
            "medians",
            lambda: (
                {"": torch.zeros(())} | {k: x.nanmedian().nan_to_num() for k, x in found.items()}
            ),
        )
        empty = torch.full((len(links),), torch.nan, dtype=torch.float64)
        return {
            name: torch.where((x := found.get(name, empty)).isfinite(), x, medians[name])[:, None]
            for name in sorted(medians)
            if name
        }


def has_senders(links: Links) -> bool:
    """False if they are undirected, or merely listed earlier node first.

    That direction would tell a node's row, and so its class where rows are sorted by class.
    """
    return links.directed and (links.is_stated or bool((links.source > links.target).any()))


def _describe(nodes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Each node's mean, deviation, least and greatest of its `values`; zeros if it has none."""
    sizes = np.bincount(nodes, minlength=count)
    mean, squares = (
        np.bincount(nodes, x, count) / np.maximum(sizes, 1) for x in (values, values**2)
    )
    least, greatest = mean.copy(), mean.copy()
    np.minimum.at(least, nodes, values)
    np.maximum.at(greatest, nodes, values)
    return np.c_[mean, np.sqrt(np.maximum(squares - mean**2, 0)), least, greatest]


def _hashes(names: object) -> np.ndarray:
    return np.array([1 + zlib.crc32(name.encode()) for name in names], np.int64)  # type: ignore[attr-defined]
