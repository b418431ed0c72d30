"""A sum with a term for each of some rows, such as a log-likelihood."""

from torch import Tensor

from dgl_gsl._cpu.blockwise import BY_BLOCKS, Formula, is_one_block


def sum_over_rows(x: Tensor, rows: Tensor, given: Tensor, formula: Formula) -> Tensor:
    """`formula(x[rows], given)`, which must add up over rows. Only x may need a gradient."""
    apply = _apply if is_one_block(x, rows) else _apply_by_blocks
    return apply(x, rows, given, formula)


def _apply(x: Tensor, rows: Tensor, given: Tensor, formula: Formula) -> Tensor:
    return formula(x.index_select(0, rows), given)


_apply_by_blocks = BY_BLOCKS.stand_in_for(_apply)
