"""What a table of edges says beside their ends: weight, sign, relation, time and direction."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.cells import text_of
from dgl_gsl.data.sheets.dates import date_formats, read_dates
from dgl_gsl.data.sheets.names import first_of
from dgl_gsl.data.sheets.numbers import Numbers
from dgl_gsl.data.sheets.sheet import Sheet, is_empty, plain_name
from dgl_gsl.data.sheets.tables import NONE, Tables
from dgl_gsl.data.sheets.vectors import holds_vectors, read_vectors
from dgl_gsl.errors import DataError

USUAL = {
    "weight": ("weight", "weights", "edgeweight"),
    "sign": ("sign", "polarity"),
    "relation": (
        *("relation", "relationship", "relationtype", "edgetype", "etype", "rel", "type"),
        *("kind", "interaction", "predicate"),
    ),
    "time": ("time", "timestamp", "datetime", "date", "ts", "unixts", "createdat", "year"),
}
_DIRECTIONS = ("type", "direction", "directed")
_MAY_BE_SIGNED = ("rating", "score", "vote", "trust", "sentiment", "value")
_OTHERS = ("edgeid", "key", "label", "count", "n", "amount", "distance", "cost")
_IS_UNDIRECTED = {"directed": False, "undirected": True, "mutual": True}
_SIGNS = {"+": 1, "positive": 1, "pos": 1, "-": -1, "−": -1, "negative": -1, "neg": -1}
_FEW_WEIGHTS = 20
_SECONDS_A_DAY = 86_400
_EARLIEST_TIME = 3e8  # in seconds since 1970: the end of that decade


@dataclass
class EdgeColumns:
    """Each array has a value for each row. `headers` gives the column that each role had."""

    headers: dict[str, str] = field(default_factory=dict)
    weight: np.ndarray | None = None
    sign: np.ndarray | None = None
    time: np.ndarray | None = None
    is_undirected: np.ndarray | None = None
    others: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def is_about_the_edge(header: str) -> bool:
    """Whether this header is usual for something other than an end."""
    usual = (*sum(USUAL.values(), ()), *_DIRECTIONS, *_MAY_BE_SIGNED, *_OTHERS)
    return first_of([header], usual) is not None


def read_edge_columns(sheet: Sheet, tables: Tables, mark: str | None) -> EdgeColumns:
    """Of a `sheet` without its ends. `mark` is the decimal mark of the nodes' table."""
    left = [
        header
        for header in sheet.headers.values()
        if not pc.all(is_empty(sheet.column(header))).as_py()
    ]
    found = EdgeColumns()
    for role in USUAL:
        if (name := getattr(tables, role)) and sheet.has(header := sheet.header_for(name)):
            found.headers[role] = sheet.headers[plain_name(header)]
    left = [header for header in left if header not in found.headers.values()]
    for header in [header for header in left if first_of([header], _DIRECTIONS)]:
        if (is_undirected := _undirected_rows(sheet, header)) is not None:
            found.is_undirected, found.headers["direction"] = is_undirected, header
            left.remove(header)
    usual = {role: first_of(left, names) for role, names in USUAL.items()}
    if not sheet.has_header and len(sheet.in_order) <= 4:
        usual |= _by_position(sheet, left, found.headers, mark)
    wanted = {role: h for role, h in usual.items() if h and getattr(tables, role) != NONE}
    found.headers = wanted | found.headers
    if header := found.headers.get("weight", ""):
        cure = f"to go without weights, add --columns weight={NONE}"
        weight = Numbers(sheet, [header], mark).read(header, cure)
        if not (sheet.has_header or tables.weight or sheet.comments) and header.isdecimal():
            _refuse_unlikely_weights(sheet, header, weight)
        found.weight, found.sign = np.abs(weight), _signs(weight) if (weight < 0).any() else None
    for role, read in (("sign", _read_signs), ("time", _read_times)):
        if header := found.headers.get(role, ""):
            try:
                setattr(found, role, read(sheet, header, mark))
            except DataError as error:
                if getattr(tables, role) not in (None, NONE):
                    raise
                found.notices.append(f"{error} Until then it is not the edges' {role}.")
                del found.headers[role]
    for header in [header for header in left if header not in found.headers.values()]:
        found.others[header] = _as_values(sheet, header, mark)
    signed = found.others.get(first_of(found.others, _MAY_BE_SIGNED) or "")
    is_signed = isinstance(signed, np.ndarray) and signed.ndim == 1 and (signed < 0).any()
    if is_signed and found.sign is None and tables.sign is None:
        found.sign = _signs(signed)
    return found


