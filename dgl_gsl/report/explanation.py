"""An explanation, for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from dgl_gsl.data.labels import has_only_positives
from dgl_gsl.pipeline.explaining import Explanation
from dgl_gsl.pipeline.explaining.weights import Weights
from dgl_gsl.report.audit import Wording
from dgl_gsl.report.tables import markdown_table, node_label, prediction_label

_MOST_LINKS = 10


def explanation_summary(explanation: Explanation) -> str:
    """What `dgl-gsl explain` prints."""
    title = node_label(explanation.node, explanation.name)
    parts = [f"{title}: {_prediction(explanation)}" if explanation.prediction else title]
    if explanation.weights is not None:
        parts += _weights(explanation.weights, explanation.result["data"]["nodes"])
    if (row := explanation.label) is not None:
        other = f", and the data suggests {row['suggested']}" * (row["suggested"] != row["given"])
        parts.append(
            f"Its label is {row['given']}{other}. The chance that it is wrong is "
            f"{row['error_probability']:.1%}{_because(row)}"
        )
    return "\n\n".join([*parts, *_audit(explanation)])


def _prediction(explanation: Explanation) -> str:
    row, classes = explanation.prediction, explanation.result["data"]["classes"]
    assert row is not None
    if has_only_positives(classes):
        place = f"rank {row['rank']:,.0f}" if row["rank"] > 0 else f"labelled {classes[1]}"
        return f"{place}, with the score {row['score']:.3f}"
    if isinstance(row["prediction"], str):
        return f"predicted {row['prediction'] or 'no tag'}, with confidence {row['confidence']:.1%}"
    has_interval = row["low"] <= row["high"]
    interval = f" (90% interval: {row['low']:.4g} to {row['high']:.4g})" * has_interval
    return f"predicted {row['prediction']:.4g}{interval}"


def _weights(weights: Weights, nodes: int) -> Iterator[str]:
    is_number = weights.about is None

    def shown(score: float) -> str:
        return f"{score:.4g}" if is_number else f"{score:.1%}"

    limits = ["with its own label hidden"] * weights.is_training_node
    limits += [f"on the {weights.nodes_used:,} nearest nodes"] * (weights.nodes_used < nodes)
    without = {"links": "with none of its links", "columns": "with no columns"}
    scores = [f"{without[kind]}, {shown(score)}" for kind, score in weights.without.items()]
    asked = ", ".join(["Asked again", *limits])
    first = f"the model gives {shown(weights.score)}" + f" for {weights.about!r}" * (not is_number)
    yield (
        f"{asked}, {'; '.join([first, *scores])}.\nA weight is how far that falls"
        f"{'' if is_number else ', in points,'} when one thing is removed. Below 0, it rises."
    )
    lists = {
        ("neighbour", "its prediction"): [
            (
                node_label(x.node, x.name) + ", added" * (not x.observed),
                prediction_label(x.prediction),
                x.weight,
            )
            for x in weights.neighbours.itertuples()
        ],
        ("column", "value"): list(weights.columns.itertuples(index=False)),
        ("word", "in"): [(x.word, x.column, x.weight) for x in weights.words.itertuples()],
        ("labelled node", "label"): [
            (node_label(x.node, x.name), x.label, x.weight)
            for x in weights.labelled_nodes.itertuples()
        ],
    }
    factor, idle = 1 if is_number else 100, []
    for titles, rows in lists.items():
        if rows:
            cells = [[name, detail, f"{factor * weight:+.3g}"] for name, detail, weight in rows]
            yield markdown_table([*titles, "weight"], cells)
        elif titles[0] != "word":
            idle.append(titles[0])
    if len(weights.labelled_nodes) and not weights.reads_labels:
        yield "This model read labels only in training, so those nodes weigh by their links alone."
    if idle:
        yield f"No single {' or '.join(idle)} moves this prediction."


def _audit(explanation: Explanation) -> Iterator[str]:
    wording, links = Wording.of(explanation.result.get("audit")), explanation.links
    if (row := explanation.suspicion) is not None:
        yield (
            f"It is number {row['rank']:,} of {explanation.result['data']['nodes']:,} among the "
            f"{wording.nodes} nodes, at {row['suspicion']:.2f}{_because(row)}"
        )
    word = "suspect" if wording.is_stated else "unexpected"
    if links is not None and links.empty:
        yield f"None of its links is {word}."
    elif links is not None:
        rows = [
            [node_label(x.node, x.name), f"{x.real_probability:.3g}", x.reason]
            for x in links.head(_MOST_LINKS).itertuples()
        ]
        rest = f"\nedges.csv has {len(links) - _MOST_LINKS:,} more." * (len(links) > _MOST_LINKS)
        yield markdown_table([f"{word} link to", "real_probability", "reason"], rows) + rest


def _because(row: Mapping[str, Any]) -> str:
    return f": {row['reason'].rstrip('.')}." if row.get("reason") else "."
