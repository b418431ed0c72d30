"""The examples of the released manual run unchanged."""

import re
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

from dgl_gsl.data import DATASETS
from dgl_gsl.pipeline import MODELS
from dgl_gsl.transforms import CORRUPTIONS

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]


def todays_blocks(name):
    page = CHECKOUT / ("README.md" if name == "README" else f"docs/{name}.md")
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("page", sorted(path.name for path in (HERE / "manual").iterdir()))
def test_the_released_examples_of_a_page_run_in_order(page):
    files = sorted((HERE / "manual" / page).glob("*.py.txt"))
    blocks = [file.read_text(encoding="utf-8") for file in files]
    # Only at the start: a block put before or between them could supply what they now lack.
    if todays_blocks(page)[: len(blocks)] == blocks:
        pytest.skip("today's page starts with the same examples, and test_manual.py runs them")
    # Each block that extends the library is a file of its own.
    programs = blocks if page == "extending" else ["\n".join(blocks)]
    with ExitStack() as stack:
        for registry in (MODELS, CORRUPTIONS, DATASETS):
            stack.enter_context(patch.dict(registry))
        for program in programs:
            exec(compile(program, f"released {page}.md", "exec"), {})
