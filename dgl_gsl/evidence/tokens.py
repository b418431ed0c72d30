"""Text and other sparse counts: tf-idf, a narrow embedding of it, and a linear guess from it.

Tokens are hashed, so a run stores no word of the data. The counts stay sparse throughout.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
import torch
from torch import Tensor

from dgl_gsl.evidence.fitted import Fitted, Tensors
from dgl_gsl.evidence.targets import Targets
from dgl_gsl.features.inputs import leading_axes
from dgl_gsl.ops.normalize import l2_normalize

_HASHES = 1 << 20
_MOST_TOKENS, _MOST_EMBEDDED = 1 << 17, 1 << 14
_MOST_WORDS_OF_A_NAME = 6
_ROWS_SAMPLED = 50_000
_PROSE_FROM_TOKENS_A_ROW = 12
_NAME_WIDTH, PROSE_WIDTH = 32, 128
_RIDGE, _SOLVER_STEPS = 1.0, 15

_cut_before: ContextVar[dict[str, tuple[pa.Array, sp.csr_array]] | None] = ContextVar(
    "cut_before", default=None
)


@dataclass(frozen=True)
class Tokens:
    """`weights` is tf-idf in unit rows, the commonest token first. `embedding` has unit rows."""

    weights: sp.csr_array
    embedding: Tensor

    @classmethod
    def of_text(cls, cells: pa.Array, fitted: Fitted) -> "Tokens":
        """Names have too few words to share any, so their pieces count too."""
        words = count_words(cells)
        lengths = np.diff(words.indptr)
        is_name = fitted.one("is_name", lambda: _median(lengths) <= _MOST_WORDS_OF_A_NAME)
        pieces = _hashed(cells, analyzer="char_wb", ngram_range=(3, 4)) if is_name else None
        counts = words if pieces is None else words + pieces
        return cls.of_counts(counts, fitted, _median(lengths))

    @classmethod
    def of_counts(cls, counts: sp.sparray, fitted: Fitted, a_row: float | None = None) -> "Tokens":
        """`a_row` is how many things a row says, if that is not its number of tokens."""
        from sklearn.preprocessing import normalize  # slow to import

        counts = sp.csr_array(counts, dtype=np.float32)
        known = fitted.keep("vocabulary", lambda: _vocabulary(counts))
        weights = sp.csr_array(counts[:, known["tokens"].numpy()])
        damped = np.sign(weights.data) * np.log1p(np.abs(weights.data))
        weights.data = damped * known["rarity"].numpy()[weights.indices]
        if weights.shape[1] == 0:
            return cls(weights, torch.empty(weights.shape[0], 0))
        weights = sp.csr_array(normalize(weights, copy=False))
        a_row = _median(np.diff(weights.indptr)) if a_row is None else a_row
        common, width = (
            weights[:, :_MOST_EMBEDDED],
            PROSE_WIDTH if a_row >= _PROSE_FROM_TOKENS_A_ROW else _NAME_WIDTH,
        )
        axes = fitted.one("axes", lambda: _axes(common, width)).float().numpy()
        rows = l2_normalize(torch.from_numpy(common @ axes))
        return cls(weights, l2_normalize(rows - fitted.one("mean", lambda: rows.mean(dim=0))))


@contextmanager
def remembering_cells() -> Iterator[None]:
    """For encoding nearly the same texts many times: no cell is cut into tokens twice."""
    token = _cut_before.set({})
    try:
        yield
    finally:
        _cut_before.reset(token)


def count_words(cells: pa.Array) -> sp.csr_array:
    return _hashed(cells, token_pattern=r"\w+|[^\w\s|;,.:'\"()\[\]/-]")


def fit_guess(weights: sp.csr_array, known: Targets) -> Tensor:
    """Ridge regression [tokens, outputs] by conjugate gradients, for all outputs at once."""
    x = weights[known.nodes.numpy()]
    transposed = x.T
    residual = transposed @ known.rows.numpy()
    solution, direction, size = np.zeros_like(residual), residual.copy(), (residual**2).sum(axis=0)
    for _ in range(_SOLVER_STEPS):
        image = transposed @ (x @ direction) + _RIDGE * direction
        step = size / np.maximum((direction * image).sum(axis=0), 1e-20)
        solution += step * direction
        residual -= step * image
        size, before = (residual**2).sum(axis=0), size
        direction = residual + size / np.maximum(before, 1e-20) * direction
    return torch.from_numpy(solution)


def _hashed(cells: pa.Array, **options: object) -> sp.csr_array:
    """Each distinct cell is cut into tokens once."""
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    cells = cells.fill_null("")
    distinct = pc.unique(cells)
    count = HashingVectorizer(
        n_features=_HASHES, norm=None, alternate_sign=False, dtype=np.float32, **options
    )
    memory = _cut_before.get()
    known, rows = (memory or {}).get(str(options), (distinct[:0], None))
    new = distinct.filter(pc.invert(pc.is_in(distinct, known)))
    if rows is None or len(new):
        of_new = sp.csr_array(count.transform(new.to_pylist() or [""]))[: len(new)]
        rows = of_new if rows is None else sp.vstack([rows, of_new], format="csr")
    distinct = pa.concat_arrays([known, new])
    if memory is not None:
        memory[str(options)] = distinct, rows
    return rows[np.asarray(pc.index_in(cells, distinct))]


def _vocabulary(counts: sp.csr_array) -> Tensors:
    """A token of one node alone says nothing about any other."""
    tokens, nodes = np.unique(counts.indices[counts.data != 0], return_counts=True)
    order = np.argsort(-nodes, kind="stable")[: min(_MOST_TOKENS, int((nodes > 1).sum()))]
    rarity = 1 + np.log((1 + counts.shape[0]) / (1 + nodes[order]))
    return {"tokens": torch.tensor(tokens[order]), "rarity": torch.tensor(rarity).float()}


def _axes(weights: sp.csr_array, width: int) -> Tensor:
    sample = weights[:: 1 + weights.shape[0] // _ROWS_SAMPLED]
    sizes, axes = leading_axes(sample, min(width, *sample.shape), quick=True)
    return torch.from_numpy(axes[sizes > 1e-4 * sizes[0]].T.copy()).half()


def _median(counts: np.ndarray) -> float:
    return float(np.median(counts[counts > 0])) if counts.any() else 0.0
