"""What people and programs write for a missing value, and when it may be a real value instead."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

_SURE = {
    *("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "none", "null", "nil"),
    *("\\n", "?", "??", "???", "-", "--", "–", "—", ".", "unlabeled", "unlabelled", "no label"),
    *("<null>", "<missing>", "<undefined>", "(null)", "(blank)", "(empty)", "(not set)"),
    "(no genres listed)",
}
_EITHER = {
    *("unknown", "unk", "missing", "undefined", "unassigned", "unclassified", "unspecified"),
    *("not available", "not applicable", "no data", "tbd", "(none)", "(unknown)"),
}
WORDS = frozenset(_SURE | _EITHER)  # in lower case
_NEGATIVE_CODES = (-1, -9, -99, -100, -999, -9999, -99999)
_POSITIVE_CODES = (99, 255, 999, 9999, 99999)

# Beside one of these, a marker may be one more of their kind.
_FELLOWS = {
    "na": {"eu", "us", "uk", "sa", "emea", "apac", "latam", "asia", "europe", "africa", "oceania"},
    "none": {"low", "mild", "minor", "some", "medium", "moderate", "high", "major", "severe"},
    "-": {"+"},
}
_FAR = 5
_SPIKE = 5


@dataclass(frozen=True)
class Markers:
    """For one column: the values that the user says are `missing`, and those that are `real`."""

    missing: Collection[str] = ()
    real: Collection[str] = ()

    def among_words(self, values: Collection[str]) -> tuple[list[str], list[str]]:
        """Of distinct values, those that mean an empty cell, and those that may."""
        others = [value for value in values if not is_marker(value)]
        found: tuple[list[str], list[str]] = ([], [])
        for value in values:
            if _is_among(value, self.missing):
                found[0].append(value)
            elif is_marker(value) and not (value and _is_among(value, self.real)):
                found[_may_be_real(value, others)].append(value)
        return found

    def among_numbers(
        self, numbers: np.ndarray, counts: np.ndarray
    ) -> tuple[list[float], list[float]]:
        """The same for distinct numbers, among which a code such as −999 lies apart."""
        is_named = np.isin(numbers, _numbers_in(self.missing))
        is_code = np.isin(numbers, _NEGATIVE_CODES + _POSITIVE_CODES) & ~is_named
        is_code &= ~np.isin(numbers, _numbers_in(self.real))
        is_other = ~(is_code | is_named | np.isnan(numbers))
        others, sure, doubtful = numbers[is_other], numbers[is_named].tolist(), []
        for code, count in zip(numbers[is_code].tolist(), counts[is_code], strict=True):
            if code > 0:
                if len(others) and code > _FAR * np.abs(others).max():
                    doubtful.append(code)
            elif len(others) and np.isin(others, (0, -code)).all():  # perhaps a sign
                doubtful.append(code)
            elif (least := others.min(initial=0)) == 0 or code < _FAR * min(least, -2):
                sure.append(code)
            elif count > _SPIKE * counts[is_other].max():
                doubtful.append(code)
        return sure, doubtful

    def unnamed(self, codes: list[float]) -> list[float]:
        return [code for code in codes if code not in _numbers_in(self.missing)]


def runs_below_zero(numbers: np.ndarray, counts: np.ndarray) -> bool:
    """Whether −1 just continues the amounts 1 and 0, as among temperatures or floors."""
    of_code, of_zero, of_one = (counts[numbers == number].sum() for number in (-1, 0, 1))
    return bool(of_one and of_code <= 2 * of_zero)


def is_marker(value: str) -> bool:
    return value.lower() in WORDS or (value[:1] == "-" and _as_number(value) in _NEGATIVE_CODES)


def _may_be_real(marker: str, others: list[str]) -> bool:
    """A marker may be real if it is written as the other values are, or belongs with them."""
    word, lower = marker.lower(), {other.lower() for other in others}
    if (
        word in _EITHER
        or (word == "none" and marker != "None")
        or lower & _FELLOWS.get(word, set())
    ):
        return True
    if _as_number(marker) == -1:
        return 1 in _numbers_in(others)
    if word == "na":  # among codes of countries or of elements
        alike = [len(x) == 2 and x.isalpha() and _case(x) == _case(marker) for x in others]
    else:
        alike = [word.isalpha() and _case(x) == _case(marker) == "title" for x in others]
    return 2 * sum(alike) > len(alike)


def _case(text: str) -> str:
    return (
        "upper"
        if text.isupper()
        else "title"
        if text[:2].istitle() and text[-1:].islower()
        else "other"
    )


def _is_among(value: str, named: Collection[str]) -> bool:
    return value.lower() in map(str.lower, named) or (
        bool(named) and _as_number(value) in _numbers_in(named)
    )


def _numbers_in(values: Iterable[str]) -> list[float]:
    return [number for number in map(_as_number, values) if not np.isnan(number)]


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
