"""Tables of results, as Markdown that also reads well in a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from rich.cells import cell_len

from dgl_gsl.errors import SettingError, printable
from dgl_gsl.evaluation import is_error
from dgl_gsl.pipeline.config import label_of
from dgl_gsl.pipeline.migrations import as_format_1

_LONGEST_NAME, _USUAL_REASON = 32, 48


class Grid(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]
    cells: Mapping[str, Mapping[str, list[float | None]]]

    def as_markdown(self) -> str:
        return f"{self.caption}\n\n{markdown_table(self.header, self.rows)}"


def score_table(results: Iterable[Mapping[str, Any]], part: str = "test") -> str:
    """Mean ± sample standard deviation over seeds, with a row a model and a column a corruption.

    `results` are the `result.json` records of runs on one dataset. If `part` is "val", or
    there is no test score at all, the table shows the validation score, and says so.
    """
    return score_grid(results, part).as_markdown()


def score_grid(results: Iterable[Mapping[str, Any]], part: str = "test") -> Grid:
    results = list(results)
    if len({(result["config"]["data"], result["metric"]) for result in results}) != 1:
        raise SettingError("A table needs one or more runs, all on one dataset with one metric.")
    has_test = part == "test" and any(result["test_score"] is not None for result in results)
    cells: dict[str, dict[str, list[float | None]]] = defaultdict(lambda: defaultdict(list))
    settings: dict[str, Any] = {}
    for result in results:
        config = (as_format_1(result) if result.get("format_version") == 1 else result)["config"]
        level = " ".join(config["corrupt"]) or "as given"
        model = label_of(config)
        if settings.setdefault(model, config["settings"]) != config["settings"]:
            raise SettingError(
                f"The runs of {model} differ in their settings. Make a table of each."
            )
        cells[model][level].append(result["test_score" if has_test else "val_score"])
    in_percent = not is_error(results[0]["metric"])
    levels = list(dict.fromkeys(level for row in cells.values() for level in row))
    rows = [
        [model, *(summary(row[level], in_percent) for level in levels)]
        for model, row in cells.items()
    ]
    return Grid(_caption(results, has_test, part), ["model", *levels], rows, cells)


def interval_summary(results: Iterable[Mapping[str, Any]]) -> str:
    """How far each test score could be off; over several seeds, the mean of each end."""
    runs: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    for result in results:
        if result.get("test_interval"):
            runs[" ".join([label_of(result["config"]), *result["config"]["corrupt"]])] += [result]
    spans, inside = [], []
    for name, own in runs.items():
        ends = [fmean(x) for x in zip(*(run["test_interval"] for run in own), strict=True)]
        spans.append(f"{name} {span(ends, not is_error(own[0]['metric']))}")
        if "coverage" in own[0]["test"]:
            inside.append(f"{name} {summary([run['test']['coverage'] for run in own])}")
    lines = {"95% interval of a test score": spans, "Test targets from low to high, in %": inside}
    return "\n".join(f"{title}: {'; '.join(parts)}" for title, parts in lines.items() if parts)


def parameter_summary(results: Iterable[Mapping[str, Any]]) -> str:
    """Each model's number of trained parameters, or their range where its runs differ."""
    counts: dict[str, set[int]] = {}
    for result in results:
        known = counts.setdefault(label_of(result["config"]), set())
        known.update([result["parameters"]] if "parameters" in result else [])

    def shown(known: set[int]) -> str:
        ends = sorted({min(known), max(known)}) if known else []
        return " to ".join(f"{count:,}" for count in ends) or "not recorded"

    return "Trained parameters: " + "; ".join(f"{x} {shown(known)}" for x, known in counts.items())


def class_table(result: Mapping[str, Any]) -> str:
    """Precision and recall for each class, on the test nodes or else the validation ones."""

    def with_interval(row: Mapping[str, Any], key: str) -> str:
        ends = row.get(f"{key}_interval")
        return summary([row[key]]) + (f" ({span(ends)})" if ends else "")

    part = "test" if result["test"] else "val"
    rows = [
        [name, str(row["count"]), with_interval(row, "precision"), with_interval(row, "recall")]
        for name, row in result[part].get("by_class", {}).items()
    ]
    return markdown_table(["class", f"{part} nodes", "precision", "recall"], rows) if rows else ""


def summary(scores: Sequence[float | None], in_percent: bool = True) -> str:
    """Scores as `mean ± deviation`."""
    shown = [score for score in scores if score is not None]
    if not shown:
        return "none"
    numbers = [fmean(shown), *([stdev(shown)] if len(shown) > 1 else [])]
    text = " ± ".join(f"{100 * x:.1f}" if in_percent else amount(x) for x in numbers)
    return text if len(shown) == len(scores) else f"{text} ({len(shown)} of {len(scores)})"


def span(ends: Sequence[float], in_percent: bool = True) -> str:
    return " to ".join(summary([end], in_percent) for end in ends)


def amount(number: float) -> str:
    """In a target's own unit, which may be of any size."""
    return f"{number:.3f}" if 0.01 <= abs(number) < 1e5 or number == 0 else f"{number:.3e}"


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[_cell(text) for text in line] for line in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if header[-1] == "reason":  # one long sentence should not wrap every row in a terminal
        widths[-1] = min(widths[-1], _USUAL_REASON)
    lines.insert(1, ["-" * width for width in widths])
    padded = (
        [x + " " * (n - cell_len(x)) for x, n in zip(line, widths, strict=True)] for line in lines
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def node_label(node: object, name: object = None) -> str:
    """A display name, cut short if it is long, with the id that the tables know it by."""
    if name in (None, "", node):
        return str(node)
    name = str(name)
    return f"{name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + '…'} ({node})"


def prediction_label(predicted: str | float) -> str:
    return predicted if isinstance(predicted, str) else f"{predicted:.4g}"


def _cell(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("|", "\\|")


def _caption(results: Sequence[Mapping[str, Any]], has_test: bool, wanted: str) -> str:
    first, seeds = results[0], sorted({result["seed"] for result in results})
    part = "test" if has_test else "no test score; " * (wanted == "test") + "validation"
    scorer = " by OGB's evaluator" if first["evaluator"] == "ogb" else ""
    unit = "" if is_error(first["metric"]) else " in %"
    over = "seed" if len(seeds) == 1 else "mean ± standard deviation over seeds"
    note = f"\nThe data's own note: {first['data']['note']}" if first["data"]["note"] else ""
    if any("split_seed" in result["config"] for result in results):
        note += "\nAll seeds use the split that the recipe was tuned on, whose test set is unseen."
    return (
        f"{first['config']['data']}: {part} {first['metric']}{unit}{scorer}, "
        f"{over} {', '.join(map(str, seeds))}{note}"
    )
