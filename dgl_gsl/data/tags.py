"""Labels that name several classes at once, as `news|sport` and `['news', 'sport']` do."""

import re
from collections.abc import Sequence

# As Python, JSON, Postgres and R write a list. An interval such as [0, 10) is none.
_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|c\((.*)\)|\((.*,.*)\)|set\(\)|character\(0\)", re.DOTALL)
_ITEM = re.compile(r"""(?:np\.\w+\()?(?:'([^']*)'|"([^"]*)"|([^\s,'"()][^,'"()]*))""")
_SURE_SEPARATORS = "|;"
_OTHER_SEPARATORS = ",/+& "  # which the name of a class may hold too
_FREE = 0.75


def split_tags(values: Sequence[str]) -> tuple[list[list[str]], bool | None]:
    """The tags in each of the distinct values, and whether they are tags; None if they may be."""
    if (lists := split_lists(values)) is not None:
        may_be_ranges = all(len(row) == 2 and row[0][-1:].isdigit() for row in lists)
        return lists, None if may_be_ranges else True
    joined = "".join(values)
    splits = {
        separator: [_parts(value.split(separator)) for value in values]
        for separator in _SURE_SEPARATORS + _OTHER_SEPARATORS
        if separator in joined
    }
    for separator in _SURE_SEPARATORS:
        if separator in splits:
            return splits[separator], True
    if not splits:
        return [[value] for value in values], False
    separator = max(splits, key=lambda s: _share_free(splits[s]) + (s == ",") * _FREE / 2)
    tags, share = splits[separator], _share_free(splits[separator])
    are_codes = all(tag.isdigit() for row in tags for tag in row)
    if separator == "," or (separator == " " and are_codes):
        return tags, True if share >= _FREE else None if share or are_codes else False
    return tags, None if share >= _FREE else False


def split_lists(values: Sequence[str]) -> list[list[str]] | None:
    """None unless the values are written as lists. R writes a list of one as its bare item."""
    matches = list(map(_LIST.fullmatch, values))
    pairs = list(zip(values, matches, strict=True))
    if not any(matches) or any("," in value and not match for value, match in pairs):
        return None
    return [_items("".join(match.groups(""))) if match else [value] for value, match in pairs]


def _items(text: str) -> list[str]:
    if re.fullmatch(r"[-+.\deE\s]*", text):
        return text.split()  # numpy puts no commas between numbers
    return _parts(["".join(groups) for groups in _ITEM.findall(text)])


def _parts(parts: list[str]) -> list[str]:
    return [part.strip() for part in parts if part.strip()]


def _share_free(tags: list[list[str]]) -> float:
    """Of the tags in mixes, those also seen alone, or first as well as later, as no suffix is."""
    mixes = [row for row in tags if len(row) > 1]
    alone = {row[0] for row in tags if len(row) == 1}
    first, later = {row[0] for row in mixes}, {tag for row in mixes for tag in row[1:]}
    mixed = first | later
    return len(mixed & alone | first & later) / len(mixed) if mixed else 0.0
