"""The released interface may grow, but every call that it took must mean the same."""

import json
from pathlib import Path

import pytest
import torch

from dgl_gsl.errors import GslError
from dgl_gsl.nn import VGCN
from dgl_gsl.pipeline.migrations import as_format_1
from tests.released import interface

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_bytes())
POSITIONAL = "POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"


def breaks(released, today):
    """Why a call that fitted the `released` parameters might not fit `today`'s."""
    by_name = {p["name"]: p for p in today if not p["kind"].startswith("VAR_")}
    in_order = [p["name"] for p in today if p["kind"] in POSITIONAL]
    kinds, found = {p["kind"] for p in today}, []
    for place, old in enumerate(released):
        name, kind, new = old["name"], old["kind"], by_name.get(old["name"])
        if kind == "VAR_KEYWORD":  # its keywords may be spelled out; other tests pass them
            continue
        if kind == "VAR_POSITIONAL":
            if kind not in kinds:
                found.append(f"*{name} is gone")
        elif kind in POSITIONAL and in_order[place : place + 1] != [name]:
            found.append(f"{name} left place {place}")
        elif new is None:
            if "VAR_KEYWORD" not in kinds:
                found.append(f"{name} is gone")
        elif new["kind"] == "POSITIONAL_ONLY" != kind:
            found.append(f"{name} is no keyword")
        elif "default" in old and new.get("default", ...) != old["default"]:
            found.append(f"{name} has another default")
    known = {p["name"] for p in released}
    required = [name for name, p in by_name.items() if "default" not in p and name not in known]
    return found + [f"{name} is new and required" for name in required]


@pytest.mark.parametrize(
    ("today", "is_compatible"),
    [
        (lambda a, b=1, d=0, *, c=2, e=0: 0, True),
        (lambda a=0, b=1, c=2: 0, True),
        (lambda a, b=1, **options: 0, True),
        (lambda a, b=1: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda a, b=1, *, c=3: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_growth_is_told_from_breakage(today, is_compatible):
    released = interface.parameters_of(lambda a, b=1, *, c=2: 0)
    assert (not breaks(released, interface.parameters_of(today))) == is_compatible


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_name_is_there_and_takes_the_released_calls(name):
    value = interface.resolve(name)
    module, path = name.split(":")
    if module in ("nn", "transforms", "data", "pipeline", "report"):
        assert path.split(".")[0] in interface.resolve(f"{module}:__all__")
    if name in RELEASED["signatures"]:
        assert not breaks(RELEASED["signatures"][name], interface.parameters_of(value))


def test_returned_objects_keep_their_fields_and_methods():
    for owner, value in interface.returned_objects().items():
        for name, parameters in RELEASED["attributes"][owner].items():
            attribute = getattr(value, name)
            if parameters is not None:
                assert not breaks(parameters, interface.parameters_of(attribute)), (owner, name)


@pytest.mark.parametrize("variant", [{}, {"posterior": "smooth"}, {"kl": "relaxed"}], ids=str)
def test_the_keywords_that_vgcn_passes_on_keep_their_defaults(variant):
    """No signature shows them, so spelling them out must change nothing."""
    graph, feat, labels, train = interface.ring()

    def outcome(**keywords):
        torch.manual_seed(0)
        model = VGCN(graph, feat, 8, 2, **(keywords | variant))
        return model.loss(feat, labels, train), dict(model.state_dict())

    torch.testing.assert_close(outcome(), outcome(**RELEASED["vgcn_keywords"]))


@pytest.mark.parametrize("name", RELEASED["errors"])
def test_one_class_catches_every_error(name):
    assert issubclass(interface.resolve(f"errors:{name}"), GslError)


@pytest.mark.parametrize("registry", RELEASED["registries"])
def test_registries_keep_their_names(registry):
    assert not {*RELEASED["registries"][registry]} - {*interface.resolve(registry)}


@pytest.mark.parametrize("model", RELEASED["settings"])
def test_a_model_keeps_its_settings_and_their_defaults(model):
    """One that is now left to the run must still have its old value in a released folder."""
    released, config = RELEASED["settings"][model], {"model": model}
    released, today = (
        as_format_1({"config": config | {"settings": settings}})["config"]["settings"]
        for settings in (released, interface.defaults_of(model))
    )
    assert {name: today[name] for name in released if name in today} == released


@pytest.mark.parametrize("variant", RELEASED["state_dicts"])
def test_saved_weights_keep_their_names_and_shapes(variant):
    assert interface.shapes_of(interface.modules()[variant]()) == RELEASED["state_dicts"][variant]
