"""A model's input: the given features, scaled, or features derived from the graph.

No label plays any part.
"""

from collections.abc import Callable
from typing import Any

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dgl_gsl._runtime.mapped import chunks_of
from dgl_gsl.features.scaling import Scaling, sample_of, scaled, standardise
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.propagation import adjacency_of

STRUCTURAL_WIDTH = 65
_WORD_COLUMNS = 32
_FULL_COLUMN = 0.9
_SPARSE_BELOW_DENSITY = 0.05
_POWER_STEPS = 16
_MOST_COLUMNS_OF_A_GRAM_MATRIX, _FEWEST_ROWS_OF_A_TALL_MATRIX = 1_024, 4_000
_ROUNDING = 1e-6


def input_features(features: Tensor | None, graph: dgl.DGLGraph, scaling: str = "auto") -> Tensor:
    """`features` scaled; or, if there are none or all nodes have the same, ones from `graph`.

    >>> input_features(torch.tensor([[1.0], [3.0]]), dgl.graph(([0], [1]))).flatten()
    tensor([-1.0000,  1.0000])
    """
    if features is None or not tells_nodes_apart(features):
        return standardise(structural_features(graph))
    return fit_scaling(features, scaling)(features)


def fit_scaling(features: Tensor, kind: str = "auto") -> Scaling:
    if kind == "auto":
        kind = "typical" if is_bag_of_words(features) else "standard"
    return Scaling.fit(features, kind)


def tells_nodes_apart(x: Tensor) -> bool:
    """False for placeholders, such as a column of ones."""
    return not x.equal(x[:1].expand_as(x))


def similarity_features(x: Tensor) -> Tensor:
    """Unit rows whose dot products say how alike two nodes are: a mild tf-idf for words."""
    if not is_bag_of_words(x):
        return l2_normalize(standardise(x))
    rarity = 1 + torch.log((1 + len(x)) / (1 + x.count_nonzero(dim=0)).to(x.dtype))
    return l2_normalize(scaled(x, "unit") * rarity.sqrt())


def similarity_embedding(x: Tensor, width: int, *, quick: bool = False) -> Tensor:
    """Like `compress(similarity_features(x))`, but with axes from a sample, and in chunks."""
    sample = sample_of(x)
    scale = Scaling.fit(sample, "unit" if is_bag_of_words(sample) else "standard").in_memory
    rows = l2_normalize(scale(sample))
    mean = rows.mean(dim=0)
    axes = torch.from_numpy(leading_axes((rows - mean).numpy(), width, quick=quick)[1].T.copy())
    return torch.cat(
        [l2_normalize((l2_normalize(scale(part)) - mean) @ axes) for part in chunks_of(x)]
    )


def compress(unit: Tensor, width: int, *, quick: bool = False) -> Tensor:
    """At most `width` columns by truncated SVD, centred, in unit rows."""
    if unit.shape[1] > width and quick and _is_tall(unit.shape):
        axes = leading_axes(unit.numpy(), width, quick=True)[1]
        unit = l2_normalize(unit @ torch.from_numpy(axes).T)
    elif unit.shape[1] > width:
        is_sparse = unit.count_nonzero() < _SPARSE_BELOW_DENSITY * unit.numel()
        matrix = sp.csr_array(unit.numpy()) if is_sparse else unit.numpy()
        left, sizes, _ = _randomised_svd(matrix, width)
        unit = l2_normalize(torch.from_numpy(left * sizes).contiguous())
    return l2_normalize(unit - unit.mean(dim=0))


def leading_axes(
    matrix: np.ndarray | sp.sparray, width: int, *, quick: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """At most `width` of the largest singular values, and their right vectors as rows.

    If `quick`, a tall matrix gets them from its Gram matrix, and not from a randomised SVD.
    """
    if not (quick and _is_tall(matrix.shape)):
        return _randomised_svd(matrix, width)[1:]
    x = torch.from_numpy(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
    squares, axes = (part.flip(-1)[..., :width] for part in torch.linalg.eigh((x.T @ x).double()))
    squares *= squares > _ROUNDING * squares[0]
    return squares.sqrt().to(x.dtype).numpy(), axes.T.to(x.dtype).contiguous().numpy()


def _is_tall(shape: tuple[int, ...]) -> bool:
    """Whether its Gram matrix is small, and a cheap way to its axes."""
    return shape[1] <= _MOST_COLUMNS_OF_A_GRAM_MATRIX and shape[0] >= _FEWEST_ROWS_OF_A_TALL_MATRIX


def _randomised_svd(matrix: np.ndarray | sp.sparray, width: int) -> Any:
    from sklearn.utils.extmath import randomized_svd  # slow to import

    return randomized_svd(matrix, width, n_iter=4, random_state=0)


def structural_features(graph: dgl.DGLGraph) -> Tensor:
    """The log degree, and an orthonormal basis near the leading eigenvectors of Â."""
    adjacency = adjacency_of(graph, None, like=torch.empty(0, dtype=torch.float32))
    basis = smooth_basis(
        lambda x: adjacency.propagate(x[:, None])[:, 0],
        graph.num_nodes(),
        STRUCTURAL_WIDTH - 1,
        _POWER_STEPS,
    )
    return torch.cat([l2_normalize(basis), adjacency.degree[:, 0].log()], dim=1)


def smooth_basis(
    propagate: Callable[[Tensor], Tensor], nodes: int, width: int, rounds: int, steps: int = 1
) -> Tensor:
    """Orthonormal columns that span nearly the leading eigenvectors of Â, by power iteration."""
    seeded = torch.Generator().manual_seed(0)
    basis = torch.randn(nodes, min(width, nodes), generator=seeded, dtype=torch.float32)
    for _ in range(rounds):
        for _ in range(steps):
            basis = basis + propagate(basis)  # Â + I has no negative eigenvalue to outgrow the rest
        basis = torch.linalg.qr(basis).Q.contiguous()
    return basis


def is_bag_of_words(x: Tensor) -> bool:
    """Wide, non-negative and mostly zero, but no table of numbers and one-hot columns."""
    x = sample_of(x)
    if x.shape[1] < _WORD_COLUMNS or x.min() < 0:
        return False
    present = (x != 0).cpu().numpy()
    by_column, by_row = present.sum(axis=0), present.sum(axis=1)
    is_table = by_column.max() > _FULL_COLUMN * len(x) or by_row.min() == by_row.max() > 1
    return bool(by_column.sum() < x.numel() / 2 and not is_table)
