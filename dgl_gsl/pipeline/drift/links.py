"""Whether links are lost, or weights are in another unit. `about` is `data` of `result.json`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from dgl_gsl.data import Dataset
from dgl_gsl.ops.pairs import contains, encode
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
    spread_of,
)

_FEWEST_KEPT = 0.05
_MOST_FACTOR = {True: 1.5, False: 5}  # of the median weight, by whether the graph is the same


def against_counts(
    dataset: Dataset, record: Mapping[str, Any], sample: DataSample | None, rows: np.ndarray
) -> Iterator[Finding]:
    """Links come and go, so only their number counts. Those of a corruption do not."""
    about, nodes, count = record["data"], dataset.num_nodes, dataset.graph.num_edges() // 2
    before, known = about["pairs"] - about["pairs_added"], int((rows >= 0).sum())
    if sample is not None and len(sample.pairs) and known >= nodes / 2:
        is_known = np.isin(np.arange(nodes), rows)
        source, target = (end.numpy() for end in dataset.graph.edges())
        now = (is_known[source] & is_known[target]).sum() // 2
        hits = (rows[sample.pairs] >= 0).all(axis=1).sum()
        then, unsampled = before * hits / len(sample.pairs), max(1 - len(sample.pairs) / before, 0)
        error = 3 * (unsampled * (1 - then / before) / (hits or 1)) ** 0.5
        is_lost = then >= FEWEST_KNOWN and now < then * (1 - error) / 2
        text = f"{known:,} known nodes have {now:,} links, against {then:,.0f}"
    else:
        # A share of the nodes keeps its square of the links, and far fewer if it misses the hubs.
        share = min(nodes / about["nodes"], 1)
        expected = before * share**2
        is_lost = expected >= (MANY if count else FEWEST_KNOWN) and count < expected * share / 2
        text = f"{nodes:,} nodes have {count:,} links, against {before:,} for {about['nodes']:,}"
    # Where a pair has many rows, most rows can go and leave most pairs.
    left, given = ((x or {}).get("edge_rows") or 0 for x in (dataset.reading, record["reading"]))
    if not is_lost and known == about["nodes"] and left < given / 2 and count < 0.9 * before:
        is_lost, text = given >= MANY, f"they have {left:,} rows, against {given:,}"
    if is_lost:
        yield Finding(f"the edges: {text} in training")
    elif count and not about["pairs"]:
        cure = " (--edges none leaves them out)" * (dataset.reading is not None)
        yield Finding(
            f"the edges: there are {count:,} links, and the run was trained with none{cure}"
        )


def against_pairs(dataset: Dataset, sample: DataSample, rows: np.ndarray) -> Iterator[Finding]:
    """Another week may have other links altogether, but so has a column that was sorted alone."""
    ends = rows[sample.pairs]
    ends = torch.from_numpy(ends[(ends >= 0).all(axis=1)]).to(dataset.graph.idtype)
    if len(ends) >= MANY and dataset.graph.num_edges():
        kept = float(dataset.graph.has_edges_between(*ends.T).float().mean())
        if kept < _FEWEST_KEPT:
            yield Finding(f"the edges: only {kept:.0%} of the known links remain", is_grave=False)


def against_weights(
    dataset: Dataset, about: Mapping[str, Any], sample: DataSample, rows: np.ndarray
) -> Iterator[Finding]:
    """`dataset` has its weights in the run's unit."""
    strengths, unit = dataset.strengths, about["weight_unit"]
    if unit is None or strengths is None or len(sample.pairs) == 0:
        yield from _missing_weights(dataset, about)
        return

    def as_written(values: np.ndarray) -> np.ndarray:
        return (2**values - 1) * unit

    ends = rows[sample.pairs]
    is_there = (ends >= 0).all(axis=1)
    keys, old = encode(*ends[is_there].T), sample.weights[is_there]
    is_linked = contains(strengths.keys, keys)
    if is_linked.sum() >= FEWEST_KNOWN:
        old, new = old[is_linked], strengths.at(keys[is_linked]).numpy()
        if has_moved(old, new, spread_of(sample.weights)):
            yield Finding(f"the weights: on the same links they are {ranges(old, new, as_written)}")
    else:
        new = strengths.values[some_rows(len(strengths.values))]
        if lies_apart(sample.weights, new, CHANCE):
            yield Finding(f"the weights: they are {ranges(sample.weights, new, as_written)}")


def against_unit(
    dataset: Dataset, about: Mapping[str, Any], is_same_graph: bool
) -> Iterator[Finding]:
    """For a run with no sample. Its unit is its median weight."""
    strengths, unit = dataset.strengths, about["weight_unit"]
    if unit is None or strengths is None:
        yield from _missing_weights(dataset, about)
    elif len(strengths.values) >= FEWEST_KNOWN:
        factor = float(np.median(2**strengths.values - 1))
        if max(factor, 1 / max(factor, 1e-30)) > _MOST_FACTOR[is_same_graph]:
            now, then = number(factor * unit), number(unit)
            yield Finding(f"the weights: their median is {now}, against {then} in training")


def _missing_weights(dataset: Dataset, about: Mapping[str, Any]) -> Iterator[Finding]:
    if about["weight_unit"] and dataset.strengths is None and dataset.graph.num_edges():
        yield Finding("the weights: there are none, and the run was trained with them")
