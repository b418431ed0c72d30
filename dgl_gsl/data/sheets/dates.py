"""Reads a column of dates or times as days since 1970."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dgl_gsl.data.sheets.cells import emptied, markers_in, sample_of
from dgl_gsl.data.sheets.sheet import Sheet

_ISO = "ISO8601"
_DAYS = (
    *("%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y.%m.%d"),
    *("%m/%d/%y", "%d/%m/%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y"),
    *("%B %d, %Y", "%b %Y", "%B %Y"),
)
_TIMES = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_FORMATS = (
    _ISO,
    *(day + time for time in _TIMES for day in _DAYS),
    *("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S %Z"),
)
# Narrower than what pandas takes, for which 2020 and 1001-2 are dates.
_DATE = re.compile(
    r"[12]\d{3}-\d\d$|\d{1,4}[-/.]\d\d?[-/.]\d|\d\d?-[a-z]{3}-\d|.*[a-z]{3} .*\d{4}", re.I
)
_CELLS_TRIED = 10
_MOSTLY = 0.8
_NO_DATE = ("0000-00-00", "0000-00-00 00:00:00")  # MySQL's


def date_formats(sheet: Sheet, header: str) -> list[str]:
    """Those that fit most cells, and fit equally well: two if days and months may be swapped."""
    sample = [cell for cell in sample_of(sheet.text(header)) if cell not in _NO_DATE]
    dated = [cell for cell in sample if len(cell) < 40 and _DATE.match(cell)]
    if not dated or len(dated) < _MOSTLY * len(sample):
        return []
    likely = [form for form in _FORMATS if _fits(dated[:_CELLS_TRIED], form) > 0]
    likely = [form for form in likely if _fits(dated, form) >= _MOSTLY * len(sample)]
    if len(likely) > 1:
        cells = pc.unique(sheet.text(header)).to_pylist()
        days = {form: _days(cells, form) for form in likely}
        best = max(likely, key=lambda form: np.isfinite(days[form]).sum())
        rivals = [
            form
            for form in likely
            if np.isfinite(days[form]).sum() == np.isfinite(days[best]).sum()
            and not np.array_equal(days[form], days[best], equal_nan=True)
        ]
        # Where cells are parted by semicolons, the day comes first.
        return sorted([best, *rivals], key=lambda form: sheet.separator == ";" and form[1] != "d")
    return likely


def read_dates(sheet: Sheet, header: str, form: str) -> np.ndarray:
    """float64, with NaN for an empty cell."""
    text = sheet.text(header)
    text = emptied(text, [*markers_in(text), *_NO_DATE])
    distinct = pc.unique(text)
    days = _days(distinct.to_pylist(), form)[np.asarray(pc.index_in(text, distinct))]
    example = pd.Timestamp("2020-12-31").strftime("%Y-%m-%d" if form == _ISO else form)
    complaint = f"is no date of this column's form, {example}. Correct it, or empty the cell."
    sheet.refuse(np.isnan(days) & np.asarray(pc.not_equal(text, "")), header, complaint)
    return days


def _fits(cells: list[str], form: str) -> int:
    return int(np.isfinite(_days(cells, form)).sum())


def _days(cells: list[str], form: str) -> np.ndarray:
    text = pd.Series(cells, dtype=object).str.removesuffix(" UTC")
    times = pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_localize(None)
    return (times.to_numpy().astype("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(
        1, "D"
    )
