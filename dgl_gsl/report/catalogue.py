"""What `dgl-gsl list` prints."""

from collections.abc import Mapping
from inspect import getdoc
from textwrap import fill

from dgl_gsl.data import DATASETS
from dgl_gsl.evaluation import METRICS
from dgl_gsl.pipeline.config import RECIPES, read_recipe
from dgl_gsl.pipeline.models import MODELS
from dgl_gsl.transforms import CORRUPTIONS

_INDENT = 18


def catalogue() -> str:
    models = {}
    for name, settings in MODELS.items():
        defaults = settings().model_dump().items()
        words = " ".join(f"{key}={'null' if value is None else value}" for key, value in defaults)
        margin = " " * _INDENT
        lines = fill(words, 100, initial_indent=margin, subsequent_indent=margin)
        models[name] = f"{_first_line(settings)}\n{lines}"
    sections = [
        _section("Models, with their default settings", models),
        _section("Recipes", {name: read_recipe(name).description for name in RECIPES}),
        _section("Corruptions", {name: _first_line(kind) for name, kind in CORRUPTIONS.items()}),
        "Data\n"
        + fill(
            f"  {', '.join(DATASETS)}, an .npz file, or tables",
            100,
            subsequent_indent="  ",
            break_on_hyphens=False,
        ),
        f"Metrics\n  {', '.join(METRICS)}",
    ]
    return "\n\n".join(sections)


def _section(title: str, entries: Mapping[str, str]) -> str:
    return "\n".join(
        [title, *(f"  {name:<{_INDENT - 3}} {text}" for name, text in entries.items())]
    )


def _first_line(documented: object) -> str:
    return (getdoc(documented) or "").partition("\n")[0]
