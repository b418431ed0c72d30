"""From the columns of a table to features. An encoding is plain data, which a run stores."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.sheets.numbers import Numbers
from dgl_gsl.data.sheets.sheet import Sheet, plain_name

# For one column: its "header", its "kind" (number, category or unused), and what that kind needs.
Encoding = dict[str, Any]

_MOST_CATEGORIES = 32
_LEAST_COVERED = 0.2
_LONG_TAIL = 20
_ROWS_SAMPLED = 100_000


def fit_encodings(
    sheet: Sheet, numbers: Numbers, headers: list[str], categorical: Collection[str]
) -> list[Encoding]:
    """In the order of their names, so that the order of the columns makes no difference."""
    forced = set(map(plain_name, categorical))
    return [
        {"header": header, **_fit_number(numbers.read(header))}
        if plain_name(header) not in forced and numbers.looks_numeric(header)
        else {"header": header, **_fit_category(_folded(sheet, header))}
        for header in sorted(headers, key=plain_name)
    ]


def encode(
    sheet: Sheet, numbers: Numbers, encodings: list[Encoding]
) -> tuple[np.ndarray | None, dict[str, float]]:
    """The features; and by header, the share of cells that are filled, or of a known category."""
    from sklearn.preprocessing import OneHotEncoder  # slow to import

    rows, widths = len(next(iter(sheet.columns.values()))), list(map(width_of, encodings))
    require_memory(8 * rows * sum(widths), sheet.name)
    features, known = np.empty((sum(widths), rows), np.float32), {}
    for encoding, end, width in zip(encodings, np.cumsum(widths, dtype=int), widths, strict=True):
        part = features[end - width : end]
        if encoding["kind"] == "number":
            values = numbers.read(encoding["header"])
            is_empty = np.isnan(values)
            known[encoding["header"]] = float(1 - is_empty.mean())
            values = np.where(is_empty, encoding["fill"], values)
            part[0] = np.arcsinh(values / encoding["unit"]) if encoding["unit"] else values
            part[1:] = is_empty
        elif encoding["kind"] == "category":
            codes = pc.index_in(_folded(sheet, encoding["header"]), pa.array(encoding["values"]))
            known[encoding["header"]] = 1 - codes.null_count / rows
            every = np.arange(width + 1)[:, None]  # the last is for all other values
            table = OneHotEncoder(sparse_output=False).fit_transform(every)[:, :-1]
            part[:] = table.T.astype(np.float32)[:, codes.fill_null(width).to_numpy()]
    return np.ascontiguousarray(features.T) if sum(widths) else None, known


def width_of(encoding: Encoding) -> int:
    return (
        1 + encoding["marks_empty"]
        if encoding["kind"] == "number"
        else len(encoding.get("values", ()))
    )


def describe(encoding: Encoding) -> str:
    if encoding["kind"] == "number":
        scale = "numbers on a log scale" if encoding["unit"] else "numbers"
        return scale + ", with empty cells filled and marked" * encoding["marks_empty"]
    return "categories" if encoding["kind"] == "category" else f"unused, {encoding['why']}"


def _fit_number(values: np.ndarray) -> Encoding:
    from sklearn.impute import SimpleImputer  # slow to import

    is_empty = np.isnan(values)
    known = values[~is_empty]
    if len(known) == 0:
        return {"kind": "unused", "why": "as it is empty"}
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
        "known": len(known) / len(values),
    }


def _fit_category(cells: pa.ChunkedArray) -> Encoding:
    counts = pa.Table.from_struct_array(pc.value_counts(cells))
    repeated = counts.filter(pc.greater(counts["counts"], 1))
    top = repeated.sort_by([("counts", "descending"), ("values", "ascending")])[:_MOST_CATEGORIES]
    if len(counts) <= 1:
        return {"kind": "unused", "why": "as it never varies"}
    known = sum(top["counts"].to_pylist()) / len(cells)
    if known < _LEAST_COVERED:
        return {"kind": "unused", "why": "as its text seldom repeats"}
    return {"kind": "category", "values": sorted(top["values"].to_pylist()), "known": known}


def _folded(sheet: Sheet, header: str) -> pa.ChunkedArray:
    cells = pc.utf8_lower(sheet.text(header))
    for word, digit in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    return cells
