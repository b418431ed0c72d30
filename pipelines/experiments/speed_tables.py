"""The tables of docs/speed.md, from the rows that pipelines/benchmarks stores."""

from itertools import groupby, pairwise
from pathlib import Path

from dgl_gsl.report.tables import markdown_table
from pipelines.experiments import store
from pipelines.experiments.store import Row

_HEADLINES = {
    "A DIFFormer step on arxiv, against SGFormer": "arxiv",
    "`difformer` on arxiv, against GraphSAGE": "arxiv, `difformer`",
    "`difformer` on Tolokers, likewise": "Tolokers, `difformer`",
    "`auto` on Tolokers, likewise": "Tolokers, `auto`",
}


def speed(results: Path) -> str:
    return speed_tables(store.read(results / "speed.csv"))


def headline_speed(results: Path) -> str:
    rows = {row["case"]: row for row in store.read(results / "speed.csv")}
    lines = [
        [title, *_paired(rows[case])[1:]] for title, case in _HEADLINES.items() if case in rows
    ]
    return markdown_table(["Case", "dgl_gsl", "Peer", "Peer's time ÷ ours"], lines)


def gpu_speed(results: Path) -> str:
    return speed_tables(store.read(results / "gpu.csv"))


def speed_tables(rows: list[Row]) -> str:
    """The first row's conditions come first, and a section names any others."""
    parts = [row["conditions"] for row in rows[:1]]
    for title, group in groupby(rows, lambda row: row["section"]):
        section = list(group)
        parts += [f"### {title}", _table(section)]
        for conditions in dict.fromkeys(row["conditions"] for row in section):
            if conditions != parts[0]:
                cases = [x["case"] for x in section if x["conditions"] == conditions]
                which = "" if len(cases) == len(section) else f" ({'; '.join(cases)})"
                parts.append(f"Under other conditions{which}: {conditions}")
    return "\n\n".join(parts)


def _table(rows: list[Row]) -> str:
    if rows[0]["peer_seconds"]:
        header = ["Case", "dgl_gsl", "Peer", "Peer's time ÷ ours"]
        if rows[0].get("score"):
            lines = [_paired(row) + _scores(row) for row in rows]
            return markdown_table([*header, "Our score", "Peer's score"], lines)
        lines = [_paired(row) + _memories(row) for row in rows]
        return markdown_table([*header, "Our memory", "Peer's memory"], lines)
    header = ["Case", "Time", "Memory"]
    lines = [[row["case"], _duration(row["seconds"]), _memory(row["megabytes"])] for row in rows]
    if rows[0]["series"]:
        header += ["Growth of time", "Growth of memory"]
        for line, pair in zip(lines, pairwise([{}, *rows]), strict=True):
            line += [_growth(*pair, "seconds"), _growth(*pair, "megabytes")]
    return markdown_table(header, lines)


def _paired(row: Row) -> list[str]:
    times = (_duration(row[column]) for column in ("seconds", "peer_seconds"))
    return [row["case"], *times, f"{float(row['ratio']):.3g}"]


def _memories(row: Row) -> list[str]:
    return [_memory(row[column]) for column in ("megabytes", "peer_megabytes")]


def _scores(row: Row) -> list[str]:
    return [f"{100 * float(row[column]):.1f}" for column in ("score", "peer_score")]


def _growth(before: Row, row: Row, column: str) -> str:
    if before.get("series") != row["series"] or not float(before[column]):
        return ""
    return f"× {float(row[column]) / float(before[column]):.1f}"


def _duration(text: str) -> str:
    seconds = float(text)
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def _memory(text: str) -> str:
    """Work in a process of its own leaves no trace in the worker's."""
    return f"{float(text):,.0f} MB" if float(text or 0) >= 0.5 else ""
