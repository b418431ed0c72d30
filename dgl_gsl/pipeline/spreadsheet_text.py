"""Keeps ids and class names text when a spreadsheet opens a CSV file."""

import pyarrow as pa
import pyarrow.compute as pc

# A spreadsheet runs such a value as a formula. Leading apostrophes count too, so that adding one
# can always be undone.
_STARTS_FORMULA = r"^'*(?:[\t\r]|\s*[=+\-@])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def as_text(values: pa.Array) -> pa.Array:
    """Put an apostrophe before each value that a spreadsheet would run as a formula."""
    is_formula = pc.and_not(
        *(pc.match_substring_regex(values, form) for form in (_STARTS_FORMULA, _NUMBER))
    )
    return pc.if_else(is_formula, pc.utf8_replace_slice(values, 0, 0, "'"), values)


def as_written(values: pa.Array) -> pa.Array:
    """The inverse of `as_text`."""
    if not pc.any(is_marked := pc.starts_with(values, "'")).as_py():
        return values
    was_changed = pc.and_(is_marked, pc.match_substring_regex(values, _STARTS_FORMULA))
    return pc.if_else(was_changed, pc.utf8_slice_codeunits(values, 1), values)
