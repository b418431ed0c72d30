"""The split in a table of nodes: a column of words, or a column of true and false for each part."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import torch

from dgl_gsl.data.markers import is_marker
from dgl_gsl.data.sheets.cells import option, sample_of, text_of
from dgl_gsl.data.sheets.names import words_of
from dgl_gsl.data.sheets.sheet import Sheet, is_text, plain_name
from dgl_gsl.data.sheets.tables import NONE
from dgl_gsl.data.sheets.vectors import holds_vectors, read_vectors
from dgl_gsl.data.splits import Split, as_splits
from dgl_gsl.errors import DataError

_PART_OF = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NO_PART = ("unused", "predict", "ignore")
_MASK = re.compile(rf"(is|in|mask)? ?({'|'.join(_PART_OF)}) ?(masks?|set|split)? ?(\d*)")
_FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}


class SplitColumns(NamedTuple):
    """The headers that give the split, and those that hold another one and so are no features."""

    used: list[str]
    spare: list[str]


def find_split(sheet: Sheet, named: str | None, free: Collection[str]) -> SplitColumns:
    """Among the `free` headers, which have no other role."""
    words = sorted((h for h in free if _holds_parts(sheet, h)), key=_in_counting_order)
    masks = _find_masks(sheet, free, named)
    others = [h for h in free if masks and re.search(r" masks?( \d+)?$", plain_name(h))]
    usual = [h for h in free if plain_name(h) == "split"]
    if named == NONE:
        used = []
    elif named:
        sheet.column(named)
        used = masks if plain_name(named) in map(plain_name, masks) else [named]
    else:
        given = [found for found in (usual or words, masks) if found]
        if len(given) > 1 and not _agree(*(_masks_in(sheet, found) for found in given)):
            one, other = given[0][0], masks[0]
            raise DataError(
                f"{sheet.name}: the columns {one!r} and {other!r} give different splits. Add "
                f"--columns {option('split', one)} or --columns {option('split', other)}"
            )
        used = given[0] if given else []
    taken = set(map(plain_name, used))
    spare = [h for h in dict.fromkeys(usual + words + masks + others) if plain_name(h) not in taken]
    return SplitColumns(used, spare)


def parts_by_name(names: Sequence[str]) -> list[str]:
    """For tables such as train.csv and test.csv, the part that each is; else "" for all."""
    parts = [next((_PART_OF[w] for w in words_of(name) if w in _PART_OF), "") for name in names]
    return parts if "train" in parts and {"val", "test"} & set(parts) else [""] * len(names)


def read_splits(sheet: Sheet, headers: list[str], labels: torch.Tensor) -> tuple[Split, ...]:
    masks = _masks_in(sheet, headers)
    if not any(mask.any() for mask in masks.values()):
        return ()
    if len(headers) == 1 and len(masks) == 1 and "mask" not in plain_name(headers[0]):
        ((part, mask),) = masks.items()  # is_train tells training nodes from test nodes
        is_filled = _by_value(sheet, headers[0], dict.fromkeys(_FLAGS, True), False, "")
        masks["test" if part == "train" else "train"] = is_filled & ~mask
    place = f"{sheet.name}, column{'s' * (len(headers) > 1)} {', '.join(map(repr, headers[:3]))}"
    return as_splits(masks, labels, defaultdict(lambda: place))


def _find_masks(sheet: Sheet, free: Collection[str], named: str | None) -> list[str]:
    """A column headed `valid` or `test` may well be a feature, unless `train` stands beside it."""
    flags = [h for h in free if _part_masked_by(h) and ("mask" in h.lower() or _is_flag(sheet, h))]
    flags.sort(key=_in_counting_order)
    parts = set(map(_part_masked_by, flags))
    if sure := [header for header in flags if "mask" in header.lower()]:
        return sure
    if ("train" in parts and len(parts) > 1) or plain_name(named) in map(plain_name, flags):
        return flags
    for header in flags:
        if re.match("i[sn] ?(train|test)", plain_name(header)) and not (
            named or sheet.has("split")
        ):
            raise DataError(
                f"{sheet.name}: the column {header!r} may be the split or a feature. Add --columns "
                f"{option('split', header)} or --columns {option('categorical', header)}"
            )
    return []


def _masks_in(sheet: Sheet, headers: list[str]) -> dict[str, np.ndarray]:
    """For each part, a stack [splits, nodes]."""
    stacks = defaultdict(list)
    for header in headers:
        if (part := _part_masked_by(header)) is None:
            complaint = "is no part of a split. Write train, val or test, or leave it empty."
            parts = _by_value(sheet, header, _PART_OF | dict.fromkeys(_NO_PART, ""), "", complaint)
            for part in set(_PART_OF.values()):
                stacks[part].append(parts == part)
        elif holds_vectors(sheet, header):
            stacks[part] += list(np.nan_to_num(read_vectors(sheet, header)).T)
        else:
            complaint = "is neither true nor false, as a mask must be."
            stacks[part].append(_by_value(sheet, header, _FLAGS, False, complaint))
    return {part: np.array(stack) for part, stack in sorted(stacks.items())}


def _by_value(
    sheet: Sheet, header: str, meanings: dict, of_marker: str | bool, complaint: str
) -> np.ndarray:
    text = sheet.text(header)
    values = pc.unique(text)
    rows = np.asarray(pc.index_in(text, values))
    words = [_bare(value) for value in values.to_pylist()]
    is_wrong = np.array([word not in meanings and not is_marker(word) for word in words])
    sheet.refuse(is_wrong[rows], header, complaint)
    return np.array([meanings.get(word, of_marker) for word in words])[rows]


def _bare(value: str) -> str:
    return re.sub(r"\.0+(e\+00)?$", "", value.lower())


def _holds_parts(sheet: Sheet, header: str) -> bool:
    if not is_text(sheet.column(header)):
        return False
    allowed = {*_PART_OF, *_NO_PART}
    if not all(x.lower() in allowed or is_marker(x) for x in sheet.text(header)[:20].to_pylist()):
        return False
    words = {x.lower() for x in pc.unique(sheet.text(header)).to_pylist() if not is_marker(x)}
    parts = {_PART_OF[word] for word in words & _PART_OF.keys()}
    return words <= allowed and "train" in parts and len(parts) > 1


def _is_flag(sheet: Sheet, header: str) -> bool:
    sample = sample_of(text_of(sheet, header))
    return bool(sample) and all(_bare(cell) in _FLAGS for cell in sample)


def _part_masked_by(header: str) -> str | None:
    match = _MASK.fullmatch(plain_name(header).replace(".", " ").replace("-", " "))
    return _PART_OF[match[2]] if match else None


def _in_counting_order(header: str) -> tuple[int, str]:
    return int("0" + "".join(re.findall(r"\d+$", header))), plain_name(header)


def _agree(first: dict[str, np.ndarray], second: dict[str, np.ndarray]) -> bool:
    return all(np.array_equal(first[part], mask) for part, mask in second.items())
