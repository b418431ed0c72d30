"""The files of some tables as plain data, which a run stores to find them again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dgl_gsl.data.sheets.tables import NONE, Tables, is_sheet, is_table_file, is_workbook, stem_of


def record_of(tables: Tables) -> dict[str, Any] | None:
    """None if any is in memory. Each role has None, a path, or a list of [key, path]."""
    record: dict[str, Any] = {}
    for role, keyed in (("nodes", tables.node_tables()), ("edges", tables.edge_tables())):
        if not all(stem_of(source) for _, source in keyed):
            return None
        pairs = [[key, str(Path(file).expanduser().resolve())] for key, file in keyed]
        record[role] = pairs[0][1] if len(pairs) == 1 and pairs[0][0] is None else pairs or None
    options = {"directed": tables.directed, "title": tables.title}
    return record | {name: value for name, value in options.items() if value is not None}


def tables_of_record(record: Mapping[str, Any], reading: Mapping[str, Any]) -> Tables:
    files = {role: Tables.gathered(_keyed(record, role)) for role in ("nodes", "edges")}
    usual = Tables(None).columns()
    named = frozenset(role for role, x in reading["columns"].items() if x != usual[role])
    # A column that was not the weights then is not now, whatever has become a usual header since.
    weight = {} if reading["weight"] else {"weight": NONE}
    return Tables(**{**record, **files, **reading["columns"], **weight}, named=named)


def tables_like(
    record: Mapping[str, Any], reading: Mapping[str, Any], place: Path
) -> Tables | None:
    """Those at `place`, under the recorded names where it has them all."""
    if not place.is_dir() and not is_table_file(place):
        return None
    options: dict[str, list[str]] = {"nodes": [], "edges": []}
    for role, chosen in options.items():
        keyed = [(key, _counterpart(file, place)) for key, file in _keyed(record, role)]
        if all(file for _, file in keyed) and not (place / "meta.yaml").is_file():
            chosen += [f"{_written(key)}={file}" if key else str(file) for key, file in keyed]
    if reading["edge_rows"] is None and ("prefixed_ids" in reading or not place.is_dir()):
        options["edges"] = [NONE]
    return Tables.at(place, **options, roles=Tables(None, **reading["columns"]))


def _keyed(record: Mapping[str, Any], role: str) -> list[tuple[Any, Path]]:
    files = record.get(role) or []
    pairs = [(None, files)] if isinstance(files, str) else files
    return [(tuple(key) if isinstance(key, list) else key, Path(file)) for key, file in pairs]


def _counterpart(file: Path, place: Path) -> Path | None:
    if is_workbook(place):
        return place.resolve() / file.name if is_sheet(file) else None
    own = place.resolve() / (file.parent if is_sheet(file) else file).name
    return (own / file.name if is_sheet(file) else own) if own.is_file() else None


def _written(key: Any) -> str:
    return ":".join(key) if isinstance(key, tuple) else str(key)
