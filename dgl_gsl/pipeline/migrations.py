"""Format 1 had fixed values for settings that are now left to the run, or that came later."""

from collections.abc import Mapping
from typing import Any

_FIXED: dict[str, dict[str, Any]] = {
    "difformer": {"update": "none", "hidden": 64, "layers": 4, "epochs": 300},
    "vgcn": {"hidden": 64, "layers": 2, "lr": 0.02, "samples": 2, "beta": 1.0, "epochs": 200},
}
_IN_BATCHES: dict[str, dict[str, Any]] = {
    "difformer": {"positions": 0, "consistency": 0.0, "node_dropout": 0.0},
    "vgcn": {"posterior": "shared"},
}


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
    choices = {name: x for name, x in fixed.items() if settings.get(name) is None}
    if model == "vgcn" and settings.get("network") == "auto":
        choices["network"] = "shallow"
    return choices
