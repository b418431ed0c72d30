"""Whether the columns of sparse features still stand for the same words."""

from collections.abc import Iterator

from dgl_gsl.data import Dataset
from dgl_gsl.pipeline.data_sample import DataSample, share_in
from dgl_gsl.pipeline.drift.findings import Finding

_FEWEST_ENTRIES = 200
_LEAST_SHARE = 0.2
_FALL = 4


def against_common_columns(dataset: Dataset, sample: DataSample) -> Iterator[Finding]:
    """A vocabulary that was fitted anew may have the same size, with each word elsewhere."""
    matrix, then = dataset.sparse_features, float(sample.common_share.sum())
    if matrix is None or matrix.nnz < _FEWEST_ENTRIES or then < _LEAST_SHARE:
        return
    if (now := share_in(matrix, sample.common_columns)) < then / _FALL:
        yield Finding(
            f"the features: the run's commonest columns hold {now:.0%} of their entries, against "
            f"{then:.0%} in training, as if the columns were in another order"
        )
