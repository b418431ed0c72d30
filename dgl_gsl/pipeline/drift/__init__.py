"""Whether new data still means what a run's data meant. A model answers wrongly if it does not.

Nodes and pairs that the run knows are compared with themselves, and the rest with its sample.
"""

import numpy as np

from dgl_gsl.data import Dataset
from dgl_gsl.data.sheets.drift import unfamiliar_columns
from dgl_gsl.errors import DataError
from dgl_gsl.pipeline.data_sample import compared_values
from dgl_gsl.pipeline.drift import features, link_values, links, vocabulary
from dgl_gsl.pipeline.drift.findings import Finding
from dgl_gsl.pipeline.saved_run import SavedRun

_MOST_SHOWN = 5


def check_drift(run: SavedRun, dataset: Dataset, allow: bool) -> list[str]:
    """Stops if the data has moved, unless that is allowed. Returns sentences on what it let by."""
    findings = [] if dataset.molecules is not None else _findings(run, dataset)
    grave = [finding.text for finding in findings if finding.is_grave]
    if grave and not allow:
        raise DataError(
            f"{dataset.name} is unlike the run's data, so its scores would be wrong. "
            f"{_joined(grave)} Give the data as it was, or train again. If the change is real, "
            "add --allow-drift (in Python, allow_drift=True)."
        )
    told = _joined([finding.text for finding in findings])
    return [f"Scored, though unlike the run's data. {told}"] * bool(findings)


def _findings(run: SavedRun, dataset: Dataset) -> list[Finding]:
    (values, columns), about, sample = compared_values(dataset), run.record["data"], run.sample
    unfamiliar = unfamiliar_columns(dataset.reading, len(values))
    found = [Finding(f"{name}: {text}") for name, text in unfamiliar.items()]
    named = tuple(unfamiliar)
    columns = [x._replace(is_compared=False) if x.name.startswith(named) else x for x in columns]
    found += link_values.against_profile(dataset, about.get("links"))
    rows = run.rows_in(dataset)
    if sample is None:
        is_same = run.knows_the_graph(dataset)
        if len(kept := _scaled_columns(run)):
            scaled = values[:, kept], [columns[index] for index in kept]
            found += features.against_scaling(*scaled, run.scaling, is_same)
        return [
            *found,
            *links.against_counts(dataset, run.record, None, rows),
            *links.against_unit(dataset, about, is_same),
        ]
    swapped = features.swapped(values, columns, sample, rows)
    if not features.are_same_nodes(values, sample, rows):
        rows = np.full_like(rows, -1)
    return [
        *found,
        *(swapped or features.against_sample(values, columns, sample, rows)),
        *vocabulary.against_common_columns(dataset, sample),
        *links.against_counts(dataset, run.record, sample, rows),
        *links.against_pairs(dataset, sample, rows),
        *links.against_weights(dataset, about, sample, rows),
    ]


def _scaled_columns(run: SavedRun) -> np.ndarray:
    """The features that the run's scaling describes: those that its screening kept."""
    screen = None if run.evidence is None else run.evidence.tensors.get("columns/screen:columns")
    return np.arange(run.record["data"]["features"]) if screen is None else np.flatnonzero(screen)


def _joined(findings: list[str]) -> str:
    rest = len(findings) - _MOST_SHOWN
    shown = [f"{text[0].upper()}{text[1:]}." for text in findings[:_MOST_SHOWN]]
    return " ".join(shown) + f" And {rest:,} more." * (rest > 0)
