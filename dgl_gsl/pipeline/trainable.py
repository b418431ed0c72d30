"""What training can make of a dataset: the labels that it needs, and the parts that it skips."""

import warnings
from collections.abc import Iterable

from dgl_gsl.data import Dataset
from dgl_gsl.errors import DataError, DataWarning
from dgl_gsl.tasks import Regression

_MOST_NAMES = 12


def require_labels(dataset: Dataset) -> None:
    if not dataset.has_labels:
        headers = [repr(x["header"]) for x in (dataset.reading or {}).get("encodings", ())]
        raise DataError(
            f"{dataset.name} has no labels, and training needs some. Name their column with "
            "--columns label=HEADER, or in Python with Tables(..., label=HEADER). Arrays and "
            "graphs hold them under the key 'label'."
            + f" The columns to choose from are {some(headers)}."
            * bool(headers)
        )


def require_trainable(dataset: Dataset) -> None:
    require_labels(dataset)
    if isinstance(dataset.task, Regression) and dataset.molecules is None:
        values = dataset.labels[~dataset.labels.isnan()].unique()
        might_be_classes = bool((values == values.round()).all())
        raise DataError(
            f"The labels of {dataset.name} are numbers, with {len(values):,} different values from "
            f"{values[0]:g} to {values[-1]:g}, and no model predicts a number for a node yet. "
            + "If they stand for classes, add --task classes. " * might_be_classes
            + "To use another column, add --columns label=HEADER."
        )


def unused_parts(dataset: Dataset) -> tuple[str, ...]:
    """A sentence on what the data holds and no model reads, if there is any such thing.

    Every edge list has a first and a second column, so direction alone is not worth a notice.
    """
    parts, links = [], dataset.links
    if links is not None:
        given = {"relation type": links.relation, "sign": links.sign, "time": links.time}
        of_edges = [name for name, values in given.items() if values is not None]
        of_edges += [f"column {name!r}" for name in links.columns]
        if of_edges:
            parts.append(f"the edges' {some(['direction'] * links.directed + of_edges)}")
    if dataset.texts:
        parts.append(f"the text in {some([repr(name) for name in dataset.texts])}")
    return (f"Not used in training, as no model reads it yet: {'; '.join(parts)}.",) * bool(parts)


def warn_of(notices: Iterable[str]) -> None:
    for notice in notices:
        warnings.warn(notice, DataWarning, stacklevel=3)


def some(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + rest
