import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest
import torch

import dgl_gsl
from dgl_gsl import nn

PACKAGE = Path(dgl_gsl.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_in_docstrings_are_right(name):
    failed, attempted = doctest.testmod(import_module(name), verbose=False)
    assert attempted > failed == 0


@pytest.mark.parametrize("name", nn.__all__)
def test_a_public_name_has_an_example_and_a_module_its_equation_shapes_and_paper(name):
    thing = getattr(nn, name)
    wanted = [">>> "]
    if isinstance(thing, type) and issubclass(thing, torch.nn.Module):
        wanted += [" [=←] ", "Shapes", r"(19|20)\d\d\)"]
    assert [pattern for pattern in wanted if not re.search(pattern, thing.__doc__)] == []