def _by_position(
    sheet: Sheet, left: list[str], named: dict[str, str], mark: str | None
) -> dict[str, str]:
    """With no header, a relation stands between the ends, and a weight and a time after them."""
    found = dict(named)
    ends = [
        int(header) for header in sheet.in_order if not sheet.has(header) and header.isdecimal()
    ]
    for header in filter(str.isdecimal, left):
        if not (numbers := Numbers(sheet, [header], mark)).looks_numeric(header):
            found.setdefault("time" if date_formats(sheet, header) else "relation", header)
        elif not (numbers.read(header) < _EARLIEST_TIME).any():
            found.setdefault("time", header)
        elif int(header) > max(ends):
            found.setdefault("time" if "weight" in found else "weight", header)
        elif int(header) > min(ends):
            found.setdefault("relation", header)
    return found


def _refuse_unlikely_weights(sheet: Sheet, header: str, weight: np.ndarray) -> None:
    """Codes start at 0, which as a weight would remove their edges, and times never fall."""
    is_rising = not (weight[1:] < weight[:-1]).any() and len(np.unique(weight)) > _FEW_WEIGHTS
    if (is_rising or (weight == 0).any()) and not (weight % 1 > 0).any():
        raise DataError(
            f"{sheet.name}: is column {header} a weight, where 0 is no link? If so, add --columns "
            f"weight={header}; if not, --columns relation={header}, --columns time={header} or "
            f"--columns weight={NONE}"
        )


def _undirected_rows(sheet: Sheet, header: str) -> np.ndarray | None:
    """None unless the column tells direction, as Gephi's Type does."""
    meanings = _IS_UNDIRECTED | {"": False}
    if plain_name(header) == "directed":
        meanings |= {"true": False, "1": False, "false": True, "0": True}
    words = pc.utf8_lower(sheet.text(header))
    if not set(pc.unique(words).to_pylist()) <= set(meanings):
        return None
    return np.asarray(pc.is_in(words, pa.array([word for word, no in meanings.items() if no])))


def _signs(values: Any) -> np.ndarray:
    return np.sign(np.nan_to_num(values)).astype(np.int8)


def _read_signs(sheet: Sheet, header: str, mark: str | None) -> np.ndarray:
    words = pc.utf8_lower(sheet.text(header))
    known = pc.index_in(words, pa.array([*_SIGNS, "neutral", ""]))
    if known.null_count == 0:
        return np.array([*_SIGNS.values(), 0, 0], np.int8)[known.to_numpy()]
    numbers = Numbers(sheet, [header], mark)
    if not numbers.looks_numeric(header):
        sheet.refuse(known.is_null(), header, "is no sign. Write a number, + or -.")
    return _signs(numbers.read(header))


def _read_times(sheet: Sheet, header: str, mark: str | None) -> np.ndarray:
    numbers = Numbers(sheet, [header], mark)
    if numbers.looks_numeric(header):
        return numbers.read(header)
    forms = date_formats(sheet, header)
    if len(forms) != 1:
        fault = "may have the day or the month first" if forms else "is no time"
        is_filled = pc.invert(is_empty(sheet.column(header)))
        sheet.refuse(is_filled, header, f"{fault}. Write dates as 2024-01-31.")
        return np.full(len(sheet), np.nan)
    return np.round(read_dates(sheet, header, forms[0]) * _SECONDS_A_DAY)


def _as_values(sheet: Sheet, header: str, mark: str | None) -> Any:
    """Numbers if every cell is one, or is a vector of them; else text."""
    numbers = Numbers(sheet, [header], mark)
    with suppress(DataError):
        if holds_vectors(sheet, header):
            return read_vectors(sheet, header)
        if numbers.looks_numeric(header):
            return numbers.read(header)
    try:
        return text_of(sheet, header).combine_chunks()
    except (DataError, pa.ArrowException):  # records, or lists of them
        return pa.array([str(cell or "") for cell in sheet.column(header).to_pylist()])
