"""From the columns of a table to features. An encoding is plain data, which a run stores."""

import re
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.markers import runs_below_zero
from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.sheets.cells import (
    emptied,
    markers_for,
    markers_in,
    option,
    sample_of,
    text_of,
    without_markers,
)
from dgl_gsl.data.sheets.dates import date_formats, read_dates
from dgl_gsl.data.sheets.identifiers import cells_are_ids, digits_are_ids, numbers_are_ids, says_id
from dgl_gsl.data.sheets.numbers import Numbers
from dgl_gsl.data.sheets.sheet import Sheet, is_text, plain_name
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.data.sheets.tokens import holds_several_codes
from dgl_gsl.data.sheets.vectors import holds_vectors, read_vectors
from dgl_gsl.errors import DataError

# For one column: its "header", its "kind" (number, vector, category, text or unused), and what
# that kind needs. These keys are there only where they apply:
#   date_format     the numbers are dates, in days since 1970
#   codes           numbers that stand for an empty cell
#   joins_markers   a marker that is none of the categories counts as an empty cell
Encoding = dict[str, Any]

EMPTY, CONSTANT, IDS = "as it is empty", "as it never varies", "as it looks like ids"
_RARE = "as its text seldom repeats"
_MOST_CATEGORIES = 32
_LEAST_COVERED = 0.2
_LONG_TAIL = 20
_ROWS_SAMPLED = 100_000
_VECTORS_SAMPLED = 5_000


