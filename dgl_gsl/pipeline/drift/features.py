"""Which features have moved. `rows` has the new row of each of the run's nodes, or −1."""

from collections.abc import Iterator, Sequence

import numpy as np

from dgl_gsl.data.sheets.drift import Column
from dgl_gsl.features.scaling import Scaling
from dgl_gsl.pipeline.data_sample import DataSample, some_rows
from dgl_gsl.pipeline.drift.findings import (
    CHANCE,
    FEWEST_KNOWN,
    MANY,
    Finding,
    has_moved,
    lies_apart,
    number,
    ranges,
    rank_correlations,
    spread_of,
)

_NEARLY_ALL = 0.9
_COLLAPSE = 20


def are_same_nodes(values: np.ndarray, sample: DataSample, rows: np.ndarray) -> bool:
    """Another graph may reuse the ids, such as 0 to N − 1. Then most columns disagree."""
    old, new = _then_and_now(values, sample, rows)
    if len(old) < FEWEST_KNOWN or old.size == 0:
        return np.array_equal(old, new)
    agreement = np.abs(rank_correlations(old, new))
    return bool((agreement > _NEARLY_ALL).sum() >= np.isfinite(agreement).sum() / 2)


def swapped(
    values: np.ndarray, columns: Sequence[Column], sample: DataSample, rows: np.ndarray
) -> list[Finding]:
    """Columns that hold one another's values, which no range shows if they are alike."""
    old, new = _then_and_now(values, sample, rows)
    changed = np.flatnonzero((old != new).sum(axis=0) >= FEWEST_KNOWN).tolist()
    if len(changed) < 2:
        return []
    old, new = (
        np.column_stack([columns[j].as_written(x[:, j]) for j in changed]) for x in (old, new)
    )
    standard = (old - old.mean(axis=0)) / np.maximum(old.std(axis=0), 1e-30)
    sources = {}
    for target, now in enumerate(new.T):
        source = (now @ standard).argmax()
        own, other = ((~np.isclose(now, old[:, j], 1e-4, 0)).sum() for j in (target, source))
        if own >= FEWEST_KNOWN and other < own / 4:
            sources[changed[target]] = changed[source]
    if set(sources) != set(sources.values()):  # as when last month takes this month's values
        return []
    return [
        Finding(f"{columns[target].name} holds what {columns[source].name} held in training")
        for target, source in sources.items()
    ]


def against_sample(
    values: np.ndarray, columns: Sequence[Column], sample: DataSample, rows: np.ndarray
) -> Iterator[Finding]:
    is_known = rows[sample.nodes] >= 0
    known = values[rows[sample.nodes[is_known]]]
    is_grown, others = len(known) >= FEWEST_KNOWN, np.arange(len(values))
    others = np.setdiff1d(others, rows) if is_grown else others
    fresh = values[others[some_rows(len(others), values.shape[1])]]
    for index, column in enumerate(columns):
        if not column.is_compared:
            continue
        old, now, new = column.filled_cells(index, sample.features, known, fresh)
        if np.isnan(old).all():
            continue
        if is_grown and (change := _change_in_known(column, old, is_known, now)):
            yield Finding(f"{column.name}: {change}")
        elif column.is_number and (apart := _apart(old, new, sample.classes, len(columns))):
            # Beside old nodes that are as they were, new ones may just be young or small. And a
            # year or a timestamp that has gone on by a little is still in its unit.
            then, since = map(column.as_written, apart)
            is_slight = np.isclose(np.median(since), np.median(then), 0.1, 0)
            is_grave = not ((is_grown or is_slight) and _could_be(then, since))
            whose = "on the new nodes it is" if is_grown else "it is"
            yield Finding(f"{column.name}: {whose} {ranges(*apart, column.as_written)}", is_grave)


def against_scaling(
    values: np.ndarray, columns: Sequence[Column], scaling: Scaling, is_same_graph: bool
) -> Iterator[Finding]:
    """For a run with no sample. Its scaling has each column's mean and deviation."""
    if scaling.kind != "standard":
        return
    peaks, means, deviations = (
        scaling.statistics[x].numpy() for x in ("peaks", "mean", "deviation")
    )
    values = values[some_rows(*values.shape)].astype(np.float64)
    most = 0.3 if is_same_graph else 1 + 4 / len(values) ** 0.5
    for column, new, peak, mean, deviation in zip(
        columns, values.T, peaks, means * peaks, deviations * peaks, strict=True
    ):
        if not column.is_number or (np.isin(new, (0, 1)).all() and peak == 1):
            continue
        centre = np.clip(new, mean - 3 * deviation, mean + 3 * deviation).mean()
        # With outliers in training, or with no spread at all, a narrow sample is ordinary.
        has_spread = peak < abs(mean) + 10 * deviation and deviation != peak
        is_narrow = has_spread and len(np.unique(new)) >= MANY and new.std() * _COLLAPSE < deviation
        if len(new) >= 3 and (abs(centre - mean) > most * deviation or is_narrow):
            now, then = (number(column.as_written(x)) for x in (new.mean(), mean))
            yield Finding(f"{column.name}: it is around {now}, against {then} in training")


def _then_and_now(
    values: np.ndarray, sample: DataSample, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    places = rows[sample.nodes]
    return sample.features[places >= 0].astype(float), values[places[places >= 0]].astype(float)


def _change_in_known(
    column: Column, every: np.ndarray, is_known: np.ndarray, now: np.ndarray
) -> str | None:
    """The commonest value, often 0, hides a change of unit, so the rest are also tested alone."""
    is_filled = ~np.isnan(every[is_known] + now)
    old, new, every = every[is_known][is_filled], now[is_filled], every[~np.isnan(every)]
    if np.array_equal(old, new):
        return None
    usual = np.median(every) if column.is_number else 0
    was_other = old != usual
    if was_other.sum() >= MANY and (lost := new[was_other] == usual).mean() > _NEARLY_ALL:
        return f"{lost.sum():,} of {len(lost):,} known nodes no longer have their value"
    for part in (slice(None), was_other & (new != usual)) if column.is_number else ():
        if has_moved(old[part], new[part], spread_of(every)):
            return f"on the same nodes it is {ranges(old[part], new[part], column.as_written)}"
    return None


def _apart(
    old: np.ndarray, new: np.ndarray, classes: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The values that lie apart: all of them, or those other than the commonest."""
    old, classes, new = old[~np.isnan(old)], classes[~np.isnan(old)], new[~np.isnan(new)]
    if len(seen := np.unique(old)) <= 2 and np.isin(new, seen).all():  # any mix of flags is fair
        return None
    for left_out in (np.nan, np.median(old)):
        is_kept, now = old != left_out, new[new != left_out]
        groups = (old[is_kept & (classes == x)] for x in np.unique(classes))
        if lies_apart(old[is_kept], now, CHANCE / width, groups):
            return old[is_kept], now
    return None


def _could_be(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether most new values are near the old range, and whole if all the old ones were."""

    def is_whole(values: np.ndarray) -> np.ndarray:
        return np.isclose(values, values.round(), 1e-5, 1e-4)

    is_near = (new >= old.min() - np.ptp(old)) & (new <= old.max() + np.ptp(old))
    return bool((is_near & (is_whole(new) | ~is_whole(old).all())).mean() > 0.5)
