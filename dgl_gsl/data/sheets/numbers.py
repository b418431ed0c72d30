"""Reads a column of numbers, with a decimal point or a decimal comma, and never guesses which."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.markers import WORDS
from dgl_gsl.data.sheets.sheet import Sheet

_EMPTY = pa.array(sorted(WORDS))
_MOSTLY = 0.5
_ROWS_SAMPLED = 2_000
_GAPS = r"[ '’\x{A0}\x{202F}]"


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(([{thousands}]|{_GAPS})\d{{3}})+)"
    return rf"^[+\-−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_UNITS = r"^[$€£¥]\s*|\s*[$€£¥%]$"


class Numbers:
    """The numeric columns of one sheet, which all share one decimal mark.

    `usual_mark` is that of a related table, for when no cell of this one proves its own.
    """

    def __init__(self, sheet: Sheet, headers: list[str], usual_mark: str | None = None) -> None:
        self._sheet, self._headers, self._usual_mark = sheet, headers, usual_mark
        # Semicolons come with decimal commas, and there 1.200 may be twelve hundred.
        self._doubts_points = sheet.separator == ";" or usual_mark == ","
        self._looks_numeric: dict[str, bool] = {}
        self._parsed: dict[str, pa.ChunkedArray] = {}

    def looks_numeric(self, header: str) -> bool:
        """Mostly numbers, so that a stray word is reported, and does not make it a category."""
        if self._is_typed(header):
            return True
        if header not in self._looks_numeric:
            self._looks_numeric[header] = _is_mostly_numbers(self._sheet.text(header))
        return self._looks_numeric[header]

    def is_plain(self, header: str) -> bool:
        return self._is_typed(header) or header in self._plain

    def read(self, header: str, cure: str = "") -> np.ndarray:
        """float64, with NaN for an empty cell. `cure` is another way past a stray word."""
        if self._is_typed(header):
            values = self._sheet.column(header).cast(pa.float64(), safe=False)
        elif header in self._parsed:
            values = self._parsed[header]
        else:
            values = self._parsed[header] = self._parse(header, cure)
        numbers = values.to_numpy()
        is_huge = np.abs(numbers) > np.finfo(np.float32).max
        self._sheet.refuse(is_huge, header, "is too large. Correct it, or empty the cell.")
        return numbers

    def _is_typed(self, header: str) -> bool:
        kind = self._sheet.column(header).type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)

    def _parse(self, header: str, cure: str) -> pa.ChunkedArray:
        trusts_points = self.mark == "." or (self.mark is None and not self._doubts_points)
        if header in self._plain and (trusts_points or not self._has_points(header)):
            return self._plain[header]
        cells = _cleaned(self._sheet.text(header))
        fits = {mark: _matches(cells, mark) for mark in _PATTERNS}
        complaint = "is no number. Correct it, or empty the cell" + (
            f"; or, {cure}" if cure else "."
        )
        self._sheet.refuse(~(fits["."] | fits[","]), header, complaint)
        marks = [mark for mark in _PATTERNS if fits[mark].all()]
        mark = marks[0] if len(marks) == 1 else self.mark
        if mark is None:
            has_mark = pc.match_substring_regex(cells, "[.,]" if self._doubts_points else ",")
            complaint = "may have a decimal mark or a thousands mark. Write it as 1234 or 1.2340."
            self._sheet.refuse(has_mark.fill_null(False), header, complaint)
            mark = "."
        self._sheet.refuse(~fits[mark], header, f"lacks the decimal mark {mark!r} of the others.")
        digits = pc.replace_substring_regex(cells, f"{_GAPS}|[{'.' if mark == ',' else ','}]", "")
        digits = pc.replace_substring(pc.replace_substring(digits, "−", "-"), ",", ".")
        return digits.cast(pa.float64())

    def _has_points(self, header: str) -> bool:
        return bool(pc.any(pc.match_substring(self._sheet.text(header), ".")).as_py())

    @cached_property
    def _plain(self) -> dict[str, pa.ChunkedArray]:
        """The columns that a program would have written, which need no closer look."""
        found = {}
        for header in self._headers:
            if not self._is_typed(header) and self.looks_numeric(header):
                text = self._sheet.text(header)
                try:
                    found[header] = pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())
                except pa.ArrowInvalid:
                    continue
        return found

    @cached_property
    def mark(self) -> str | None:
        """The mark that some cell proves, as 0,5 does and 1,234 does not."""
        others = [h for h in self._headers if h not in self._plain and not self._is_typed(h)]
        doubtful = [header for header in others if self.looks_numeric(header)]
        for header in [*doubtful, *self._plain] if doubtful or self._doubts_points else ():
            cells = _cleaned(self._sheet.text(header))
            point, comma = _matches(cells, "."), _matches(cells, ",")
            if (point != comma).any():
                return "," if (comma & ~point).sum() > (point & ~comma).sum() else "."
        return self._usual_mark


def is_number(text: pa.Array) -> np.ndarray:
    """With either decimal mark. An empty cell counts as one."""
    cells = _cleaned(text)
    return _matches(cells, ".") | _matches(cells, ",")


def _is_mostly_numbers(text: pa.ChunkedArray) -> bool:
    def sample(filled: pa.ChunkedArray) -> pa.ChunkedArray:
        step = 1 + len(filled) // _ROWS_SAMPLED
        return _cleaned(filled.take(np.arange(0, len(filled), step))).drop_null()

    cells = sample(text if len(text) <= _ROWS_SAMPLED else text.filter(pc.not_equal(text, "")))
    if len(cells) == 0:  # markers may fill nearly all of a long column
        cells = sample(pc.unique(text))
    fits = pc.or_(*(pc.match_substring_regex(cells, form) for form in _PATTERNS.values()))
    return len(cells) > 0 and pc.sum(fits).as_py() >= _MOSTLY * len(cells)


def _cleaned(text: pa.ChunkedArray) -> pa.ChunkedArray:
    is_empty = pc.is_in(pc.utf8_lower(text), _EMPTY)
    return pc.if_else(is_empty, None, pc.replace_substring_regex(text, _UNITS, ""))


def _matches(cells: pa.ChunkedArray, mark: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, _PATTERNS[mark]).fill_null(True))
