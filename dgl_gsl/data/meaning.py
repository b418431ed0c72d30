"""Decides whether labels are classes, tags or numbers, whichever way they came in.

Where the values cannot tell, it asks, with an error that gives the option to add.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dgl_gsl.data.markers import Markers, is_marker, runs_below_zero
from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.tags import split_lists, split_tags
from dgl_gsl.errors import DataError

TASKS = ("classes", "tags", "number")
MOST_CLASSES = 1_000

_FEW = 20
_FLAGS = {
    **dict.fromkeys(("0", "0.", "0.0", "false"), 0.0),
    **dict.fromkeys(("1", "1.", "1.0", "true"), 1.0),
    **dict.fromkeys(("-1", "nan", "none"), np.nan),
}
MEASURES = re.compile(
    r"\b(views?|pageviews|traffic|counts?|num|n|price|cost|amount|income|salary|revenue|sales|age"
    r"|followers|citations|population|altitude|height|duration|total|score|length|value)\b"
)
_CODES = re.compile(r"\b(id|code|class|category|cluster|community|group|type|zip|postcode)\b")


@dataclass(frozen=True)
class LabelCells:
    """The distinct labels, in the order that classes take, and each node's place among them.

    numbers: each of the `values` as a number, or NaN.
    rows: −1 for a node with no label.
    """

    values: np.ndarray
    numbers: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray) -> "LabelCells":
        from pandas import to_numeric  # slow to import

        numbers = (
            values if values.dtype.kind in "iuf" else to_numeric(values.astype(object), "coerce")
        )
        return cls(values, numbers.astype(np.float64), rows)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.rows + 1, minlength=len(self.values) + 1)[1:]

    def without(self, is_dropped: np.ndarray) -> "LabelCells":
        if not is_dropped.any():
            return self
        places = np.append(np.where(is_dropped, -1, np.cumsum(~is_dropped) - 1), -1)
        return LabelCells(self.values[~is_dropped], self.numbers[~is_dropped], places[self.rows])

    @property
    def words(self) -> list[str]:
        return list(self.values[np.isnan(self.numbers)].tolist())


class Labels(NamedTuple):
    """`targets` as `Dataset` holds them. `task` is None if no node has a label."""

    task: str | None
    targets: np.ndarray
    names: np.ndarray
    codes_for_missing: tuple[float, ...] = ()


@dataclass(frozen=True)
class LabelReader:
    """`means_missing` is given a label that may be a marker or not, and decides or raises.

    header: the column's plain name, which tips the balance for whole numbers.
    cure: how to choose other labels, for when these are names.
    """

    place: str
    means_missing: Callable[[str], bool]
    task: str | None
    markers: Markers
    header: str = ""
    cure: str = "Give the nodes' classes instead."

    def read(self, cells: LabelCells) -> Labels:
        cells = _unwrapped(cells) if self.task != "tags" else cells
        named = [word.lower() for word in self.markers.missing]
        strays = [word for word in cells.words if not is_marker(word) and word.lower() not in named]
        if not strays and self.task != "tags":
            labels = self._from_numbers(cells)
        elif self.task == "number":
            raise self._stray(strays[0])
        else:
            labels = self._from_words(self._without_markers(cells, cells.values.tolist()))
        if len(labels.names) == 0:
            return Labels(None, np.full(len(cells.rows), -1), labels.names)
        return labels

    def _from_numbers(self, cells: LabelCells) -> Labels:
        codes, doubtful = self.markers.among_numbers(cells.numbers, cells.counts)
        codes += [code for code in doubtful if self.means_missing(f"{code:g}")]
        numeric = cells.without(np.isin(cells.numbers, codes) | np.isnan(cells.numbers))
        if len(numeric.values) and (self.task or self._task_of_numbers(numeric)) == "number":
            guessed = self.markers.unnamed(codes)
            is_in_doubt = -1 in guessed and runs_below_zero(cells.numbers, cells.counts)
            if is_in_doubt and not self.means_missing("-1"):
                guessed.remove(-1)
                codes.remove(-1)
                numeric = cells.without(np.isin(cells.numbers, codes) | np.isnan(cells.numbers))
            return self._as_number(numeric)._replace(codes_for_missing=tuple(guessed))
        cells = cells.without(np.isin(cells.numbers, codes))
        cells = self._without_markers(cells, cells.words)
        return Labels("classes", cells.rows, cells.values)

    def _without_markers(self, cells: LabelCells, words: list[str]) -> LabelCells:
        sure, doubtful = self.markers.among_words(words)
        missing = {*sure, *filter(self.means_missing, doubtful)}
        return cells.without(np.array([value in missing for value in cells.values.tolist()], bool))

    def _task_of_numbers(self, cells: LabelCells) -> str:
        leaning = _leaning(cells)
        if len(cells.values) > _FEW // 4:
            leaning += bool(MEASURES.search(self.header)) - bool(_CODES.search(self.header))
        written = list(map(str, cells.values[:MOST_CLASSES]))
        if "," in "".join(written) and split_tags(written)[1]:
            raise DataError(
                f"{self.place}: a comma may be a decimal mark, or stand between two tags. Add "
                "--task number, --task tags or --task classes."
            )
        if leaning == 0:
            raise DataError(
                f"{self.place}: its {len(cells.values):,} values, from {cells.numbers.min():g} to "
                f"{cells.numbers.max():g}, may be amounts or the codes of classes. Add --task "
                "number or --task classes."
            )
        return "number" if leaning > 0 else "classes"

    def _as_number(self, cells: LabelCells) -> Labels:
        if (is_huge := np.abs(cells.numbers) > np.finfo(np.float32).max).any():
            raise DataError(f"{self.place}: {cells.values[is_huge][0]} is too large. Correct it.")
        targets = np.append(cells.numbers, np.nan).astype(np.float32)[cells.rows, None]
        return Labels("number", targets, np.array(["target"]))

    def _from_words(self, cells: LabelCells) -> Labels:
        if self.task == "classes" or len(cells.values) == 0:
            return Labels("classes", cells.rows, cells.values)
        tags, are_tags = split_tags(cells.values.tolist())
        if (are_tags is not False or self.task) and (table := _as_flags(tags)) is not None:
            table = np.vstack([table, np.full_like(table[0], np.nan)])
            return Labels("tags", table[cells.rows], np.arange(table.shape[1]))
        if self.task is None:
            self._refuse_vectors(cells, tags)
            self._refuse_strays(cells, are_tags)
            self._refuse_names(cells, tags if are_tags else None)
            if are_tags is None:
                mix = next(v for v, row in zip(cells.values, tags, strict=True) if len(row) > 1)
                raise DataError(
                    f"{self.place}: {str(mix)!r} may be several tags, or the name of one class. "
                    "Add --task tags or --task classes."
                )
        if are_tags or self.task:
            return self._as_tags(cells, tags)
        return Labels("classes", cells.rows, cells.values)

    def _as_tags(self, cells: LabelCells, tags: list[list[str]]) -> Labels:
        names = sorted({tag for row in tags for tag in row})
        require_memory(4 * len(names) * (len(tags) + len(cells.rows)), self.place)
        places = {name: place for place, name in enumerate(names)}
        table = np.zeros((len(tags) + 1, len(names)), np.float32)
        for row, own in zip(table, tags, strict=False):
            row[[places[tag] for tag in own]] = 1
        # An empty list says "none of them" only if the unlabelled are written another way.
        table[~table.any(axis=1) if (cells.rows >= 0).all() else -1] = np.nan
        return Labels("tags", table[cells.rows], np.array(names))

    def _refuse_strays(self, cells: LabelCells, are_tags: bool | None) -> None:
        """One word among amounts must not turn them all into classes."""
        numeric, words = cells.without(np.isnan(cells.numbers)), cells.words
        if not are_tags and len(numeric.values) > max(_FEW, len(words)) and _leaning(numeric) > 0:
            raise self._stray(words[0])

    def _refuse_vectors(self, cells: LabelCells, tags: list[list[str]]) -> None:
        has_one_width = len(set(map(len, tags))) == 1 < len(tags[0])
        if has_one_width and all(re.fullmatch(r"-?\d+\.[-+e\d]*", tag) for tag in tags[-1]):
            raise DataError(
                f"{self.place}: each node has {len(tags[0])} numbers, as in "
                f"{str(cells.values[0])[:40]!r}. Give one; or, if they name a class, add "
                "--task classes."
            )

    def _stray(self, word: str) -> DataError:
        return DataError(
            f"{self.place}: {str(word)!r} is no number. Correct it, or empty the cell; "
            "or, if the labels are classes, add --task classes."
        )

    def _refuse_names(self, cells: LabelCells, tags: list[list[str]] | None) -> None:
        counts = cells.counts if tags is None else _counts_of_tags(tags, cells.counts)
        distinct, total, singles = len(counts), cells.counts.sum(), (counts == 1).sum()
        is_each_its_own = singles == total > 3 and tags is None
        is_mostly_so = distinct >= _FEW and singles > total / 2
        if is_each_its_own or is_mostly_so or distinct > max(5 * _FEW, counts.sum() / 4):
            examples = " and ".join(repr(str(value)) for value in cells.values[:2])
            raise DataError(
                f"{self.place}: it holds names, not classes: {distinct:,} different values in "
                f"{total:,}, such as {examples}. {self.cure} If they are classes, add --task "
                f"{'classes' if tags is None else 'tags'}."
            )


def _unwrapped(cells: LabelCells) -> LabelCells:
    """Lists of one item are that item."""
    lists = split_lists(cells.values.tolist()) if cells.words else None
    if lists is None or any(len(items) > 1 for items in lists):
        return cells
    values, places = np.unique(["".join(items) for items in lists], return_inverse=True)
    return LabelCells.of(values, np.append(places, -1)[cells.rows])


def _as_flags(tags: list[list[str]]) -> np.ndarray | None:
    """Rows of 0 and 1 that all have one length are the targets themselves."""
    entries = {tag.lower() for row in tags for tag in row}
    if len(set(map(len, tags))) > 1 or len(tags[0]) < 2 or not entries <= _FLAGS.keys():
        return None
    return np.array([[_FLAGS[tag.lower()] for tag in row] for row in tags], np.float32)


def _counts_of_tags(tags: list[list[str]], counts: np.ndarray) -> np.ndarray:
    _, places = np.unique([tag for row in tags for tag in row], return_inverse=True)
    return np.bincount(places, np.repeat(counts, list(map(len, tags))))


def _leaning(cells: LabelCells) -> int:
    """1 for amounts, −1 for the codes of classes, and 0 if the numbers may be either.

    Codes are whole, they repeat, and they often count up from 0 or 1. Amounts have a thin tail.
    """
    numbers, counts = cells.numbers, cells.counts
    distinct, total, singles = len(numbers), counts.sum(), (counts == 1).sum()
    if (np.floor(numbers) != numbers).any():
        return 0 if distinct <= _FEW and total >= 5 * distinct else 1
    if any(re.match(r"0\d", str(value)) for value in cells.values[:_FEW]):
        return -1
    span = numbers.max() - numbers.min() + 1
    if distinct <= _FEW:
        is_from_start = numbers.min() in (0, 1) and span <= 1.1 * distinct
        return 1 if distinct > _FEW // 4 and singles > total / 2 and not is_from_start else -1
    thins_out = singles > 0 and _falls(counts[numbers.argsort()])
    if numbers.min() in (0, 1) and span <= 1.1 * distinct:
        return 0 if singles > total / 2 or thins_out else -1  # communities may be sorted by size
    if distinct > MOST_CLASSES or (singles >= 0.3 * distinct and distinct >= 0.1 * total):
        return 1
    if thins_out and span > 1.5 * distinct:
        return 1
    return -1 if span > 3 * distinct and singles <= 0.05 * distinct else 0


def _falls(counts: np.ndarray) -> bool:
    return bool(np.ptp(counts) and np.corrcoef(np.arange(len(counts)), np.log(counts))[0, 1] < -0.8)
