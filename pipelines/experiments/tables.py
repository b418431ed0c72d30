"""The manual's tables, from the stored rows. A cell with no run is blank."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean

from dgl_gsl.pipeline.models.auto import MEMBERS
from dgl_gsl.report.tables import markdown_table, summary
from pipelines.experiments import audits, store
from pipelines.experiments import definitions as d
from pipelines.experiments.speed_tables import gpu_speed, headline_speed, speed

Column = Callable[[str], str]  # from a case to its cell


class Stored:
    """One experiment's rows."""

    def __init__(self, name: str, results: Path) -> None:
        rows = d.stored(name, results)
        self.rows = {run: rows.get(run, {}) for run in d.EXPERIMENTS[name].runs}

    def values(self, case: str, model: str, column: str = "test") -> list[float | None]:
        """One for each seed."""
        rows = (row for run, row in self.rows.items() if run[:2] == (case, model))
        return [float(row[column]) if row.get(column) else None for row in rows]

    def cell(self, case: str, model: str, column: str = "test") -> str:
        return _summary(self.values(case, model, column), _is_percent(case))

    def column(self, model: str, column: str = "test") -> Column:
        return partial(self.cell, model=model, column=column)


def _is_percent(case: str) -> bool:
    titled = d.NUMBERS | d.MOLECULE_CASES
    return not any("RMSE" in title for title, x in titled.items() if x == case)


def _summary(values: list[float | None], is_percent: bool = True) -> str:
    return summary(values, is_percent) if any(x is not None for x in values) else ""


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    return markdown_table(list(header), [list(row) for row in rows])


def _by_case(corner: str, cases: Mapping[str, str], columns: Mapping[str, Column]) -> str:
    rows = ([title, *(cell(case) for cell in columns.values())] for title, case in cases.items())
    return _table([corner, *columns], rows)


def _of_auto(name: str, results: Path, members: Iterable[str] = MEMBERS) -> dict[str, Column]:
    found = Stored(name, results)
    return {"`auto`": found.column("auto"), **{f"`{x}`": found.column("auto", x) for x in members}}


def _published(results: Path) -> dict[str, Column]:
    rows = store.read(results / "published.csv")
    figures = {row["case"]: f"{row['test']} ({row['source']})" for row in rows}
    return {"Published": lambda case: figures.get(case, "")}


def _plain_trees(results: Path) -> dict[str, Column]:
    return {"Plain LightGBM": Stored("plain_trees", results).column("lightgbm")}


def real_tables(results: Path) -> str:
    columns = _of_auto("real_tables", results) | _plain_trees(results)
    return _by_case("Table", d.REAL_TABLES | d.NUMBERS, columns)


def headline_tables(results: Path) -> str:
    columns = _of_auto("real_tables", results, ["trees"]) | _plain_trees(results)
    return _by_case("Table", d.REAL_TABLES, columns)


def many_labels(results: Path) -> str:
    return _by_case("Graph", d.MANY_LABELS, _of_auto("many_labels", results) | _published(results))


def damaged(results: Path) -> str:
    columns = _of_auto("damaged", results, ["vgcn", "difformer"])
    columns |= {title: Stored("rivals", results).column(x) for title, x in d.RIVALS.items()}
    return _by_case("Graph", d.DAMAGED, columns | _published(results))


def headline_damaged(results: Path) -> str:
    cases = {title: x for title, x in d.DAMAGED.items() if title.endswith(("Mettack", "no graph"))}
    columns = _of_auto("damaged", results, []) | {"GCN": Stored("rivals", results).column("gcn")}
    return _by_case("Graph", cases, columns | _published(results))


def by_model(
    name: str, corner: str, cases: Mapping[str, str], models: Mapping[str, str], results: Path
) -> str:
    found = Stored(name, results)
    return _by_case(corner, cases, {title: found.column(x) for title, x in models.items()})


def recipes(results: Path) -> str:
    found, recipe_of = Stored("recipes", results), dict(d.RECIPES.values())
    columns = {
        "Recipe": lambda case: f"`{recipe_of[case]}`",
        "Test": lambda case: found.cell(case, recipe_of[case]),
    }
    cases = {title: case for title, (case, _) in d.RECIPES.items()}
    return _by_case("Graph", cases, columns | _published(results))


