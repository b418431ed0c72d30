"""New data with the inputs that a run was trained on, and in their form."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from dgl_gsl.data import Dataset
from dgl_gsl.data.matrices import as_sparse
from dgl_gsl.data.sheets.sheet import plain_name
from dgl_gsl.errors import DataError
from dgl_gsl.pipeline.trainable import some, warn_of


def with_the_runs_inputs(dataset: Dataset, about: Mapping[str, Any]) -> Dataset:
    """`about` is `data` of `result.json`. Stops if a text is missing or the width differs.

    A graph's size decides whether its features are held sparse, so they may change their form.
    """
    sparse_width = about.get("sparse_features", 0)
    if dataset.num_features != (wanted := about["features"] or sparse_width):
        raise DataError(
            f"{dataset.name} has {dataset.num_features} features, but the run was trained on "
            f"{wanted}."
        )
    if not sparse_width:
        dataset = dataset.with_dense_features()
    elif dataset.features is not None:
        matrix = as_sparse(dataset.features.detach().cpu().numpy(), dataset.name)
        dataset = replace(dataset, features=None, sparse_features=matrix)
    if dataset.kinds is not None and (names := about.get("kinds")):
        # Kinds are numbered by name, so one that is new or gone would shift the others.
        places = [names.index(name) if name in names else -1 for name in dataset.kind_names]
        kinds = torch.tensor([*places, -1])[dataset.kinds]
        dataset = replace(dataset, kinds=kinds, kind_names=tuple(names))
    if (links := dataset.links) is not None and about.get("links"):
        spelt = {plain_name(name): name for name in about["links"]["columns"]}
        columns = {spelt.get(plain_name(name), name): x for name, x in links.columns.items()}
        dataset = replace(dataset, links=replace(links, columns=columns))
    return replace(dataset, texts=_texts_named(about.get("texts", []), dataset))


def _texts_named(names: list[str], dataset: Dataset) -> dict[str, Any]:
    held = {plain_name(name): name for name in dataset.texts}
    if missing := [repr(name) for name in names if plain_name(name) not in held]:
        raise DataError(
            f"{dataset.name} lacks the text {some(missing)}, which the run was trained on. Add it."
        )
    texts = {name: dataset.texts[held.pop(plain_name(name))] for name in names}
    if others := list(map(repr, held.values())):
        warn_of([f"The run was not trained on the text {some(others)}, and does without."])
    return texts
