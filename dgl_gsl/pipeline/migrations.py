"""How a folder of format 1 differs, and how a run is compared with one.

It had fixed values for settings that are now left to the run, or that came later. It has no
`data.details`, no notices, and no sample of its data.
"""

from collections.abc import Mapping
from typing import Any

from dgl_gsl.pipeline.fingerprints import hashes_of_scales

_FIXED: dict[str, dict[str, Any]] = {
    "difformer": {"update": "none", "hidden": 64, "layers": 4, "epochs": 300, "prior": "fixed"},
    "vgcn": {"hidden": 64, "layers": 2, "lr": 0.02, "samples": 2, "beta": 1.0, "epochs": 200},
}
_IN_BATCHES: dict[str, dict[str, Any]] = {
    "difformer": {"positions": 0, "consistency": 0.0, "node_dropout": 0.0},
    "vgcn": {"posterior": "shared"},
}


def comparable(
    identity: Mapping[str, Any], stored: Mapping[str, Any]
) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """A run's identity and a folder's record, in the terms that the folder's format knew."""
    if not is_format_1(stored):
        return identity, stored
    # A result has its encodings and its weights' unit. A checkpoint depends on neither.
    data, ours = stored.get("data", {}), identity["data"]["details"]
    known = hashes_of_scales(stored.get("reading"), data.get("weight_unit"))
    stored = {**stored, "data": {**data, "details": known}}
    details = {name: ours.get(name) for name in known}
    identity = {**identity, "data": {**identity["data"], "details": details}}
    return as_format_1(identity), as_format_1(stored)


def is_format_1(record: Mapping[str, Any]) -> bool:
    return record["format_version"] == 1


def has_first_reading(record: Mapping[str, Any]) -> bool:
    """Whether the run read its data as format 1 did. It may have ended in the current format."""
    return is_format_1(record) or record.get("first_reading", False)


def without_details(identity: Mapping[str, Any]) -> dict[str, Any]:
    """A run's identity as format 1 hashed it."""
    data = {name: value for name, value in identity["data"].items() if name != "details"}
    return {**identity, "data": data}


def as_format_1(record: Mapping[str, Any]) -> dict[str, Any]:
    """A run's identity or result with those values filled in, so that the two formats compare."""
    config = record.get("config", {})
    if "settings" not in config:
        return dict(record)
    settings = config["settings"] | format_1_choices(config["model"], config["settings"])
    return {**record, "config": {**config, "settings": settings}}


def format_1_choices(
    model: str, settings: Mapping[str, Any], in_batches: bool = False
) -> dict[str, Any]:
    """What a run of that format had for those of `settings` that are open."""
    fixed = _FIXED.get(model, {}) | (_IN_BATCHES.get(model, {}) if in_batches else {})
    fixed = fixed | {"evidence": "features"}
    choices = {name: x for name, x in fixed.items() if settings.get(name) is None}
    if model == "vgcn" and settings.get("network") == "auto":
        choices["network"] = "shallow"
    return choices