def parts(results: Path) -> str:
    found, rows = Stored("parts", results), []
    for part, data, case, *models in d.PARTS:
        scores = [found.values(case, model) for model in models]
        gains = [None if None in pair else pair[1] - pair[0] for pair in zip(*scores, strict=True)]
        rows.append([part, data, *map(_summary, (*scores, gains))])
    return _table(["Part", "Data", "Without", "With", "Gain, seed by seed"], rows)


def wrong_labels(results: Path) -> str:
    found = Stored("wrong_labels", results)
    columns = {title: found.column(x) for title, x in d.AGAINST_WRONG_LABELS.items()}
    for title, name in (("`labels.csv`", "ours"), ("vote", "vote")):
        columns[f"AUROC, {title}"] = found.column("auto", f"{name}_alone")
    return _by_case("Noise", d.WRONG_LABELS, columns)


def full_size(results: Path) -> str:
    styles = {
        "Batch": ("batch_size", "{:,.0f} nodes"),
        "Whole run": ("seconds", "{:.0f} s"),
        "Peak memory": ("gigabytes", "{:.1f} GB"),
    }
    rows = zip(d.FULL_SIZE, Stored("full_size", results).rows.values(), strict=True)
    return _table(
        ["Model", *styles],
        (
            [title, *(y.format(float(row[x])) if row.get(x) else "" for x, y in styles.values())]
            for title, row in rows
        ),
    )


def _audit_and_rivals(found: Stored) -> dict[str, Column]:
    titles = {"Audit": "audit", "Jaccard": "jaccard", "Adamic-Adar": "adamic_adar"}
    return {title: found.column("audit", x) for title, x in titles.items()}


def audit_fakes(results: Path) -> str:
    found = Stored("audit_fakes", results)

    def mean(case: str, column: str) -> str:
        known = [x for x in found.values(case, "audit", column) if x is not None]
        return f"{100 * fmean(known):.0f}" if known else ""

    def stated(case: str) -> str:
        share, least, most = (mean(case, x) for x in ("share", "least", "most"))
        return f"{share} ({least} to {most})" if share else mean(case, "true_share") and "withheld"

    shares = {"True share": partial(mean, column="true_share"), "Stated share": stated}
    return _by_case("Graph", audits.GRAPHS, _audit_and_rivals(found) | shares)


def audit_rings(results: Path) -> str:
    found = Stored("audit_rings", results)

    def caught(graph: str, column: str) -> str:
        counts = [x for y in audits.RINGS for x in found.values(f"{graph} {y}", "audit", column)]
        counts = [x for x in counts if x is not None]
        return f"{fmean(counts):.1f}, at least {min(counts):.0f}" if counts else ""

    columns = {x.title(): partial(caught, column=x) for x in ("audit", "jaccard")}
    return _by_case("Graph", audits.RING_GRAPHS, columns)


def audit_missing(results: Path) -> str:
    return _by_case("Graph", audits.MISSING, _audit_and_rivals(Stored("audit_missing", results)))


TABLES: dict[str, Callable[[Path], str]] = {
    "real_tables": real_tables,
    "damaged": damaged,
    "own_attack": partial(by_model, "own_attack", "Victims", d.OWN_ATTACK, d.DEFENCES),
    "many_labels": many_labels,
    "recipes": recipes,
    "audit_fakes": audit_fakes,
    "audit_rings": audit_rings,
    "audit_missing": audit_missing,
    "wrong_labels": wrong_labels,
    "parts": parts,
    "without_features": partial(
        by_model, "without_features", "Graph", {"ogbn-arxiv": "ogbn-arxiv"}, d.FEATURELESS
    ),
    "molecules": partial(by_model, "molecules", "Data", d.MOLECULE_CASES, d.MOLECULES),
    "full_size": full_size,
    "speed": speed,
    "gpu": gpu_speed,
    "headline_tables": headline_tables,
    "headline_damaged": headline_damaged,
    "headline_speed": headline_speed,
}
