"""The manual's tables, from the stored rows. A cell with no run is blank."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

from dgl_gsl.report.tables import markdown_table, summary
from pipelines import forecast
from pipelines.experiments import audits, store
from pipelines.experiments import definitions as d
from pipelines.experiments.speed_tables import gpu_speed, speed


class Stored:
    """One experiment's rows. It is false if there are none."""

    def __init__(self, name: str, results: Path) -> None:
        rows = d.stored(name, results)
        self.rows = {run: rows.get(run, {}) for run in d.EXPERIMENTS[name].runs}

    def __bool__(self) -> bool:
        return any(self.rows.values())

    def texts(self, case: str, model: str, column: str) -> list[str]:
        """One for each seed, and empty where it is not known."""
        return [row.get(column, "") for run, row in self.rows.items() if run[:2] == (case, model)]

    def numbers(self, case: str, model: str, column: str = "test") -> list[float]:
        return [float(text) for text in self.texts(case, model, column) if text]

    def cell(self, case: str, model: str, column: str = "test", percent: bool = True) -> str:
        """Mean ± deviation, which says so if some seeds are missing."""
        values = [float(text) if text else None for text in self.texts(case, model, column)]
        return summary(values, percent, ".3f") if self.numbers(case, model, column) else ""

    def counts(self, case: str, model: str, column: str) -> str:
        counts = Counter(filter(None, self.texts(case, model, column)))
        return ", ".join(f"`{name}` {count}" for name, count in counts.most_common())


def _shown(row: store.Row, column: str, style: str) -> str:
    return style.format(float(row[column])) if row.get(column) else ""


def _trained_on(row: store.Row) -> str:
    return _shown(row, "batch_size", "Batches of {:,.0f}") or ("The whole graph" if row else "")


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    return markdown_table(list(header), [list(row) for row in rows])


def by_model_and_case(
    name: str, corner: str, models: Mapping[str, str], cases: Mapping[str, str], results: Path
) -> str:
    found = Stored(name, results)
    return _table(
        [corner, *cases],
        ([title, *(found.cell(case, x) for case in cases.values())] for title, x in models.items()),
    )


def corruption(results: Path) -> str:
    found = Stored("corruption", results)
    return _table(
        ["Graph", "Model", *(f"`add:{factor}`" for factor in d.FACTORS)],
        (
            [graph, title, *(found.cell(d.corrupted(case, x), model) for x in d.FACTORS)]
            for graph, case in d.CITATIONS.items()
            for title, model in d.CORRUPTION.items()
        ),
    )


def reference(results: Path) -> str:
    found = Stored("reference", results)
    cells = list(product(d.REFERENCE_CASES.items(), ("validation", "test")))
    return _table(
        ["Recipe and settings", *(f"{title}: {column}" for (title, _), column in cells)],
        (
            [f"`{model}`", *(found.cell(case, model, column) for (_, case), column in cells)]
            for model in (*d.REFERENCE, *d.REFERENCE_PRIORS)
        ),
    )


def recipes(results: Path) -> str:
    found, rows = Stored("recipes", results), []
    published = {row["recipe"]: row for row in store.read(results / "published.csv")}
    for graph, case, recipe in d.RECIPES:
        tests, theirs = found.numbers(case, recipe), published.get(recipe)
        error = f"{100 * stdev(tests) / len(tests) ** 0.5:.2f}" if len(tests) > 1 else ""
        scores = (found.cell(case, recipe, column) for column in ("validation", "test"))
        figure = f"{theirs['test']} ({theirs['source']})" if theirs else ""
        rows.append([graph, f"`{recipe}`", *scores, error, figure])
    return _table(["Graph", "Recipe", "Validation", "Test", "Standard error", "Published"], rows)


def cora(results: Path) -> str:
    found = Stored("cora", results)
    return _table(d.CORA, [(found.cell("cora", model) for model in d.CORA.values())])


def bad_graphs(results: Path) -> str:
    found = Stored("bad_graphs", results)
    shares = {
        "Calibration error": "calibration_error",
        "Fake-edge AUROC": "fake_auroc",
        "Estimated share of fakes": "estimated_fake_share",
        "True share": "true_fake_share",
        "Missing-edge precision": "missing_precision_at_100",
    }
    return _table(
        ["Graph", "Damage", "Accuracy", *shares, "Networks chosen"],
        (
            [
                *titles,
                found.cell(case, "vgcn"),
                *(found.cell(case, "vgcn", x, percent=False) for x in shares.values()),
                found.counts(case, "vgcn", "network"),
            ]
            for titles, case in d.BAD_GRAPHS.items()
        ),
    )


def left_alone(results: Path) -> str:
    found = Stored("left_alone", results)
    return _table(
        ["Graph", *d.LEFT_ALONE, "Networks chosen", "Estimated share of fakes"],
        (
            [
                graph,
                *(found.cell(case, model) for model in d.LEFT_ALONE.values()),
                found.counts(case, "vgcn", "network"),
                found.cell(case, "vgcn", "estimated_fake_share", percent=False),
            ]
            for graph, case in d.LEFT_ALONE_CASES.items()
        ),
    )


