"""What a run's encodings tell of a new table: which columns emptied, and what its features are."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_MOST_UNFAMILIAR = 0.5
_FEWEST_UNFAMILIAR = 5
_CHANCE = 1e-4
_COMMON = 0.1


class Column(NamedTuple):
    """One feature. `unit` is that of its log scale, and `fill` what an empty cell became.

    If it `is_marked`, the next feature says which cells were empty.
    """

    name: str
    is_number: bool = True
    is_compared: bool = True
    unit: float | None = None
    fill: float | None = None
    is_marked: bool = False

    def as_written(self, feature: Any) -> Any:
        return np.sinh(feature) * self.unit if self.unit else feature

    def filled_cells(self, index: int, *tables: np.ndarray) -> list[np.ndarray]:
        """This feature of each table, with NaN for empty cells. The first is the run's own."""
        cells = [table[:, index].astype(np.float64) for table in tables]
        if self.is_marked:
            are_empty = [table[:, index + 1] == 1 for table in tables]
        elif self.fill is not None and (cells[0] == np.float32(self.fill)).mean() < _COMMON:
            are_empty = [x == np.float32(self.fill) for x in cells]
        else:
            return cells
        return [np.where(is_empty, np.nan, x) for is_empty, x in zip(are_empty, cells, strict=True)]


def columns_of(reading: Mapping[str, Any] | None, width: int) -> list[Column]:
    if reading is None:
        return [Column(f"feature {index}") for index in range(width)]
    columns = []
    for encoding in reading["encodings"]:
        name = _name_of(encoding)
        if encoding["kind"] == "number":
            unit, fill, is_marked = (encoding[key] for key in ("unit", "fill", "marks_empty"))
            fill = np.arcsinh(fill / unit) if unit else fill
            is_amount = "date_format" not in encoding  # dates move on, and have but one unit
            columns.append(Column(name, is_amount, is_amount, unit, fill, is_marked))
        elif "values" in encoding:
            columns += [Column(f"{name}, value {x!r}", is_number=False) for x in encoding["values"]]
        else:
            fills = enumerate(encoding.get("fill", ()))
            columns += [Column(f"{name}, entry {index}", fill=fill) for index, fill in fills]
        if encoding.get("marks_empty"):
            columns.append(Column(name, is_number=False, is_compared=False))
    return columns


def unfamiliar_columns(reading: Mapping[str, Any] | None, rows: int) -> dict[str, str]:
    """Those that are now mostly empty, or mostly hold new categories, in more than a few rows."""
    from scipy.stats import binom  # slow to import

    if reading is None:
        return {}
    found = {}
    for encoding in reading["encodings"]:
        if (known := reading["known"].get(encoding["header"])) is None:
            continue
        before, count = encoding["known"], round(known * rows)
        is_many = rows - count >= _FEWEST_UNFAMILIAR and binom.cdf(count, rows, before) < _CHANCE
        if is_many and known < before - min(_MOST_UNFAMILIAR, 0.9 * before):
            being_known = "hold a known value" if "values" in encoding else "are filled"
            found[_name_of(encoding)] = (
                f"{known:.0%} of its cells {being_known}, against {before:.0%} in training"
            )
    return found


def _name_of(encoding: Mapping[str, Any]) -> str:
    return f"column {encoding['header']!r}"
