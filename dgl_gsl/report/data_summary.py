"""What a run understood of its data, so that a misreading shows before training does."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from dgl_gsl.data.sheets.encoding import EMPTY, describe
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.trainable import some
from dgl_gsl.tasks import Regression


def describe_data(state: State) -> str:
    """An audit has no split, and nothing is said of its labels."""
    data = state.require("dataset")
    lines = [f"{data.name}: {data.num_nodes:,} nodes, {data.graph.num_edges() // 2:,} links"]
    lines += [
        f"{role}: {names}"
        for role, names in describe_columns(data.reading, has_notices=True).items()
    ]
    if data.reading is None and data.texts:
        lines.append(f"Text: {some(list(data.texts))}")
    if (matrix := data.sparse_features) is not None:
        lines.append(f"Sparse features: {data.num_features:,} columns, {matrix.nnz:,} entries")
    if state.split is not None:
        lines += _describe_labels(state)
    return "\n  ".join([*lines, *(f"Note: {notice}" for notice in state.notices)])


def _describe_labels(state: State) -> list[str]:
    data, split, lines = state.require("dataset"), state.require("split"), []
    if data.only_positives:
        count, stand_ins = int(data.labels.sum()), int((split.train & (data.labels == 0)).sum())
        lines.append(
            f"Only one class has labels: {data.class_names[1]} ({count:,}). The other "
            f"{data.num_nodes - count:,} nodes are ranked; {stand_ins:,} train as negatives"
        )
    elif data.task.is_exclusive:
        counts = (data.labels + 1).bincount(minlength=data.num_classes + 1).tolist()
        sized = zip(data.class_names, counts[1:], strict=True)
        by_class = [f"{name} ({size:,})" for name, size in sized]
        lines.append(f"Classes: {some(by_class)}; unlabelled {counts[0]:,}")
    elif isinstance(data.task, Regression):
        known = data.labels[~data.labels.isnan()]
        lines.append(f"Target: {len(known):,} numbers, from {known.min():g} to {known.max():g}")
    sizes = ", ".join(f"{part} {int(mask.sum()):,}" for part, mask in vars(split).items())
    lines.append(f"Split, {'drawn' if state.config['split'] == 'drawn' else 'as given'}: {sizes}")
    return [*lines, f"Metric: {data.metric}"]


def describe_columns(reading: Mapping[str, Any] | None, has_notices: bool) -> dict[str, str]:
    """Where there are notices, they name the columns that hold something and are not used."""
    if reading is None:
        return {}
    by_kind = defaultdict(list)
    for encoding in reading["encodings"]:
        if not has_notices or encoding.get("why", EMPTY) == EMPTY:
            by_kind[describe(encoding).capitalize()].append(encoding["header"])
        if encoding["kind"] == "category" and encoding["header"] in reading.get("texts", ()):
            by_kind["Text"].append(encoding["header"])
    links = "no table of edges"
    if reading["edge_rows"] is not None:
        weights = f"weighted by {reading['weight']}" if reading["weight"] else "unweighted"
        links = f"from {reading['edge_rows']:,} rows, {weights}"
        links += "".join(
            f"; {role} from {header}"
            for role, header in reading.get("edge_roles", {}).items()
            if role in ("relation", "sign", "time")
        )
        if others := reading["unused"]:  # the key is from format 1, whose runs did not read them
            links += f"; {'other columns' if has_notices else 'unused'}: {some(others)}"
    return {"Links": links, **{kind: some(headers) for kind, headers in by_kind.items()}}


def meaningless_columns(results: Sequence[Mapping[str, Any]]) -> str:
    """A sentence on the columns that these runs left out, if any."""
    names = dict.fromkeys(
        x for run in results for x in run["chosen"].get("meaningless_columns", ())
    )
    return (
        "Left out, as they show no relation to the labels, the links or other columns: "
        f"{some(list(map(repr, names)))}. With --set evidence=features a model gets every "
        "number and category, but no text and none of the graph's evidence."
    ) * bool(names)
