"""Reads back the tables of a run folder, with ids and class names as the user wrote them."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from dgl_gsl.pipeline.spreadsheet_text import as_written

_TEXT_COLUMNS = ("node", "graph", "source", "target", "prediction")
# Further on in predictions.csv, these would be the names of classes.
_LATER_TEXT = ("reason", "name", "source_name", "target_name", "split", "given", "suggested")
_OF_A_NUMBER = ["prediction", "low", "high"]


def read_table(path: str | Path) -> pd.DataFrame:
    """Any CSV file of a run folder. Ids, names, classes and reasons are text."""
    path = Path(path)
    with path.open(encoding="utf-8") as file:
        first = re.split("[,\n]", file.readline())
    is_predictions = first[1:2] == ["prediction"] or (first[0] == "graph" and "given" not in first)
    if is_predictions:
        first = first[: 1 if first[1:4] == _OF_A_NUMBER else 2]
    texts = _TEXT_COLUMNS + _LATER_TEXT * (not is_predictions)
    names = [f"f{index}" for index, name in enumerate(first) if name in texts]
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
    header = pyarrow.csv.open_csv(path, parse_options=parsing).schema.names
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=[f"f{i}" for i in range(len(header))], skip_rows_after_names=1
        ),
        parsing,
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns = [
        as_written(table[name]) if name in names else table[name] for name in table.column_names
    ]
    frame = pa.table(columns, table.column_names).to_pandas()
    return frame.set_axis(as_written(pa.array(header)).to_pylist(), axis=1)
