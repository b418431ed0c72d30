"""Whether the edges have lost their direction, relations, signs, times or other columns."""

from collections.abc import Iterator, Mapping
from typing import Any

from dgl_gsl.data import Dataset
from dgl_gsl.pipeline.drift.findings import MANY, Finding, number
from dgl_gsl.pipeline.link_profile import MOST_RELATIONS, profile_of, relation_shares

_FALL = 5
_MOST_FACTOR, _MOST_FACTOR_OF_TIME = 8, 500  # times move on, but not from seconds to milliseconds
_BARE: dict[str, Any] = {"directed": False, "negative": 0.0, "time": None, "columns": {}}


def against_profile(dataset: Dataset, then: Mapping[str, Any] | None) -> Iterator[Finding]:
    """`then` is the run's `profile_of`. A few rows prove nothing, except that a column is gone."""
    links, pairs = dataset.links, dataset.graph.num_edges() // 2
    if then is None or pairs == 0:
        return
    now, rows = profile_of(links) or _BARE, pairs if links is None else len(links)
    if then["directed"] and not now["directed"] and rows >= MANY:
        yield Finding("the edges: they have no direction, and had one in training")
    if then["negative"] * rows >= MANY and now["negative"] == 0:
        yield Finding(f"the edges: none is negative, against {then['negative']:.0%} in training")
    shares = {} if links is None else relation_shares(links)
    if len(then["relations"]) > 1:
        known = sum(shares.get(name, 0) for name in then["relations"])
        before = sum(then["relations"].values())
        if not shares or (before * rows >= MANY and known < before / 2):
            yield Finding(
                f"the edges: {known:.0%} have a known relation, against {before:.0%} in training"
            )
        elif len(then["relations"]) < MOST_RELATIONS:  # else the profile does not list them all
            for name, share in shares.items():
                if name not in then["relations"] and share * rows >= MANY:
                    yield Finding(f"the edges: the relation {name!r} is new", is_grave=False)
    if then["time"] and (change := _change(then["time"], now["time"], rows, _MOST_FACTOR_OF_TIME)):
        yield Finding(f"the edges' time: {change}")
    for name, column in then["columns"].items():
        if change := _change(column, now["columns"].get(name), rows, _MOST_FACTOR):
            yield Finding(f"the edges' column {name!r}: {change}")


def _change(
    then: Mapping[str, Any], now: Mapping[str, Any] | None, rows: int, most_factor: float
) -> str | None:
    is_telling = then["filled"] * rows >= MANY
    if now is None:  # as is a column whose few cells are all empty
        return "it is missing" if is_telling or then["filled"] == 1 else None
    if not is_telling:
        return None
    if now["filled"] < then["filled"] / _FALL:
        return f"{now['filled']:.0%} of its cells are filled, against {then['filled']:.0%} before"
    old, new = then["size"], now["size"]
    if (old is None) != (new is None):
        return f"it holds {'text' if new is None else 'numbers'}, unlike in training"
    if old and new and max(old / new, new / old) > most_factor:
        return f"its usual size is {number(new)}, against {number(old)} in training"
    return None
