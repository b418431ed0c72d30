"""The files and sheets that --nodes and --edges name."""

from pathlib import Path
from typing import Any

from dgl_gsl.data.sheets.tables import NONE, Tables, is_sheet, is_table_file, is_workbook
from dgl_gsl.errors import SettingError


def files_given(options: list[str], data: Path) -> Any:
    """Each option is FILE or KEY=FILE, or several with commas between."""
    if options == [NONE] or not options:
        return None
    keyed: list[tuple[Any, Path]] = []
    for option in options:
        for item in [option] if _exists(_located(option, data)) else option.split(","):
            key, _, name = ("", "", item) if _exists(_located(item, data)) else item.rpartition("=")
            if key.count(":") not in (0, 2):
                raise SettingError(f"{item}: write RELATION=FILE, or KIND:RELATION:KIND=FILE.")
            keyed.append((tuple(key.split(":")) if ":" in key else key, _located(name, data)))
    with_key = {canonical(file) for key, file in keyed if key}  # a key may be added to an option
    return Tables.gathered([(k, file) for k, file in keyed if k or canonical(file) not in with_key])


def _located(name: str, data: Path) -> Path:
    """In DATA if that is a folder or has such a sheet; else from here, or else beside DATA."""
    path = Path(name).expanduser()
    places = [data / path, path] if data.is_dir() else [path, data.parent / path]
    if is_workbook(data) and not any(map(_exists, places)) and not is_table_file(path):
        return data / name
    return next(filter(_exists, places), places[0])


def _exists(path: Path) -> bool:
    return path.is_file() or (is_sheet(path) and path.parent.is_file())


def canonical(path: Path) -> Path:
    return path.parent.resolve() / path.name.casefold() if is_sheet(path) else path.resolve()
