"""What the columns of a table of nodes mean: labels, a split, features, text and names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from dgl_gsl.data.labels import suited_metric
from dgl_gsl.data.meaning import MOST_CLASSES, Labels
from dgl_gsl.data.sheets.encoding import IDS, Encoder, Encoding, notices_on_codes
from dgl_gsl.data.sheets.labels import find_label, read_labels, repeats_id
from dgl_gsl.data.sheets.sheet import Sheet, plain_name
from dgl_gsl.data.sheets.splits import find_split, read_splits
from dgl_gsl.data.sheets.tables import NONE, Tables
from dgl_gsl.data.sheets.texts import (
    cells_of,
    display_names,
    find_names,
    holds_text,
    notices_on_unused,
    the_columns,
)
from dgl_gsl.errors import DataError


class _Roles(NamedTuple):
    """The headers in each role. A run stores them, as part of `reading`."""

    label: str | None
    split: list[str]
    encodings: list[Encoding]
    texts: list[str]
    names: list[str]


def read_columns(
    sheet: Sheet, tables: Tables, earlier: Mapping[str, Any] | None = None, num_added: int = 0
) -> dict[str, Any]:
    """The fields of a `Dataset` that the columns give, with their part of `reading` and `notices`.

    Given an `earlier` dataset's `reading`, its encodings are used. No label is read then, unless
    it also has "classes". The last `num_added` rows are empty: only the edges name those nodes.
    """
    rows = len(sheet.column(tables.id))
    num_given = rows - num_added or rows
    if earlier is None:
        encoder, roles, notices = _find_roles(sheet, tables, num_given)
    else:
        encoder, roles, notices = _roles_as_in(earlier, sheet, tables, num_given)
        tables = replace(tables, task="classes", real=earlier.get("classes", ()))
    labels = Labels(None, np.full(rows, -1), np.array([]))
    if roles.label is not None:
        labels = read_labels(sheet, tables, roles.label, encoder.numbers.mark)
        notices += notices_on_codes(sheet, roles.label, labels.codes_for_missing)
    if roles.split and not labels.task:
        notices.append(f"{sheet.name}: the split is left out, as no node has a label.")
    targets = torch.from_numpy(labels.targets)
    splits = read_splits(sheet, roles.split, targets) if labels.task else ()
    features, known = encoder.encode(roles.encodings)
    names = list(map(encoder.text, roles.names))
    return {
        "features": None if features is None else torch.from_numpy(features),
        "labels": targets,
        "class_names": tuple(map(str, labels.names)),
        "splits": splits,
        "metric": suited_metric(targets, list(labels.names), splits, MOST_CLASSES),
        "texts": {header: cells_of(header, encoder) for header in roles.texts},
        "display_names": display_names(names, sheet.text(tables.id)) if names else None,
        "notices": tuple(notices),
        "reading": {**roles._asdict(), "decimal_mark": encoder.numbers.mark, "known": known},
    }


def _find_roles(sheet: Sheet, tables: Tables, num_given: int) -> tuple[Encoder, _Roles, list[str]]:
    ignored, codes, as_text = (tables.columns()[role] for role in ("ignore", "categorical", "text"))
    amounts = tables.columns()["numeric"]
    named = [] if tables.name in (None, "", NONE) else [str(tables.name)]
    for header in filter(None, (*ignored, *codes, *amounts, *as_text, *named)):
        sheet.column(header)
    label = find_label(sheet, tables)
    taken = [tables.id, label, *ignored]
    split = find_split(sheet, tables.split, _headers_but(sheet, *taken, *codes, *amounts, *as_text))
    taken += split.used + split.spare
    is_caption = (
        sheet.has("label")
        and plain_name(tables.label) != "label"
        and repeats_id(sheet, tables, "label")
    )
    as_text += ["label"] * is_caption
    fitted = _headers_but(sheet, *taken, *as_text)
    encoder = Encoder(sheet, tables, fitted, num_given, None)
    encodings = [{"header": header, **encoder.fit(header)} for header in fitted]
    for header in _headers_but(sheet, *taken, *fitted):
        is_id = is_caption and plain_name(header) == "label"
        encoding = {"kind": "unused", "why": IDS} if is_id else encoder.fit_text(header)
        encodings.append({"header": header, **encoding})
    # So that the order of the columns makes no difference.
    encodings.sort(key=lambda encoding: plain_name(encoding["header"]))
    texts = [encoding["header"] for encoding in encodings if holds_text(encoding, encoder)]
    ids = [encoding["header"] for encoding in encodings if encoding.get("why") == IDS]
    names = find_names(texts + ids, encoder) if tables.name is None else named
    notices = encoder.notices + notices_on_unused(sheet.name, encodings)
    if split.spare:
        notices.append(f"{sheet.name}: another split, in {the_columns(split.spare)}, is left out.")
    return encoder, _Roles(label, split.used, encodings, texts, names), notices


def _roles_as_in(
    earlier: Mapping[str, Any], sheet: Sheet, tables: Tables, num_given: int
) -> tuple[Encoder, _Roles, list[str]]:
    encodings, split = earlier["encodings"], sheet.optional(tables.split, "split")
    seen = [tables.id, tables.label, split, *tables.columns()["ignore"], *earlier.get("split", ())]
    if encodings is None:  # an unfinished run of format 1 stored none
        headers = sorted(_headers_but(sheet, *seen), key=plain_name)
        encoder = Encoder(sheet, tables, headers, num_given, None)
        encodings = [{"header": x, **encoder.fit_at_face_value(x)} for x in headers]
    else:
        plain = [e["header"] for e in encodings if e["kind"] == "number" and "date_format" not in e]
        encoder = Encoder(sheet, tables, plain, num_given, earlier["decimal_mark"])
    texts, names = list(earlier.get("texts", ())), list(filter(sheet.has, earlier.get("names", ())))
    if missing := [header for header in texts if not sheet.has(header)]:
        raise DataError(
            f"{sheet.name} lacks {the_columns(missing)}, whose text the run was trained on. "
            f"It has {the_columns(list(sheet.headers.values()))}."
        )
    roles = _Roles(None, [], encodings, texts, names)
    if "classes" in earlier:
        roles = roles._replace(label=tables.label, split=[split] if split else [])
    if new := _headers_but(sheet, *seen, *(encoding["header"] for encoding in encodings)):
        notice = f"{sheet.name}: the run was not trained on {the_columns(new)}, and does without."
        return encoder, roles, [notice]
    return encoder, roles, []


def _headers_but(sheet: Sheet, *taken: str | None) -> list[str]:
    keys = {plain_name(header) for header in taken if header}
    return [header for key, header in sheet.headers.items() if key not in keys]
