import re
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

from dgl_gsl.cli import main
from dgl_gsl.data import DATASETS
from dgl_gsl.pipeline import MODELS
from dgl_gsl.pipeline.models import Settings
from dgl_gsl.transforms import CORRUPTIONS
from pipelines import reference

CHECKOUT = Path(__file__).resolve().parents[1]
TEXTS = {
    page: page.read_text(encoding="utf-8")
    for pattern in ("*.md", "docs/*.md", "datasets/*.md")
    for page in sorted(CHECKOUT.glob(pattern))
}
PAGES = {
    page.relative_to(CHECKOUT).as_posix(): re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    for page, text in TEXTS.items()
}
EXTENDING = PAGES.pop("docs/extending.md")


@pytest.fixture(autouse=True)
def _registries_restored():
    with ExitStack() as stack:
        for registry in (MODELS, CORRUPTIONS, DATASETS):
            stack.enter_context(patch.dict(registry))
        yield


@pytest.mark.parametrize("page", [name for name, blocks in PAGES.items() if blocks])
def test_the_examples_of_a_page_run_in_order(page):
    names = {}
    exec(compile("\n".join(PAGES[page]), page, "exec"), names)
    assert any(getattr(value, "__module__", "").startswith("dgl_gsl") for value in names.values())


def test_a_new_model_corruption_and_dataset_take_one_file_each(capsys):
    for file in EXTENDING:
        exec(compile(file, "extending.md", "exec"), {})
    assert "Amount of cut-hubs" in Path("runs/hubs/report.html").read_text(encoding="utf-8")
    capsys.readouterr()
    main(["list"])
    listed = capsys.readouterr().out
    assert all(words in listed for words in ("hops=2", "ends are busiest", "karate"))


def prose_of(page):
    return re.sub(r"```.*?```", "", TEXTS[page], flags=re.DOTALL)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_and_their_anchors_resolve():
    broken = []
    for page in TEXTS:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_reference_is_up_to_date():
    assert TEXTS[reference.PAGE] == reference.page(), "Run python -m pipelines.reference."


@pytest.mark.parametrize("module", reference.MODULES)
def test_each_public_name_has_a_description(module):
    assert [name for name, text in reference.public_names(module).items() if not text] == []


@pytest.mark.parametrize("model", MODELS)
def test_each_setting_has_a_description(model):
    owners = [kind for kind in MODELS[model].__mro__ if issubclass(kind, Settings)]
    described = {name for owner in owners for name in reference.descriptions(owner)}
    assert described == set(MODELS[model].model_fields)