class Encoder:
    """Fits and applies the encodings of some columns. Only the first `num_given` rows are fitted.

    notices: what fitting took the liberty to decide.
    """

    def __init__(
        self, sheet: Sheet, tables: Tables, headers: list[str], num_given: int, mark: str | None
    ) -> None:
        self._markers = partial(markers_for, tables, sheet)
        for header in sheet.headers.values() if tables.missing else ():
            if named := list(self._markers(header).missing):
                sheet = sheet.with_column(header, emptied(text_of(sheet, header), named))
        self._sheet, self._num_given = sheet, num_given
        self._rows = len(next(iter(sheet.columns.values())))
        self._categorical = set(map(plain_name, tables.columns()["categorical"]))
        self._numeric = set(map(plain_name, tables.columns()["numeric"]))
        self._fitted_vectors: dict[str, np.ndarray] = {}
        self._texts: dict[str, pa.ChunkedArray] = {}
        self._dates = cache(partial(read_dates, sheet))
        flat = [header for header in headers if not _is_compound(sheet.column(header).type)]
        self.numbers, self.notices = Numbers(sheet, flat, mark), list[str]()

    def fit(self, header: str) -> Encoding:
        sheet, is_free = self._sheet, plain_name(header) not in self._categorical
        kind = sheet.column(header).type
        if plain_name(header) in self._numeric:
            return self._fit_amount(header)
        if is_free and not self.numbers.is_plain(header) and holds_vectors(sheet, header):
            return self._fit_vector(header)
        if is_free and not _is_compound(kind):
            if self._holds_amounts(header):
                encoding = self._fit_amount(header)
                are_ids = numbers_are_ids(header, self._amounts({"header": header, **encoding}))
                return {"kind": "unused", "why": IDS} if are_ids else encoding
            if forms := date_formats(sheet, header):
                return self._fit_date(header, forms)
        try:
            cells = self.given_text(header)
        except DataError:
            return {"kind": "unused", "why": f"as it holds {kind}"}
        encoding = _fit_category(_folded(cells))
        if encoding.get("why") in (EMPTY, CONSTANT):
            return encoding
        if cells_are_ids(header, cells):
            return {"kind": "unused", "why": IDS}
        is_category = any(encoding.get("values", ()))  # and more than empty cells among text
        return encoding if is_category else self.fit_text(header)

    def fit_text(self, header: str) -> Encoding:
        return {"kind": "text", "known": self._share_filled(header)}

    def fit_at_face_value(self, header: str) -> Encoding:
        """As runs of format 1 did, which knew no dates, vectors or codes for empty cells."""
        if plain_name(header) not in self._categorical and self.numbers.looks_numeric(header):
            return _fit_number(self.numbers.read(header), self._num_given)
        return _fit_category(_folded(text_of(self._sheet, header))) | {"joins_markers": False}

    def text(self, header: str) -> pa.ChunkedArray:
        """With "" for each cell that is empty or marked as missing."""
        if header not in self._texts:
            text = text_of(self._sheet, header)
            self._texts[header] = without_markers(text, self._markers(header))
        return self._texts[header]

    def given_text(self, header: str) -> pa.ChunkedArray:
        return self.text(header)[: self._num_given]

    def encode(self, encodings: list[Encoding]) -> tuple[np.ndarray | None, dict[str, float]]:
        """The features; and by header, the share of cells that are filled, or a known category."""
        widths = list(map(width_of, encodings))
        require_memory(8 * self._rows * sum(widths), self._sheet.name)
        features, known = np.empty((self._rows, sum(widths)), np.float32), {}
        for encoding, end, width in zip(encodings, np.cumsum(widths), widths, strict=True):
            if width:
                is_known = self._write(encoding, features[:, end - width : end])
                known[encoding["header"]] = float(is_known[: self._num_given].mean())
            elif encoding["kind"] == "text":
                known[encoding["header"]] = self._share_filled(encoding["header"])
        return features if sum(widths) else None, known

    def _share_filled(self, header: str) -> float:
        return float(np.mean(pc.not_equal(self.given_text(header), "")))

    def _holds_amounts(self, header: str) -> bool:
        """Whole numbers under a header such as city_id are codes, and so are those in 3|17."""
        if not self.numbers.looks_numeric(header):
            return False
        if is_text(self._sheet.column(header)) and digits_are_ids(
            self._sheet.column(header).fill_null("")
        ):
            return False
        if says_id(header):
            return any(re.search(r"[.,]\d*[1-9]", x) for x in sample_of(self._sheet.text(header)))
        return self.numbers.is_plain(header) or not holds_several_codes(self._sheet.text(header))

    def _write(self, encoding: Encoding, part: np.ndarray) -> np.ndarray:
        """Fills the column's `part` of the features, and tells which cells were known."""
        header = encoding["header"]
        if encoding["kind"] == "category":
            cells = _folded(text_of(self._sheet, header))
            if encoding.get("joins_markers"):
                cells = emptied(cells, list(set(markers_in(cells)) - set(encoding["values"])))
            codes = np.asarray(pc.index_in(cells, pa.array(encoding["values"])).fill_null(-1))
            part[:] = codes[:, None] == np.arange(part.shape[1])
            return codes >= 0
        if encoding["kind"] == "vector":
            values = self._fitted_vectors.pop(header, None)
            if values is None:
                values = read_vectors(self._sheet, header, len(encoding["fill"]))
        else:
            values = self._amounts(encoding)[:, None]
        is_empty = np.isnan(values)
        values = np.where(is_empty, np.array(encoding["fill"], values.dtype), values)
        unit, width = encoding.get("unit"), values.shape[1]
        part[:, :width] = np.arcsinh(values / unit) if unit else values
        part[:, width:] = is_empty.any(axis=1, keepdims=True)
        return ~is_empty.all(axis=1)

    def _amounts(self, encoding: Encoding) -> np.ndarray:
        header = encoding["header"]
        if "date_format" in encoding:
            forms = date_formats(self._sheet, header)
            is_as_before = encoding["date_format"] in forms or not forms
            return self._dates(header, encoding["date_format"] if is_as_before else forms[0])
        values = self.numbers.read(header)
        return (
            np.where(np.isin(values, encoding["codes"]), np.nan, values)
            if "codes" in encoding
            else values
        )

    def _fit_amount(self, header: str) -> Encoding:
        cure = f"if the column holds codes, add --columns {option('categorical', header)}"
        values, markers, codes = self.numbers.read(header, cure), self._markers(header), []
        if markers.missing or (values < 0).any():
            distinct = np.unique(values, return_counts=True)
            codes = markers.among_numbers(*distinct)[0]
            if -1 in markers.unnamed(codes) and runs_below_zero(*distinct):
                codes.remove(-1)
        self.notices += notices_on_codes(self._sheet, header, markers.unnamed(codes), f"{header}:")
        if not codes:
            return _fit_number(values, self._num_given)
        values = np.where(np.isin(values, codes), np.nan, values)
        return _fit_number(values, self._num_given) | {"codes": codes}

    def _fit_date(self, header: str, forms: list[str]) -> Encoding:
        if len(forms) > 1:
            first = "day" if forms[0][1] == "d" else "month"
            self.notices.append(
                f"{self._sheet.name}: no date in {header!r} shows whether its day or its month "
                f"comes first, so the {first} was taken to. Write 2020-12-31 to leave no doubt."
            )
        encoding = _fit_number(self._dates(header, forms[0]), self._num_given)
        return encoding | {"unit": None, "date_format": forms[0]}

    def _fit_vector(self, header: str) -> Encoding:
        vectors = self._fitted_vectors[header] = read_vectors(self._sheet, header)
        is_empty = np.isnan(vectors)
        filled = np.flatnonzero(~is_empty.all(axis=1))
        sample = pd.DataFrame(vectors[filled[:: 1 + len(filled) // _VECTORS_SAMPLED]])
        return {
            "kind": "vector",
            "fill": sample.median().fillna(0).tolist(),
            "marks_empty": bool(is_empty.any()),
            "known": len(filled) / self._num_given,
        }


def width_of(encoding: Encoding) -> int:
    if encoding["kind"] in ("number", "vector"):
        return int(np.size(encoding["fill"]) + encoding["marks_empty"])
    return len(encoding.get("values", ()))


def describe(encoding: Encoding) -> str:
    if encoding["kind"] in ("number", "vector"):
        what = "dates" if "date_format" in encoding else encoding["kind"] + "s"
        scale = " on a log scale" if encoding.get("unit") else ""
        return what + scale + ", with empty cells filled and marked" * encoding["marks_empty"]
    if encoding["kind"] == "text":
        return "text"
    return "categories" if encoding["kind"] == "category" else f"unused, {encoding['why']}"


def notices_on_codes(
    sheet: Sheet, header: str, codes: Iterable[float], prefix: str = ""
) -> list[str]:
    return [
        f"{sheet.name}: {code:g} in the column {header!r} was read as an empty cell. If it is a "
        f"real value, add --columns {option('real', f'{prefix}{code:g}')}"
        for code in codes
    ]


def _is_compound(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) or pa.types.is_binary(kind))


def _fit_number(values: np.ndarray, num_given: int) -> Encoding:
    from sklearn.impute import SimpleImputer  # slow to import

    is_empty = np.isnan(values)
    known = values[~is_empty]
    if len(known) == 0:
        return {"kind": "unused", "why": EMPTY}
    sample = known[:: 1 + len(known) // _ROWS_SAMPLED]
    fill = float(SimpleImputer(strategy="median").fit(sample[:, None]).statistics_[0])
    # Counts such as followers span orders of magnitude, and scaling alone would flatten them.
    gaps = np.abs(sample - fill)
    usual = float(np.median(gaps[gaps > 0])) if gaps.any() else 0.0
    unit = usual if gaps.max() > _LONG_TAIL * usual else None
    return {
        "kind": "number",
        "fill": fill,
        "unit": unit,
        "marks_empty": bool(is_empty.any()),
        "known": len(known) / num_given,
    }


def _fit_category(cells: pa.ChunkedArray) -> Encoding:
    counts = pa.Table.from_struct_array(pc.value_counts(cells))
    repeated = counts.filter(pc.greater(counts["counts"], 1))
    top = repeated.sort_by([("counts", "descending"), ("values", "ascending")])[:_MOST_CATEGORIES]
    if len(counts) <= 1:
        return {"kind": "unused", "why": CONSTANT if any(counts["values"].to_pylist()) else EMPTY}
    known = sum(top["counts"].to_pylist()) / len(cells)
    if known < _LEAST_COVERED:
        return {"kind": "unused", "why": _RARE}
    values = sorted(top["values"].to_pylist())
    encoding = {"kind": "category", "values": values, "known": known}
    return encoding | {"joins_markers": True} if "" in values else encoding


def _folded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_lower(text)
    for word, digit in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    return cells
