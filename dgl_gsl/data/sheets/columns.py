"""What the columns of a table of nodes mean: labels, a split, features, text and names."""

from collections.abc import Mapping
from typing import Any

import torch

from dgl_gsl.data.labels import suited_metric
from dgl_gsl.data.sheets.encoding import encode, fit_encodings
from dgl_gsl.data.sheets.labels import MOST_CLASSES, read_labels, read_split
from dgl_gsl.data.sheets.numbers import Numbers
from dgl_gsl.data.sheets.sheet import Sheet, plain_name
from dgl_gsl.data.sheets.tables import Tables


def read_columns(
    sheet: Sheet, tables: Tables, earlier: Mapping[str, Any] | None = None, num_added: int = 0
) -> dict[str, Any]:
    """The fields of a `Dataset` that the columns give, with their part of `reading` and `notices`.

    Given an `earlier` dataset's `reading`, its encodings are used, and no label is read. The last
    `num_added` rows are empty: they stand for nodes that only the edges name.
    """
    split = sheet.optional(tables.split, "split")
    if earlier is None:
        for header in (*tables.columns()["ignore"], *tables.columns()["categorical"]):
            sheet.column(header)
        taken = set(map(plain_name, (tables.id, tables.label, split, *tables.columns()["ignore"])))
        headers = [header for key, header in sheet.headers.items() if key not in taken]
        labels, class_names = read_labels(sheet, tables.label)
        splits = () if split is None else read_split(sheet, split, labels)
        numbers = Numbers(sheet, headers)
        encodings = fit_encodings(sheet, numbers, headers, tables.columns()["categorical"])
    else:
        labels, class_names, splits = torch.full((len(sheet.column(tables.id)),), -1), (), ()
        encodings = earlier["encodings"]
        headers = [encoding["header"] for encoding in encodings if encoding["kind"] == "number"]
        numbers = Numbers(sheet, headers, earlier["decimal_mark"])
    features, known = encode(sheet, numbers, encodings)
    return {
        "features": None if features is None else torch.from_numpy(features),
        "labels": labels,
        "class_names": class_names,
        "splits": splits,
        "metric": "accuracy" if earlier else suited_metric(labels, splits, MOST_CLASSES),
        "texts": {},
        "display_names": None,
        "notices": (),
        "reading": {"encodings": encodings, "decimal_mark": numbers.mark, "known": known},
    }
