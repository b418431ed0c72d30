"""What training can make of a dataset: the labels that it needs, and the parts that it skips."""

import warnings
from collections.abc import Iterable

from dgl_gsl.data import Dataset
from dgl_gsl.errors import DataError, DataWarning
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.pipeline.problems import has_features_only

_MOST_NAMES = 12


def require_trainable(dataset: Dataset) -> None:
    if not dataset.has_labels:
        headers = [repr(x["header"]) for x in (dataset.reading or {}).get("encodings", ())]
        raise DataError(
            f"{dataset.name} has no labels, and training needs some. Put them in a table of "
            "nodes, and name their column with --columns label=HEADER, or in Python with "
            "Tables(..., label=HEADER). Arrays and graphs hold them under the key 'label'."
            + f" The columns to choose from are {some(headers)}."
            * bool(headers)
        )


def unused_parts(dataset: Dataset, inputs: Inputs) -> tuple[str, ...]:
    """A sentence on each thing that was given and plays no part."""
    no_text = f"The setting text_model is not used, since {dataset.name} has no column of text."
    is_idle = inputs.text_model is not None and not dataset.texts
    return (no_text,) * is_idle + _beside_the_features(dataset, inputs)


def _beside_the_features(dataset: Dataset, inputs: Inputs) -> tuple[str, ...]:
    """A sentence on what the data holds beside its features, if a model gets only those.

    Every edge list has a first and a second column, so a direction that is only implied by those
    is not worth a notice of its own.
    """
    if not has_features_only(dataset, inputs):
        return ()
    parts, links = [], dataset.links
    if links is not None:
        given = {"relation type": links.relation, "sign": links.sign, "time": links.time}
        of_edges = [name for name, values in given.items() if values is not None]
        if names := list(map(repr, links.columns)):
            of_edges.append(f"column{'s' * (len(names) > 1)} {some(names)}")
        if of_edges or (links.directed and links.is_stated):
            parts.append(f"the edges' {some(['direction'] * links.directed + of_edges)}")
    if dataset.texts:
        parts.append(f"the text in {some(list(map(repr, dataset.texts)))}")
    parts += ["the sparse features"] * (dataset.sparse_features is not None)
    cure = "To use them, add --set evidence=all."
    return (f"Not used in training: {'; '.join(parts)}. {cure}",) * bool(parts)


def warn_of(notices: Iterable[str]) -> None:
    for notice in notices:
        warnings.warn(notice, DataWarning, stacklevel=3)


def some(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + rest
