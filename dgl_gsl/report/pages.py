"""Fills the templates, escaping users' text, and never replaces a user's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dgl_gsl._runtime.files import replacing
from dgl_gsl.errors import RunFolderError
from dgl_gsl.evaluation.ranking import TOPS
from dgl_gsl.report.tables import amount

PAGE = "report.html"
METRIC_NAMES = {
    "accuracy": "Accuracy",
    "f1": "Macro F1",
    "rocauc": "ROC-AUC",
    "ap": "Average precision",
    "rmse": "RMSE",
    **{f"top_{k}": f"Found in the top {k}%" for k in TOPS},
    "coverage": "Inside their 90% interval",
    "width": "Mean width of that interval",
    "log_loss": "Log loss",
    "calibration_error": "Calibration error",
}
_SIGNATURE = b'<meta name="generator" content="dgl_gsl">'

_templates = Environment(
    loader=PackageLoader("dgl_gsl.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["percent"] = lambda x: "–" if x is None else f"{x:.1%}"
_templates.filters["thousands"] = "{:,}".format
_templates.filters["amount"] = amount


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(**values)


def check_ours(folder: Path, *others: str) -> None:
    """The page and the `others` beside it are absent, or were written here."""
    page = folder / PAGE
    if not (page.is_file() and _SIGNATURE in page.read_bytes()[:300]):
        for path in (page, *(folder / name for name in others)):
            if path.exists():
                raise RunFolderError(
                    f"{path} would be replaced. Move it, or choose another folder."
                )


def write_files(folder: Path, texts: Mapping[str, str]) -> Path:
    check_ours(folder, *texts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            with replacing(folder / name) as draft:
                draft.write_text(text, encoding="utf-8")
    except OSError as error:
        raise RunFolderError(f"Cannot write the report to {folder}: {error}") from error
    return folder / PAGE
