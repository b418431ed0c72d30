"""Why a label is in doubt or is not, in plain words."""

from collections.abc import Callable, Sequence

import numpy as np

from dgl_gsl.labels.audit import LabelAudit
from dgl_gsl.tasks import Regression, Task


def reasons_for(
    task: Task, names: Sequence[str], audit: LabelAudit, rows: np.ndarray, labels: np.ndarray
) -> list[str]:
    """For these `rows` of the audit, which have these `labels`. `names` are the classes'."""
    parts = labels, *(x[rows] for x in (*audit.doubts, audit.counts.round(), audit.sums))
    reason: Callable[..., str] = _of_a_number if isinstance(task, Regression) else _of_tags
    reason = _of_a_class if task.is_exclusive else reason
    return [reason(names, *row) for row in zip(*parts, strict=True)]


def _of_a_class(
    names: Sequence[str], given: int, guess: int, _: float, count: np.ndarray, votes: np.ndarray
) -> str:
    total, own, other = int(count[0]), round(votes[given]), round(votes[guess])
    if guess == given:
        return "others like it have the same label" + _near(own, total, "it")
    near = _near(other, total, f"that, and {own or 'none'} the given label")
    return f"others like it are labelled {names[guess]}{near}"


def _of_tags(
    names: Sequence[str],
    given: np.ndarray,
    suggested: np.ndarray,
    errors: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> str:
    tag = int(errors.argmax())
    if suggested[tag] == given[tag] or np.isnan(given[tag]):
        return "others like it have the same tags"
    likeness = f"others like it {'lack' if given[tag] else 'have'} the tag {names[tag]}"
    return likeness + _near(round(sums[tag]), int(counts[tag]), "it")


def _of_a_number(
    names: Sequence[str],
    given: np.ndarray,
    suggested: np.ndarray,
    errors: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> str:
    at = int(np.where(np.isnan(given), -1, errors).argmax())
    which, total = f" in {names[at]}" * (len(names) > 1), int(counts[at])
    likeness = f"others like it have about {suggested[at]:.3g}{which}, and it has {given[at]:.3g}"
    if total == 0:
        return likeness
    near = "labelled neighbour has" if total == 1 else f"{total:,} labelled neighbours average"
    return f"{likeness}; its {near} {sums[at] / total:.3g}"


def _near(count: int, total: int, what: str) -> str:
    if total == 0:
        return ""
    among = f"{count:,} of {total:,} labelled neighbour{'s' * (total > 1)}"
    return f"; {among} {'has' if 1 in (count, total) else 'have'} {what}"
