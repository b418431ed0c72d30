"""Fills the measured parts of the README and the manual, each of which is marked like this:

<!-- measured: NAME -->
<!-- end -->
"""

import re
from pathlib import Path

from dgl_gsl.errors import require_known
from pipelines.experiments.tables import TABLES

_PART = re.compile(r"<!-- measured: (\S+) -->.*?<!-- end -->", re.DOTALL)


def pages_of(checkout: Path) -> list[Path]:
    return [checkout / "README.md", *sorted(checkout.glob("docs/*.md"))]


def filled(page: Path, results: Path) -> str:
    def part(match: re.Match) -> str:
        require_known("measured part", name := match[1], TABLES)
        parts = f"<!-- measured: {name} -->", TABLES[name](results), "<!-- end -->"
        return "\n\n".join(filter(None, parts))

    return _PART.sub(part, page.read_text(encoding="utf-8"))


def rewrite(checkout: Path, results: Path) -> None:
    for page in pages_of(checkout):
        page.write_text(filled(page, results), encoding="utf-8")
