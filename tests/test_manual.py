import re
from pathlib import Path

import pytest

from dgl_gsl.pipeline import MODELS

PAGES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in sorted((Path(__file__).resolve().parents[1] / "docs").glob("*.md"))
}


@pytest.mark.parametrize("page", [name for name, blocks in PAGES.items() if blocks])
def test_the_examples_of_a_page_run_in_order(page):
    registered, names = dict(MODELS), {}
    try:
        exec(compile("\n".join(PAGES[page]), page, "exec"), names)
    finally:
        MODELS.clear()
        MODELS.update(registered)
    assert any(getattr(value, "__module__", "").startswith("dgl_gsl") for value in names.values())
