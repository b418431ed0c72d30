"""The tables that the meta.yaml of a folder for DGL's `CSVDataset` describes."""

from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc
import yaml
from pydantic import BaseModel, ValidationError

from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.headers import Wanted
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.errors import DataError

META = "meta.yaml"


class _NodeFile(BaseModel):
    file_name: str
    ntype: str = "_V"
    graph_id_field: str = "graph_id"
    node_id_field: str = "node_id"


class _EdgeFile(BaseModel):
    file_name: str
    etype: tuple[str, str, str] = ("_V", "_E", "_V")
    src_id_field: str = "src_id"
    dst_id_field: str = "dst_id"


class _Meta(BaseModel):
    dataset_name: str | int
    node_data: list[_NodeFile]
    edge_data: list[_EdgeFile]


def describes_tables(folder: Path) -> bool:
    """Other programs write a meta.yaml too."""
    return (folder / META).is_file() and b"node_data" in (folder / META).read_bytes()


def tables_of_dgl_folder(folder: Path, roles: Tables) -> Tables:
    try:
        meta = _Meta.model_validate(yaml.safe_load((folder / META).read_bytes()))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ", ".join(map(str, [folder / META, *fault["loc"]]))
        raise DataError(f"{place}: {fault['msg']}. Write it as DGL's CSVDataset asks.") from error
    except yaml.YAMLError as error:
        raise DataError(f"{folder / META} is no YAML: {' '.join(str(error).split())}") from error
    nodes: dict[str, list[Path]] = {}
    for file in meta.node_data:
        _refuse_several_graphs(folder / file.file_name, file)
        nodes.setdefault(file.ntype, []).append(folder / file.file_name)
    edges: dict[tuple[str, str, str], list[Path]] = {}
    for links in meta.edge_data:
        edges.setdefault(links.etype, []).append(folder / links.file_name)
    fields = {
        "id": [file.node_id_field for file in meta.node_data],
        "source": [file.src_id_field for file in meta.edge_data],
        "target": [file.dst_id_field for file in meta.edge_data],
    }
    headers = {
        role: ",".join(dict.fromkeys(names))
        for role, names in fields.items()
        if names and not roles.names_column(role)
    }
    tables = replace(roles, nodes=nodes, edges=edges or None, title=str(meta.dataset_name))
    return tables.with_columns(headers)


def _refuse_several_graphs(path: Path, file: _NodeFile) -> None:
    wanted, header = Wanted([file.node_id_field]), file.graph_id_field
    if not read_sheet(path, "nodes", wanted, only_head=True).has(header):
        return
    if (count := len(pc.unique(read_sheet(path, "nodes", wanted).text(header)))) > 1:
        raise DataError(
            f"{path} holds {count:,} graphs, by its column {header!r}. Give one graph, whose "
            "nodes are to be labelled."
        )