def new_nodes(results: Path) -> str:
    found = Stored("new_nodes", results)
    loaded = {"vgcn": Stored("bad_graphs", results), "difformer": Stored("cora", results)}
    return _table(
        ["Model", "Cora as loaded", "From CSV", "Present in training", "Added afterwards"],
        (
            [
                title,
                loaded[model].cell("cora", model),
                *(found.cell("cora", model, column) for column in ("test", "present", "added")),
            ]
            for title, model in d.OURS.items()
        ),
    )


def forecasts(results: Path) -> str:
    found, parts = Stored("forecast", results), ("validation", "test")
    return _table(
        ["Data", "Model", "Validation RMSE", "Test RMSE"],
        (
            [title, model, *(found.cell(case, model, part, percent=False) for part in parts)]
            for title, case in d.FORECAST_CASES.items()
            for model in forecast.MODELS
        ),
    )


def molecules(results: Path) -> str:
    found, parts = Stored("molecules", results), ("validation", "test")
    columns = [(title, model, part) for part in parts for title, model in d.MOLECULES.items()]
    return _table(
        ["Data", *(f"{title}: {part}" for title, _, part in columns)],
        (
            [name, *(found.cell(case, x, part, "RMSE" not in name) for _, x, part in columns)]
            for name, case in d.MOLECULE_CASES.items()
        ),
    )


def many_labels(results: Path) -> str:
    found, cases = Stored("many_labels", results), d.MANY_LABELS_CASES
    rows = [
        [title, *(found.cell(case, model) for case in cases.values())]
        for title, model in d.MANY_LABELS.items()
    ]
    tuned = (found.cell(case, recipe) for case, recipe in d.MANY_LABELS_RECIPES.items())
    return _table(["Model", *cases], [*rows, ["DIFFormer, the graph's recipe", *tuned]])


def posterior(results: Path) -> str:
    found, rows = Stored("posterior", results), []
    for title, (case, trained) in d.POSTERIOR.items():
        models = d.FROZEN, trained
        pairs = zip(*(found.texts(case, x, "test") for x in models), strict=True)
        gains = [float(ours) - float(prior) if prior and ours else None for prior, ours in pairs]
        gain = summary(gains, True) if any(x is not None for x in gains) else ""
        rows.append([title, *(found.cell(case, x) for x in models), gain])
    return _table(["Graph", "Frozen prior", "Trained posterior", "Gain, seed by seed"], rows)


def members(name: str, cases: Mapping[str, str], results: Path) -> str:
    found = Stored(name, results)
    columns = {
        "`auto`": "test",
        **{f"`{x}`": x for x in ("vgcn", "difformer", "trees", "labelprop")},
    }
    return _table(
        ["Data", *columns],
        (
            [title, *(found.cell(case, "auto", x, "RMSE" not in title) for x in columns.values())]
            for title, case in cases.items()
        ),
    )


def attacks(results: Path) -> str:
    ours, rivals = Stored("attacks", results), Stored("attack_rivals", results)
    columns = {"`auto`": "test", "`vgcn`": "vgcn", "`difformer`": "difformer"}
    return _table(
        ["Graph", *columns, *d.RIVALS],
        (
            [title]
            + [ours.cell(case, "auto", x) for x in columns.values()]
            + [rivals.cell(case, x) for x in d.RIVALS.values()]
            for title, case in d.ATTACKS.items()
        ),
    )


def batches(results: Path) -> str:
    found, titles = Stored("batches", results), {x: title for title, x in d.OURS.items()}
    return _table(
        ["Model", "Trained on", "Epochs", "Accuracy", "Whole run", "Peak memory"],
        (
            [
                titles[run.model.split()[0]],
                _trained_on(row),
                row.get("epochs", ""),
                found.cell(run.case, run.model),
                _shown(row, "seconds", "{:.0f} s"),
                _shown(row, "gigabytes", "{:.1f} GB"),
            ]
            for run, row in found.rows.items()
        ),
    )


def machines(results: Path) -> str:
    found = Stored("machines", results)
    return _table(
        ["Graph", "Model", *d.MACHINES],
        (
            [graph, title, *(found.cell(case, model + how) for how in d.MACHINES.values())]
            for graph, case in d.MACHINE_CASES.items()
            for title, model in d.OURS.items()
        ),
    )


def prior_cost(results: Path) -> str:
    (row,) = Stored("prior_cost", results).rows.values()
    columns = {
        "Threads": ("threads", "{:.0f}"),
        "Time": ("fit_seconds", "{:.0f} s"),
        "Peak memory": ("gigabytes", "{:.1f} GB"),
        "In training steps of a three-layer, 64-wide DGL GCN": ("gcn_steps", "{:.0f}"),
    }
    return _table(columns, [(_shown(row, *column) for column in columns.values())])


def full_size(results: Path) -> str:
    found = Stored("full_size", results)
    columns = {
        "Loading": ("load_seconds", "{:.0f} s"),
        "One epoch with validation": ("epochs_seconds", "{:.0f} s"),
        "Whole run": ("seconds", "{:.0f} s"),
        "Peak memory": ("gigabytes", "{:.1f} GB"),
    }
    rows = []
    for size, case in d.FULL_SIZE_CASES.items():
        for title, model in d.FULL_SIZE.items():
            row = found.rows[case, model, 0]
            rows.append(
                [size, title, _trained_on(row), *(_shown(row, *x) for x in columns.values())]
            )
    return _table(["Size", "Model", "Trained on", *columns], rows)


