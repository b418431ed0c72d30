"""The manual's pictures, from the stored rows. Drawing them needs the `benchmarks` extra."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipelines.experiments import definitions as d
from pipelines.experiments.tables import Stored

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_STYLES = [
    {"color": "#0072B2", "marker": "o", "linewidth": 2.4, "zorder": 3},
    {"color": "#D55E00", "marker": "s", "linewidth": 2.4, "zorder": 3},
    {"color": "#555555", "marker": "^"},
    {"color": "#009E73", "marker": "v"},
    {"color": "#CC79A7", "marker": "D"},
]


class Picture(NamedTuple):
    title: str
    experiment: str
    plot: Callable[[Stored, Sequence[Any]], None]


def corruption(found: Stored, panels: Sequence[Any]) -> None:
    for panel, (graph, case) in zip(panels, d.CITATIONS.items(), strict=True):
        for (title, model), style in zip(d.CORRUPTION.items(), _STYLES, strict=True):
            scores = {x: found.numbers(d.corrupted(case, x), model) for x in d.FACTORS}
            _line(panel, {x: 100 * np.array(y) for x, y in scores.items() if y}, title, style)
        panel.set(title=graph, xlabel="Fake edges for each real one")
        panel.set_xticks(d.FACTORS, map(str, d.FACTORS))
    panels[0].set_ylabel("Test accuracy in %")


def energy(found: Stored, panels: Sequence[Any]) -> None:
    lines = {"trained": "Trained layers", "unlearned": "Unlearned steps from the same start"}
    for panel, (variant, model) in zip(panels, d.ENERGY.items(), strict=True):
        for (column, title), style in zip(lines.items(), _STYLES[1:], strict=False):
            by_seed = [text.split() for text in found.texts("cora", model, column) if text]
            _line(panel, dict(enumerate(np.array(by_seed, float).T)), title, style)
        panel.set(title=variant, xlabel="Layer")
        panel.locator_params(axis="x", integer=True)
    panels[0].set_ylabel("Energy per pair of nodes")


PICTURES = {
    "corruption.png": Picture(
        "Test accuracy against fake edges, on Cora and CiteSeer", "corruption", corruption
    ),
    "energy.png": Picture("DIFFormer's energy by layer, on Cora", "energy", energy),
}


def draw(picture: Picture, results: Path, path: Path) -> None:
    found = Stored(picture.experiment, results)
    if not found:
        path.unlink(missing_ok=True)
        return
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.9), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    picture.plot(found, panels)
    entries = {line.get_label(): line for panel in panels for line in panel.lines}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=6, frameon=False)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", color="0.9")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130, metadata={"Software": None})


def _line(panel: Any, points: dict[float, np.ndarray], title: str, style: dict[str, Any]) -> None:
    """The mean over seeds, in a band of one sample standard deviation."""
    if not points:
        return
    x, mean = list(points), np.array([y.mean() for y in points.values()])
    spread = np.array([y.std(ddof=1) if len(y) > 1 else 0 for y in points.values()])
    panel.plot(x, mean, label=title, markersize=4, **style)
    panel.fill_between(x, mean - spread, mean + spread, color=style["color"], alpha=0.15, lw=0)
