"""What a run's encodings tell of a new table: which columns emptied, and what its features are."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from dgl_gsl.data.sheets.encoding import width_of

_MOST_UNFAMILIAR = 0.5
_FEWEST_UNFAMILIAR = 5
_CHANCE = 1e-4


class Column(NamedTuple):
    """One feature. `unit` is that of its log scale, and `fill` what an empty cell became."""

    name: str
    is_number: bool = True
    unit: float | None = None
    fill: float | None = None

    def as_written(self, feature: Any) -> Any:
        return np.sinh(feature) * self.unit if self.unit else feature


def columns_of(reading: Mapping[str, Any] | None, width: int) -> list[Column]:
    if reading is None:
        return [Column(f"feature {index}") for index in range(width)]
    columns = []
    for encoding in reading["encodings"]:
        name, count = f"column {encoding['header']!r}", width_of(encoding)
        if encoding["kind"] == "number":
            unit, fill = encoding["unit"], encoding["fill"]
            columns.append(Column(name, True, unit, np.arcsinh(fill / unit) if unit else fill))
            columns += [Column(name, False)] * (count - 1)
        elif "values" in encoding:
            columns += [Column(name, False)] * count
        else:
            columns += [Column(f"entry {index} of {name}") for index in range(count)]
    return columns


def unfamiliar_columns(reading: Mapping[str, Any], rows: int) -> Iterator[str]:
    """Those that are now mostly empty, or mostly hold new categories, in more than a few rows."""
    from scipy.stats import binom  # slow to import

    for encoding in reading["encodings"]:
        if (known := reading["known"].get(encoding["header"])) is None:
            continue
        before, count = encoding["known"], round(known * rows)
        is_many = rows - count >= _FEWEST_UNFAMILIAR and binom.cdf(count, rows, before) < _CHANCE
        if is_many and known < before - min(_MOST_UNFAMILIAR, 0.9 * before):
            being_known = "hold a known value" if "values" in encoding else "are filled"
            yield (
                f"column {encoding['header']!r}: {known:.0%} of its cells {being_known}, "
                f"against {before:.0%} in training"
            )