def label_ranking(results: Path) -> str:
    found = Stored("wrong_labels", results)
    views = {
        "All": "all",
        "Training and validation": "known",
        "The same, with the test labels removed": "alone",
    }
    return _table(
        ["Rows", "Ranking", *d.WRONG_LABELS_CASES],
        (
            [rows, title]
            + [found.cell(x, "vgcn", f"{name}_{view}") for x in d.WRONG_LABELS_CASES.values()]
            for rows, view in views.items()
            for title, name in (("`labels.csv`", "ours"), ("Neighbour vote", "vote"))
        ),
    )


_AUDIT_AND_RIVALS = {"Audit": "audit", "Jaccard": "jaccard", "Adamic-Adar": "adamic_adar"}


def audit_beside_rivals(name: str, cases: Mapping[str, str], percent: bool, results: Path) -> str:
    found = Stored(name, results)
    return _table(
        ["Graph", *_AUDIT_AND_RIVALS],
        (
            [title, *(found.cell(case, "audit", x, percent) for x in _AUDIT_AND_RIVALS.values())]
            for title, case in cases.items()
        ),
    )


def audit_shares(results: Path) -> str:
    found, rows = Stored("audit_fakes", results), []
    for title, case in (audits.WITH_MEANINGLESS | audits.CLEAN | audits.RANKED).items():
        true, share, moved = (
            found.cell(case, "audit", x) for x in ("true_share", "share", "share_moved")
        )
        ends = (found.numbers(case, "audit", x) for x in ("least", "most"))
        interval = " to ".join(f"{100 * fmean(x):.0f}" for x in ends if x)
        kept = " ".join(found.texts(case, "audit", "suspects_kept"))
        rows.append([title, true, share or (true and "withheld"), interval, moved, kept.strip()])
    header = "True share", "Stated", "Interval", "Moved by meaningless columns", "Top 100 kept"
    return _table(["Graph", *header], rows)


def audit_rings(results: Path) -> str:
    found, graphs = Stored("audit_rings", results), audits.RING_GRAPHS

    def counts(shape: str, column: str) -> list[str]:
        return [
            " ".join(found.texts(f"{x} {shape}", "audit", column)).strip() for x in graphs.values()
        ]

    return _table(
        ["Shape", *graphs, *(f"{title}, by Jaccard" for title in graphs)],
        ([f"`{x}`", *counts(x, "audit"), *counts(x, "jaccard")] for x in audits.RINGS),
    )


def audit_cost(results: Path) -> str:
    rows = Stored("audit_cost", results).rows
    styles = ("cpu_seconds", "{:.0f}"), ("gigabytes", "{:.1f}")
    return _table(
        ["", "CPU seconds", "Peak GB"],
        (
            [title, *(_shown(rows["ogbn-arxiv", model, 0], *x) for x in styles)]
            for title, model in audits.COSTS.items()
        ),
    )


TABLES: dict[str, Callable[[Path], str]] = {
    "corruption": corruption,
    "reference": reference,
    "recipes": recipes,
    "cora": cora,
    "bad_graphs": bad_graphs,
    "left_alone": left_alone,
    "ablation": partial(by_model_and_case, "ablation", "Stage", d.STAGES, d.STAGE_CASES),
    "attention": partial(by_model_and_case, "attention", "Variant", d.ATTENTION, d.ATTENTION_CASES),
    "under_damage": partial(
        by_model_and_case, "under_damage", "Variant", d.UNDER_DAMAGE, d.UNDER_DAMAGE_CASES
    ),
    "wrong_labels": partial(
        by_model_and_case, "wrong_labels", "Model", d.WRONG_LABELS, d.WRONG_LABELS_CASES
    ),
    "label_ranking": label_ranking,
    "new_nodes": new_nodes,
    "forecast": forecasts,
    "without_features": partial(
        by_model_and_case, "without_features", "Model", d.FEATURELESS, d.FEATURELESS_CASES
    ),
    "molecules": molecules,
    "real_tables": partial(members, "real_tables", d.REAL_TABLES),
    "mixture": partial(members, "mixture", d.MIXED_BENCHMARKS),
    "attacks": attacks,
    "own_attack": partial(by_model_and_case, "own_attack", "Model", d.DEFENCES, d.OWN_ATTACK),
    "many_labels": many_labels,
    "posterior": posterior,
    "batches": batches,
    "machines": machines,
    "prior_cost": prior_cost,
    "full_size": full_size,
    "audit_ranking": partial(audit_beside_rivals, "audit_fakes", audits.RANKED, False),
    "audit_shares": audit_shares,
    "audit_rings": audit_rings,
    "audit_missing": partial(audit_beside_rivals, "audit_missing", audits.MISSING, True),
    "audit_cost": audit_cost,
    "speed": speed,
    "gpu": gpu_speed,
}
